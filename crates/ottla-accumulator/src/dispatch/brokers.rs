//! Filling each broker's free request slots.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ottla_protocol::messages::ProduceRequest;
use ottla_protocol::{Api, BrokerId, Failure, Produce, ProduceBatch, after, earliest};
use ottla_records::{Codec, HEADER_LEN};

use super::partition::Next;
use super::{Dispatcher, Output, RequestId};
use crate::Idempotence;
use crate::intake::LaneId;

/// A broker that has been silent this long may have lost its partitions. Only the metadata would
/// tell before the request times out.
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
const SUSPECT_AGAIN_AFTER: Duration = Duration::from_millis(200);

const FIRST_VERSION_WITH_ZSTD: i16 = 7;

#[derive(Debug, Default)]
pub(super) struct Broker {
    /// The partitions that have something to send, each waiting its turn.
    queue: VecDeque<LaneId>,
    pressure: Pressure,
    in_flight: usize,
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

/// A request being filled.
#[derive(Debug)]
struct Load {
    broker: BrokerId,
    id: RequestId,
    room: usize,
    batches: Vec<(LaneId, ProduceBatch)>,
    has_zstd: bool,
}

impl Broker {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let retry_at = match self.link {
            Link::Failed { retry_at } if !self.queue.is_empty() => Some(retry_at),
            _ => None,
        };
        earliest([retry_at, self.suspect_at])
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
        for partition in broker
            .queue
            .iter()
            .filter_map(|lane| self.partitions.get(lane))
        {
            partition.lane.set_trouble(Some(failure.clone()));
        }
        if !failure.is_retriable() {
            self.fail_waiting(&failure, now, |partition| partition.leader == Some(id));
        }
    }

