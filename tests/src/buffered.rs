//! How much memory a producer or a consumer holds.

use ottla::{ConsumerHandle, Producer};

/// Adds up the budgets of a snapshot.
pub trait Buffered {
    /// The bytes in use.
    fn buffered_bytes(&self) -> usize;
}

impl Buffered for Producer {
    fn buffered_bytes(&self) -> usize {
        self.metrics().buffer_memory.used
    }
}

impl Buffered for ConsumerHandle {
    fn buffered_bytes(&self) -> usize {
        let metrics = self.metrics();
        metrics.fetch_memory.used + metrics.decompression_memory.used
    }
}
