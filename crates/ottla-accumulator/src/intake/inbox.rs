//! What senders tell the dispatcher, and when that is worth waking it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use ottla_memory::lock;
use ottla_protocol::{Failure, after};

use super::room::Hoarder;
use super::{Fate, FlushMark, Intake, Lane, TopicLanes};

#[derive(Debug, Default)]
pub(super) struct Inbox {
    pub(super) news: News,
    /// The batches that lack an outcome, by their number.
    pub(super) unresolved: BTreeMap<u64, Arc<Fate>>,
    pub(super) next_batch: u64,
    pub(super) flushers: BTreeMap<FlushMark, Vec<Waker>>,
    pub(super) shut: Option<Failure>,
    pub(super) hoarder: Option<Hoarder>,
    /// The batches before this one have been told to stop lingering.
    hurried_up_to: u64,
    /// The dispatcher's waker while it rests, and when it will wake by itself.
    resting: Option<(Waker, Option<Instant>)>,
}

/// What the dispatcher has yet to hear.
#[derive(Debug, Default)]
pub(crate) struct News {
    /// Lanes in which a batch has opened, filled or become awaited.
    pub(crate) lanes: Vec<Arc<Lane>>,
    /// Topics whose senders wait for metadata.
    pub(crate) topics: Vec<Arc<TopicLanes>>,
    /// Whether every open batch should stop lingering.
    pub(crate) hurry: bool,
}

impl Intake {
    /// Ends the linger of every open batch, and marks the records queued so far.
    pub fn hurry(&self) -> FlushMark {
        let mut inbox = lock(&self.inbox);
        let mark = inbox.next_batch;
        // A loop of refused sends would otherwise keep the dispatcher spinning.
        let is_news = std::mem::replace(&mut inbox.hurried_up_to, mark) != mark;
        inbox.news.hurry |= is_news;
        let resting = inbox.resting.take_if(|_| is_news);
        drop(inbox);
        if let Some((dispatcher, _)) = resting {
            dispatcher.wake();
        }
        FlushMark(mark)
    }

    /// Ready when there is news for the dispatcher. Otherwise it is woken for news that cannot wait
    /// until `wakes_at`.
    pub fn poll_news(&self, cx: &mut Context<'_>, wakes_at: Option<Instant>) -> Poll<()> {
        let mut inbox = lock(&self.inbox);
        let news = &inbox.news;
        if news.hurry || !news.lanes.is_empty() || !news.topics.is_empty() {
            return Poll::Ready(());
        }
        inbox.resting = Some((cx.waker().clone(), wakes_at));
        Poll::Pending
    }

    pub(crate) fn take_news(&self) -> News {
        let mut inbox = lock(&self.inbox);
        inbox.resting = None;
        std::mem::take(&mut inbox.news)
    }

    /// Starts a batch in `lane`. The check for shutting is made under the inbox's lock, or a batch
    /// could open after the dispatcher had seen the last.
    pub(super) fn open_batch(
        &self,
        lane: &Arc<Lane>,
        since: Instant,
    ) -> Result<Arc<Fate>, Failure> {
        let patience = self.settings.linger.min(self.settings.delivery_timeout);
        self.post(Some(after(since, patience)), |inbox| {
            if let Some(failure) = &inbox.shut {
                return Err(failure.clone());
            }
            let fate = Arc::new(Fate::new(inbox.next_batch, lane.clone()));
            inbox.next_batch += 1;
            inbox.unresolved.insert(fate.id, fate.clone());
            inbox.news.lanes.push(lane.clone());
            Ok(fate)
        })
    }

    /// Changes the inbox, and wakes the dispatcher unless it wakes by `needed_by` anyway.
    pub(super) fn post<T>(
        &self,
        needed_by: Option<Instant>,
        change: impl FnOnce(&mut Inbox) -> T,
    ) -> T {
        let mut inbox = lock(&self.inbox);
        let result = change(&mut inbox);
        let can_wait =
            |wakes_at: Option<Instant>| wakes_at.zip(needed_by).is_some_and(|(at, by)| at <= by);
        let woken = inbox.resting.take_if(|(_, wakes_at)| !can_wait(*wakes_at));
        drop(inbox);
        if let Some((waker, _)) = woken {
            waker.wake();
        }
        result
    }
}
