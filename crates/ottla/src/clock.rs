//! The wall clock, which stamps records.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

/// Reading the clock exactly costs as much as the rest of a send. So a thread reads it for this
/// many records after each tick of the kernel's coarse clock, and from then on once for this many.
const EXACT_READINGS: u32 = 16;
const SHARING_ONE_READING: u32 = 64;

#[derive(Clone, Default)]
pub(crate) struct WallClock(Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>);

struct Reading {
    tick: Cell<u64>,
    uses: Cell<u32>,
    millis: Cell<i64>,
}

thread_local! {
    static LAST: Reading = const {
        Reading { tick: Cell::new(0), uses: Cell::new(0), millis: Cell::new(0) }
    };
}

impl WallClock {
    pub(crate) fn injected(clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(clock)))
    }

    /// Milliseconds since the Unix epoch. In a burst of sends it can be one kernel tick behind.
    #[inline]
    pub(crate) fn millis(&self) -> i64 {
        if let Some(clock) = &self.0 {
            return unix_millis(clock());
        }
        // Unlike `with`, this is inlined.
        LAST.try_with(Reading::millis).unwrap_or_else(|_| exact())
    }
}

impl Reading {
    #[inline]
    fn millis(&self) -> i64 {
        let tick = coarsetime::Instant::now_without_cache_update().as_ticks();
        let uses = match self.tick.replace(tick) == tick {
            true => self.uses.get().wrapping_add(1),
            false => 0,
        };
        self.uses.set(uses);
        if uses < EXACT_READINGS || uses.is_multiple_of(SHARING_ONE_READING) {
            self.millis.set(exact());
        }
        self.millis.get()
    }
}

fn exact() -> i64 {
    unix_millis(SystemTime::now())
}

fn unix_millis(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs() as i64 * 1000 + i64::from(since_epoch.subsec_millis())
}

impl fmt::Debug for WallClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() {
            "injected"
        } else {
            "system"
        })
    }
}