    /// Puts a partition that has something to send in its leader's queue.
    pub(super) fn schedule(&mut self, lane: LaneId, now: Instant) {
        let is_idempotent = self.is_idempotent();
        let Some(partition) = self
            .partitions
            .get_mut(&lane)
            .filter(|partition| partition.has_records())
        else {
            return;
        };
        let Some(leader) = partition.leader else {
            self.needs_refresh = true;
            let trouble = self.trouble_of(lane);
            return self.partitions[&lane].lane.set_trouble(trouble);
        };
        let next = partition.next(is_idempotent, now);
        let place = &partition.lane.place;
        if next == Next::Nothing
            || self
                .transactions
                .as_mut()
                .is_some_and(|open| !open.admits(place))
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
                self.partitions
                    .get(lane)
                    .is_some_and(|p| p.queued_at == Some(*id))
            };
            broker.queue.retain(stands_here);
        }
    }

    pub(super) fn serve_brokers(&mut self, now: Instant, is_connected: impl Fn(BrokerId) -> bool) {
        let mut busy = Vec::new();
        for (&id, broker) in &mut self.brokers {
            if broker.suspect_at.is_some_and(|at| at <= now) {
                broker.suspect_at = Some(now + SUSPECT_AGAIN_AFTER);
                self.needs_refresh = true;
            }
            if !broker.queue.is_empty() && broker.in_flight < self.intake.settings.max_in_flight {
                busy.push(id);
            }
        }
        for id in busy {
            if is_connected(id) {
                while self.send_request(id, now) {}
            } else {
                self.connect(id, now);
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
            Link::Connecting => return,
            Link::Failed { retry_at } if now < retry_at => return,
            // With `acks=0`, hanging up is the broker's only way to say that it no longer leads.
            Link::Made => self.needs_refresh |= self.intake.settings.acks == 0,
            Link::Untried | Link::Failed { .. } => {}
        }
        broker.link = Link::Connecting;
        broker.suspect_at.get_or_insert(now + SUSPECT_AFTER);
        self.outputs.push(Output::Connect(id));
    }

    /// Sends one request if there is a slot and a reason, and says whether it did.
    fn send_request(&mut self, id: BrokerId, now: Instant) -> bool {
        let settings = &self.intake.settings;
        let broker = self.brokers.entry(id).or_default();
        if let Link::Failed { .. } = broker.link {
            broker.link = Link::Made;
        }
        let pressure = broker.pressure;
        // Batches that linger together leave together, in one request. A full batch takes none
        // along, since under load they will soon be full too.
        let takes_open = pressure.has_ripe || (pressure.has_awaited && broker.in_flight == 0);
        if broker.in_flight >= settings.max_in_flight || !(pressure.has_closed || takes_open) {
            return false;
        }

        let mut load = Load {
            broker: id,
            id: RequestId(self.next_request),
            room: settings
                .max_request_size
                .saturating_sub(Produce::REQUEST_OVERHEAD + settings.id_bytes),
            batches: Vec::new(),
            has_zstd: false,
        };
        let mut queue = std::mem::take(&mut broker.queue);
        let mut visited = Vec::new();
        while let Some(lane) =
            queue.pop_front_if(|lane| self.load(&mut load, *lane, takes_open, now))
        {
            visited.push(lane);
        }

        let broker = self.brokers.entry(id).or_default();
        broker.pressure = if queue.is_empty() {
            Pressure::default()
        } else {
            pressure
        };
        broker.queue = queue;
        let has_batches = !load.batches.is_empty();
        if has_batches {
            broker.in_flight += 1;
            broker.suspect_at.get_or_insert(now + SUSPECT_AFTER);
            self.dispatch(load);
        }
        for lane in visited {
            if let Some(partition) = self.partitions.get_mut(&lane) {
                partition.queued_at = None;
            }
            self.review(lane, now);
        }
        has_batches
    }

    /// Adds a partition's next batch to a request. Says false only if the request is full.
    fn load(&mut self, load: &mut Load, lane: LaneId, takes_open: bool, now: Instant) -> bool {
        let is_idempotent = self.is_idempotent();
        let Some(partition) = self.partitions.get(&lane) else {
            return true;
        };
        let overhead = Produce::batch_overhead(partition.lane.place.topic.as_str());
        let fits = |len: usize| load.batches.is_empty() || overhead + len <= load.room;
        if takes_open && partition.next(is_idempotent, now) == Next::Open {
            if !fits(HEADER_LEN + partition.lane.open_len()) {
                return false;
            }
            self.collect(lane, true);
        }

        let Some(partition) = self.partitions.get_mut(&lane) else {
            return true;
        };
        let Next::Closed(index) = partition.next(is_idempotent, now) else {
            return true;
        };
        let len = partition.batches[index].wire_len().unwrap_or_default();
        if !fits(len) {
            return false;
        }
        let is_stamped = match &mut self.transactions {
            Some(open) => {
                open.admits(&partition.lane.place) && partition.stamp(index, |_| open.first_stamp())
            }
            None => {
                !is_idempotent || partition.stamp(index, |spent| self.identity.other_than(spent))
            }
        };
        if is_stamped {
            load.room = load.room.saturating_sub(overhead + len);
            load.has_zstd |= partition.batches[index].header.codec == Codec::Zstd;
            let batch = partition.send(index, load.id, load.broker, self.transactions.is_some());
            load.batches.push((lane, batch));
        }
        true
    }

    fn dispatch(&mut self, mut load: Load) {
        let mut versions = ProduceRequest::SPOKEN;
        if load.has_zstd {
            versions = FIRST_VERSION_WITH_ZSTD..=*versions.end();
        }
        load.batches.sort_unstable_by_key(|(lane, _)| *lane);
        let with_id = |(lane, batch): (LaneId, ProduceBatch)| ((lane, batch.topic_id), batch);
        let (lanes, batches) = load.batches.into_iter().map(with_id).unzip();
        let mut request = Produce {
            transactional_id: None,
            acks: self.intake.settings.acks,
            timeout: self.intake.settings.request_timeout,
            versions,
            batches,
        };
        if let Some(transactions) = &mut self.transactions {
            transactions.enclose(&mut request);
        }
        self.next_request += 1;
        self.requests.insert(load.id, (load.broker, lanes));
        self.outputs
            .push(Output::Produce(load.broker, load.id, request));
    }

    pub(super) fn is_idempotent(&self) -> bool {
        self.intake.settings.idempotence != Idempotence::Off
    }
}
