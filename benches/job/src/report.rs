use std::io;

use serde::Deserialize;

/// The line by which a driver says that it is set up.
pub const READY: &str = "ready";

/// A driver's last line.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Report {
    /// How many records it consumed.
    pub records: usize,
    /// The total length of their values.
    pub bytes: usize,
    /// The latency of each record that it timed, in order.
    pub latencies_us: Vec<u64>,
    /// Records per second, from a driver that times its own work.
    pub rate: f64,
    /// What the job needs and the driver lacks. If anything, it has done nothing.
    pub lacks: Vec<String>,
}

impl Report {
    #[inline]
    pub(crate) fn count(&mut self, value: Option<&[u8]>) {
        self.records += 1;
        self.bytes += std::hint::black_box(value).map_or(0, <[u8]>::len);
    }

    /// Prints it. Never returns, so that no client is charged for how it is dropped.
    pub fn finish(&self) -> ! {
        println!(
            r#"{{"records":{},"bytes":{},"latencies_us":{:?},"rate":{},"lacks":{:?}}}"#,
            self.records, self.bytes, self.latencies_us, self.rate, self.lacks
        );
        io::stdin().lines().next();
        std::process::exit(0)
    }
}
