//! A budget of bytes that lends out buffers and keeps the returned ones for reuse.
//!
//! Capacity is what counts, and idle buffers count too: they are freed to make room. A buffer goes
//! back when it is dropped, so no path can leak its share. This crate is internal to ottla, and its
//! API changes freely.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use bytes::Bytes;

/// Charged with each buffer for the bookkeeping around it, which would otherwise let many tiny
/// buffers use several times the budget.
pub const OVERHEAD: usize = 384;

const MIN_CAPACITY: usize = 256;

/// Locks a mutex whose holders run no code that can leave it half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A limit on bytes, shared by its clones.
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    limit: usize,
    /// Changed only under the lock, and read without it.
    lent: AtomicUsize,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    idle: BTreeMap<usize, Vec<Vec<u8>>>,
    idle_bytes: usize,
    waiters: Vec<Waker>,
}

/// A `Vec` on loan from a [`Budget`].
pub struct Buffer {
    bytes: Vec<u8>,
    charged: usize,
    budget: Budget,
}

/// A share of a [`Budget`] that is set aside without a buffer, until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    bytes: usize,
    budget: Budget,
}

impl Budget {
    /// An unused budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared {
            limit,
            lent: AtomicUsize::new(0),
            pool: Mutex::default(),
        }))
    }

    /// The budget's size.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// The bytes on loan.
    pub fn lent(&self) -> usize {
        self.0.lent.load(Ordering::Relaxed)
    }

    /// The bytes that could still be lent.
    pub fn room(&self) -> usize {
        self.limit().saturating_sub(self.lent())
    }

    /// Lends an empty buffer of at least `capacity`, if the budget has room.
    pub fn try_take(&self, capacity: usize) -> Option<Buffer> {
        self.lend(capacity, false)
    }

    /// Lends an empty buffer of at least `capacity`, even past the limit.
    pub fn take(&self, capacity: usize) -> Buffer {
        self.lend(capacity, true)
            .expect("an overdraft is never refused")
    }

    /// Sets `bytes` aside, if the budget has room.
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let pool = lock(&self.0.pool);
        (bytes <= self.room()).then(|| self.set_aside(pool, bytes))
    }

    /// Sets `bytes` aside, even past the limit.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.set_aside(lock(&self.0.pool), bytes)
    }

    /// Wakes `waker` once, when a buffer next comes back. Register before looking at the room, or a
    /// return in between is missed.
    pub fn wake_on_return(&self, waker: &Waker) {
        let waiters = &mut lock(&self.0.pool).waiters;
        if !waiters.iter().any(|known| known.will_wake(waker)) {
            waiters.push(waker.clone());
        }
    }

    /// Wakes the waiters although nothing came back, because something else that they wait for
    /// has changed.
    pub fn wake_waiters(&self) {
        wake_after(lock(&self.0.pool));
    }

    /// Frees the idle buffers.
    pub fn trim(&self) {
        lock(&self.0.pool).shrink_to(0);
    }

    fn set_aside(&self, _locked: MutexGuard<'_, Pool>, bytes: usize) -> Reservation {
        self.0.lent.fetch_add(bytes, Ordering::Relaxed);
        let budget = self.clone();
        Reservation { bytes, budget }
    }

    fn lend(&self, wanted: usize, may_overdraw: bool) -> Option<Buffer> {
        let mut pool = lock(&self.0.pool);
        let room = self.room().saturating_sub(OVERHEAD);
        if wanted > room && !may_overdraw {
            return None;
        }
        let capacity = size_class(wanted).min(room).max(wanted);
        let reused = pool.remove(wanted, (2 * capacity).min(room).max(wanted));
        let charged = reused.as_ref().map_or(capacity, Vec::capacity) + OVERHEAD;
        self.0.lent.fetch_add(charged, Ordering::Relaxed);
        pool.shrink_to(self.room());
        drop(pool);
        Some(Buffer {
            bytes: reused.unwrap_or_else(|| Vec::with_capacity(capacity)),
            charged,
            budget: self.clone(),
        })
    }
}

/// Rounds up by a quarter at most, so that buffers of nearly the same size can serve each other.
fn size_class(wanted: usize) -> usize {
    let wanted = wanted.max(MIN_CAPACITY);
    wanted.next_multiple_of(1 << (wanted.ilog2() - 2))
}

impl Pool {
    /// The smallest idle buffer with a capacity from `least` to `most`.
    fn remove(&mut self, least: usize, most: usize) -> Option<Vec<u8>> {
        let (&capacity, shelf) = self.idle.range_mut(least..=most).next()?;
        // The latest to return is the likeliest to be in the processor's cache.
        let bytes = shelf.pop();
        if shelf.is_empty() {
            self.idle.remove(&capacity);
        }
        self.idle_bytes -= capacity;
        bytes
    }

