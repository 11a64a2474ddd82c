//! Each broker's queue of partitions, its connection and its free request slots.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ottla_protocol::{BrokerId, Failure, Kind, after, earliest};

use super::partition::Next;
use super::{Dispatcher, Output};
use crate::intake::LaneId;

/// A broker that has been silent this long may have lost its partitions. Only the metadata would
/// tell before the request times out.
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
const SUSPECT_AGAIN_AFTER: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub(super) struct Broker {
    /// The partitions that have something to send, each waiting its turn.
    pub(super) queue: VecDeque<LaneId>,
    pressure: Pressure,
    pub(super) in_flight: usize,
    link: Link,
    suspect_at: Option<Instant>,
    pub(super) trouble: Option<Failure>,
}

/// The reasons to send that a broker's queue holds.
#[derive(Debug, Default, Clone, Copy)]
struct Pressure {
    has_closed: bool,
    has_ripe: bool,
    has_awaited: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Link {
    #[default]
    Untried,
    Connecting,
    Made,
    Failed {
        retry_at: Instant,
    },
}

impl Broker {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let retry_at = match self.link {
            Link::Failed { retry_at } if !self.queue.is_empty() => Some(retry_at),
            _ => None,
        };
        earliest([retry_at, self.suspect_at])
    }

    pub(super) fn has_closed_batches(&self) -> bool {
        self.pressure.has_closed
    }

    /// Batches that linger together leave together, in one request. A full batch takes none along,
    /// since under load they will soon be full too.
    pub(super) fn takes_open_batches(&self) -> bool {
        self.pressure.has_ripe || (self.pressure.has_awaited && self.in_flight == 0)
    }

    /// Keeps the partitions that a request had no room for.
    pub(super) fn leave_waiting(&mut self, queue: VecDeque<LaneId>) {
        if queue.is_empty() {
            self.pressure = Pressure::default();
        }
        self.queue = queue;
    }

    pub(super) fn on_request(&mut self, now: Instant) {
        self.in_flight += 1;
        self.suspect_at.get_or_insert(now + SUSPECT_AFTER);
        self.trouble = None;
    }

    pub(super) fn on_reply(&mut self, now: Instant) {
        self.in_flight -= 1;
        self.suspect_at = (self.in_flight > 0).then(|| now + SUSPECT_AFTER);
    }
}

impl Dispatcher {
    /// Takes in the answer to [`Output::Connect`].
    pub fn on_connected(&mut self, id: BrokerId, result: Result<(), Failure>, now: Instant) {
        let broker = self.brokers.entry(id).or_default();
        broker.suspect_at.take_if(|_| broker.in_flight == 0);
        broker.trouble = result.err();
        let Some(failure) = broker.trouble.clone() else {
            broker.link = Link::Made;
            return;
        };
        let retry_at = after(now, self.intake.settings.retry.delay(1, &mut self.rng));
        broker.link = Link::Failed { retry_at };
        for lane in &broker.queue {
            if let Some(partition) = self.partitions.get(lane) {
                partition.lane.set_trouble(Some(failure.clone()));
            }
        }
        if !failure.is_retriable() {
            self.fail_waiting(&failure, now, |partition| partition.leader == Some(id));
        }
    }

    /// Puts a partition that has something to send in its leader's queue.
    pub(super) fn schedule(&mut self, lane: LaneId, now: Instant) {
        let is_idempotent = self.is_idempotent();
        let partition = self.partitions.get_mut(&lane);
        let Some(partition) = partition.filter(|partition| partition.has_records()) else {
            return;
        };
        let Some(leader) = partition.leader else {
            self.needs_refresh = true;
            let trouble = self.trouble_of(lane);
            return self.partitions[&lane].lane.set_trouble(trouble);
        };
        let next = partition.next(is_idempotent, now);
        if next == Next::Nothing {
            return;
        }
        if let Some(transactions) = &mut self.transactions
            && !transactions.admits(&partition.lane.place)
        {
            return;
        }
        let broker = self.brokers.entry(leader).or_default();
        if partition.queued_at.replace(leader) != Some(leader) {
            broker.queue.push_back(lane);
        }
        if next == Next::Open {
            broker.pressure.has_ripe |= partition.is_ripe;
            broker.pressure.has_awaited |= partition.open.is_some_and(|open| open.is_awaited);
        } else {
            broker.pressure.has_closed = true;
        }
    }

    /// Takes the partitions whose leader has changed out of their old queues.
    pub(super) fn unschedule_moved(&mut self) {
        for (id, broker) in &mut self.brokers {
            let stands_here = |lane: &LaneId| {
                let partition = self.partitions.get(lane);
                partition.is_some_and(|partition| partition.queued_at == Some(*id))
            };
            broker.queue.retain(stands_here);
        }
    }

    pub(super) fn serve_brokers(&mut self, now: Instant, is_connected: impl Fn(BrokerId) -> bool) {
        let (mut busy, mut silent) = (Vec::new(), Vec::new());
        for (&id, broker) in &mut self.brokers {
            if broker.suspect_at.is_some_and(|at| at <= now) {
                broker.suspect_at = Some(now + SUSPECT_AGAIN_AFTER);
                self.needs_refresh = true;
                silent.push(id);
            }
            if matches!(broker.link, Link::Failed { retry_at } if retry_at <= now) {
                broker.link = Link::Untried;
            }
            if !broker.queue.is_empty() && broker.in_flight < self.intake.settings.max_in_flight {
                busy.push(id);
            }
        }
        silent.into_iter().for_each(|id| self.note_silence(id));
        for id in busy {
            if is_connected(id) {
                while self.send_request(id, now) {}
            } else {
                self.connect(id, now);
            }
        }
    }

    /// Leaves any earlier trouble, which says more.
    fn note_silence(&self, id: BrokerId) {
        let silence = Failure::new(Kind::Timeout, format!("broker {id} has not answered"));
        let requests = self.requests.values().filter(|it| it.broker == id);
        let sent = requests.flat_map(|it| &it.lanes).map(|(lane, _)| lane);
        for lane in sent.chain(&self.brokers[&id].queue) {
            if let Some(partition) = self.partitions.get(lane)
                && partition.lane.trouble().is_none()
            {
                let silence = silence.clone().at_broker(Some(id));
                partition.lane.set_trouble(Some(silence));
            }
        }
    }

    fn connect(&mut self, id: BrokerId, now: Instant) {
        let broker = self.brokers.entry(id).or_default();
        broker.queue.retain(|lane| {
            let Some(partition) = self.partitions.get_mut(lane) else {
                return false;
            };
            let has_records = partition.has_records();
            partition.queued_at.take_if(|_| !has_records);
            has_records
        });
        match broker.link {
            _ if broker.queue.is_empty() => return,
            Link::Connecting | Link::Failed { .. } => return,
            // With `acks=0`, hanging up is the broker's only way to say that it no longer leads.
            Link::Made => self.needs_refresh |= self.intake.settings.acks == 0,
            Link::Untried => {}
        }
        broker.link = Link::Connecting;
        broker.suspect_at.get_or_insert(now + SUSPECT_AFTER);
        self.outputs.push(Output::Connect(id));
    }
}
