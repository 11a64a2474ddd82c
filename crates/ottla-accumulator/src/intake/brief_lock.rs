//! The lock around one append.

use std::time::Duration;
use std::{hint, thread};

use spin::mutex::{SpinMutex, SpinMutexGuard as Guard};

/// Enough for the holder to encode an ordinary record.
const SPINS: u32 = 200;
const YIELDS: u32 = 20;
const NAP: Duration = Duration::from_micros(50);

/// A lock that is released with a plain store. A mutex must look for sleepers there, with a second
/// atomic operation that costs a fifth of a send.
#[derive(Debug, Default)]
pub(super) struct BriefLock<T>(SpinMutex<T>);

impl<T> BriefLock<T> {
    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    /// A holder that lost its processor must get it back, even from a waiter of higher priority.
    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        let mut attempts = 0;
        loop {
            if !self.0.is_locked()
                && let Some(guard) = self.0.try_lock()
            {
                return guard;
            }
            match attempts {
                ..SPINS => hint::spin_loop(),
                _ if attempts < SPINS + YIELDS => thread::yield_now(),
                _ => thread::sleep(NAP),
            }
            attempts = attempts.saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiters_get_their_turn_behind_a_holder_that_sleeps() {
        let total = BriefLock::<u32>::default();
        thread::scope(|scope| {
            let held = total.lock();
            for _ in 0..4 {
                scope.spawn(|| (0..10_000).for_each(|_| *total.lock() += 1));
            }
            thread::sleep(Duration::from_millis(5));
            assert_eq!(*held, 0);
        });
        assert_eq!(*total.lock(), 40_000);
    }
}