    fn shrink_to(&mut self, most: usize) {
        while self.idle_bytes > most && self.remove(0, usize::MAX).is_some() {}
    }
}

impl Buffer {
    /// Charges the budget for what the `Vec` has grown by itself, even past the limit.
    pub fn charge_growth(&mut self) {
        let growth = (self.bytes.capacity() + OVERHEAD).saturating_sub(self.charged);
        if growth > 0 {
            let mut pool = lock(&self.budget.0.pool);
            self.charged += growth;
            self.budget.0.lent.fetch_add(growth, Ordering::Relaxed);
            pool.shrink_to(self.budget.room());
        }
    }

    /// Makes the bytes immutable and shareable. They go back when the last slice is dropped, so a
    /// buffer is never reused while a socket is still writing from it.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.clear();
        let Budget(shared) = &self.budget;
        let mut pool = lock(&shared.pool);
        shared.lent.fetch_sub(self.charged, Ordering::Relaxed);
        if pool.idle_bytes + bytes.capacity() <= self.budget.room() {
            pool.idle_bytes += bytes.capacity();
            pool.idle.entry(bytes.capacity()).or_default().push(bytes);
        }
        wake_after(pool);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let pool = lock(&self.budget.0.pool);
        self.budget.0.lent.fetch_sub(self.bytes, Ordering::Relaxed);
        wake_after(pool);
    }
}

/// Unlocks the pool first, because a waker may run anything.
fn wake_after(mut pool: MutexGuard<'_, Pool>) {
    let waiters = std::mem::take(&mut pool.waiters);
    drop(pool);
    waiters.into_iter().for_each(Waker::wake);
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Budget({} of {} bytes)", self.lent(), self.limit())
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} of {} bytes)", self.len(), self.capacity())
    }
}

#[cfg(test)]
mod tests {
    use std::task::Wake;

    use super::*;

    fn held(budget: &Budget) -> usize {
        budget.lent() + lock(&budget.0.pool).idle_bytes
    }

    #[test]
    fn a_buffer_goes_back_with_its_last_slice_and_is_reused() {
        let budget = Budget::new(1 << 20);
        let mut buffer = budget.try_take(1000).unwrap();
        buffer.extend_from_slice(b"abc");
        let address = buffer.as_ptr();
        let slice = buffer.freeze().slice(1..);
        assert_eq!(budget.lent(), 1024 + OVERHEAD);
        drop(slice);
        assert_eq!(budget.lent(), 0);
        let again = budget.try_take(900).unwrap();
        assert_eq!((again.as_ptr(), again.len()), (address, 0));
    }

    #[test]
    fn idle_buffers_count_and_give_way() {
        let budget = Budget::new(100_000);
        let small: Vec<_> = std::iter::from_fn(|| budget.try_take(1000)).collect();
        assert_eq!(small.len(), 71);
        drop(small);
        let _all = budget.try_take(100_000 - OVERHEAD).unwrap();
        assert_eq!(held(&budget), 100_000);
        assert!(budget.try_take(1).is_none());
    }

    #[test]
    fn trimming_frees_every_idle_buffer() {
        let budget = Budget::new(100_000);
        drop([1024, 1024, 4096].map(|capacity| budget.take(capacity)));
        assert_eq!(held(&budget), 6144);
        budget.trim();
        assert_eq!(held(&budget), 0);
        assert!(lock(&budget.0.pool).idle.is_empty());
    }

    #[test]
    fn an_overdraft_or_growth_is_charged_and_not_kept() {
        let budget = Budget::new(10_000);
        let mut buffer = budget.take(20_000);
        buffer.reserve_exact(50_000);
        buffer.charge_growth();
        assert_eq!((budget.lent(), budget.room()), (50_000 + OVERHEAD, 0));
        drop(buffer);
        assert_eq!(held(&budget), 0);
    }

    #[test]
    fn a_return_wakes_each_waiter_once() {
        struct Counter(AtomicUsize);
        impl Wake for Counter {
            fn wake(self: Arc<Self>) {
                self.0.fetch_add(1, Ordering::Relaxed);
            }
        }
        let counter = Arc::new(Counter(AtomicUsize::new(0)));
        let (budget, waker) = (Budget::new(10_000), Waker::from(counter.clone()));
        budget.wake_on_return(&waker);
        budget.wake_on_return(&waker);
        drop((budget.take(1), budget.take(1)));
        assert_eq!(counter.0.load(Ordering::Relaxed), 1);
    }
}
