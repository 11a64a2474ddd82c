//! Decompressing batches within a budget, although their sizes are known only afterwards.

use std::sync::Mutex;

use bytes::Bytes;
use ottla_compression::{Codec, Error};
use ottla_memory::{Budget, Buffer, OVERHEAD, lock};

/// A buffer with less than this to spare is not worth a copy.
const TOLERABLE_WASTE: usize = 16 << 10;

/// A batch is admitted while any room is left, so the budget is passed by one batch at most.
#[derive(Debug)]
pub(crate) struct Decompressor {
    budget: Budget,
    max_batch: usize,
    /// Held by the one thread that may pass the budget.
    overdraft: Mutex<()>,
}

/// A decompressed body.
#[derive(Debug)]
pub(crate) struct Plain {
    pub(crate) bytes: Bytes,
    /// What it takes of the budget.
    pub(crate) charged: usize,
}

/// How much a partition's last compressed batch grew, by which the next one's buffer is sized.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Expansion {
    sixteenths: usize,
}

impl Decompressor {
    pub(crate) fn new(memory: usize, max_batch: usize) -> Self {
        Self {
            budget: Budget::new(memory),
            max_batch,
            overdraft: Mutex::default(),
        }
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    /// `None` if the budget has no room.
    pub(crate) fn decompress(
        &self,
        codec: Codec,
        packed: &[u8],
        expansion: &mut Expansion,
    ) -> Result<Option<Plain>, Error> {
        let guess = expansion.guess(packed.len()).min(self.max_batch);
        let buffer = if let Ok(_alone) = self.overdraft.try_lock() {
            self.to_any_size(codec, packed, guess)?
        } else if let Some(buffer) = self.within_guess(codec, packed, guess) {
            Some(buffer)
        } else {
            let _alone = lock(&self.overdraft);
            self.to_any_size(codec, packed, guess)?
        };
        let Some(buffer) = buffer else {
            return Ok(None);
        };
        *expansion = Expansion::between(packed.len(), buffer.len());
        let buffer = self.fit(buffer);
        Ok(Some(Plain {
            charged: buffer.capacity() + OVERHEAD,
            bytes: buffer.freeze(),
        }))
    }

    fn to_any_size(
        &self,
        codec: Codec,
        packed: &[u8],
        guess: usize,
    ) -> Result<Option<Buffer>, Error> {
        let room = self.budget.room();
        if room == 0 {
            return Ok(None);
        }
        let mut buffer = self.budget.take(guess.min(room));
        let lent = buffer.capacity();
        codec.decompress(packed, &mut buffer, self.max_batch)?;
        // Doubling as it grew, it may be nearly twice the batch by which the budget may be passed.
        buffer.shrink_to(room.max(lent));
        buffer.charge_growth();
        Ok(Some(buffer))
    }

    /// Lets partition streams decompress side by side, as long as their batches hold no surprise.
    fn within_guess(&self, codec: Codec, packed: &[u8], guess: usize) -> Option<Buffer> {
        let mut buffer = self.budget.try_take(guess)?;
        let limit = buffer.capacity().min(self.max_batch);
        codec.decompress(packed, &mut buffer, limit).ok()?;
        Some(buffer)
    }

    /// After a batch that grew a thousandfold, the guess for an ordinary one is the whole budget.
    /// Holding one record of it would then stop the consumer.
    fn fit(&self, buffer: Buffer) -> Buffer {
        if buffer.capacity() / 4 <= buffer.len().max(TOLERABLE_WASTE) {
            return buffer;
        }
        copy_into(&self.budget, &buffer)
    }
}

/// Copies bytes out of a larger buffer, which can then go back.
pub(crate) fn copy_into(budget: &Budget, bytes: &[u8]) -> Buffer {
    let mut copy = budget.take(bytes.len());
    copy.extend_from_slice(bytes);
    copy
}

impl Expansion {
    /// What text commonly gives.
    pub(crate) const UNKNOWN: Self = Self { sixteenths: 4 * 16 };

    fn between(packed: usize, plain: usize) -> Self {
        let sixteenths = plain.saturating_mul(16).div_ceil(packed.max(1));
        Self { sixteenths }
    }

    /// With an eighth to spare.
    fn guess(self, packed: usize) -> usize {
        packed.saturating_mul(self.sixteenths + self.sixteenths / 8) / 16
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn of_many_threads_only_one_passes_the_budget() {
        const THREADS: usize = 8;
        let mut packed = Vec::new();
        let plain = vec![0; 16 << 20];
        Codec::Zstd.compress(None, &plain, &mut packed).unwrap();
        let decompressor = Decompressor::new(1 << 20, usize::MAX);
        let start = Barrier::new(THREADS);
        let attempt = || {
            let mut expansion = Expansion::UNKNOWN;
            start.wait();
            decompressor.decompress(Codec::Zstd, &packed, &mut expansion)
        };
        let results = thread::scope(|scope| {
            let threads = [(); THREADS].map(|()| scope.spawn(attempt));
            threads.map(|thread| thread.join().unwrap().unwrap())
        });
        assert_eq!(results.iter().flatten().count(), 1);
    }
}
