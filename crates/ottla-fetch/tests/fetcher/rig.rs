//! A driver for one fetcher, which polls it only when the real one would.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_fetch::*;
use ottla_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use ottla_protocol::messages::{FetchRequest, FetchResponse, OffsetCommitResponse};
use ottla_protocol::{Backoff, BrokerId, Code, Failure, Metadata};

use crate::replies::*;

pub(crate) const NOTHING: [&str; 0] = [];

/// A partition, its offset and its leader epoch.
type Committed = (i32, i64, i32);

pub(crate) struct Rig {
    pub(crate) fetcher: Fetcher,
    pub(crate) now: Instant,
    /// Those that are neither answered nor cancelled.
    pub(crate) requests: Vec<(Ticket, Request)>,
    pub(crate) refreshes: usize,
    /// The outputs that are neither requests nor refreshes.
    pub(crate) others: Vec<Output>,
}

pub(crate) fn settings() -> Settings {
    Settings {
        group_id: Some("billing".to_owned()),
        rack: None,
        read_committed: true,
        check_crcs: true,
        offset_reset: None,
        auto_commit: None,
        stops_at_end: false,
        limits: Limits {
            poll_records: 500,
            poll_bytes: usize::MAX,
            fetch_min_bytes: 1,
            fetch_max_wait: Duration::from_millis(500),
            fetch_max_bytes: 50 << 20,
            partition_max_bytes: 1 << 20,
        },
        fetched_memory: 1 << 20,
        decompressed_memory: 1 << 20,
        max_decompressed_batch: 100 << 20,
        retry: Backoff {
            initial: Duration::from_millis(100),
            max: Duration::from_millis(100),
        },
        commit_timeout: Duration::from_secs(60),
        topic_propagation: Duration::from_secs(1),
        replica_preference: Duration::from_secs(300),
        wall_clock: Arc::new(|| 0),
    }
}

/// Longer than any back-off, in milliseconds.
pub(crate) const BACK_OFF: u64 = 120;

impl Rig {
    /// Knows topic "t", of which broker 1 leads partitions 0 and 1, and broker 2 partition 2.
    pub(crate) fn new(settings: Settings) -> Self {
        let mut rig = Self {
            fetcher: Fetcher::new(settings, fastrand::Rng::with_seed(1)),
            now: Instant::now(),
            requests: Vec::new(),
            refreshes: 0,
            others: Vec::new(),
        };
        rig.learn(metadata(&[1, 1, 2], EPOCH));
        rig
    }

    /// Has asked for these partitions from offset 0.
    pub(crate) fn reading(settings: Settings, partitions: &[i32]) -> Self {
        let mut rig = Self::new(settings);
        rig.act(|fetcher| {
            for partition in partitions {
                fetcher.assign(place(*partition), Start::Offset(0));
            }
        });
        rig
    }

    /// Polls the fetcher, and checks that the driver would then sleep.
    pub(crate) fn turn(&mut self) {
        let mut outputs = Vec::new();
        self.fetcher.poll(self.now, &mut outputs);
        for output in outputs {
            match output {
                Output::Send(ticket, request) => self.requests.push((ticket, request)),
                Output::Cancel(ticket, _) => self.requests.retain(|(sent, _)| *sent != ticket),
                Output::Refresh => self.refreshes += 1,
                other => self.others.push(other),
            }
        }
        let deadline = self.fetcher.deadline();
        assert!(deadline.is_none_or(|time| time > self.now), "busy loop");
    }

    /// Acts as the application.
    pub(crate) fn act<T>(&mut self, action: impl FnOnce(&mut Fetcher) -> T) -> T {
        let result = action(&mut self.fetcher);
        if self.fetcher.take_driver_cue() {
            self.turn();
        }
        result
    }

    /// Lets time pass, waking the fetcher only at its deadlines.
    pub(crate) fn wait(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(deadline) = self.fetcher.deadline().filter(|time| *time <= end) {
            self.now = deadline;
            self.turn();
        }
        self.now = end;
    }

    pub(crate) fn learn(&mut self, metadata: Metadata) {
        self.fetcher.on_metadata(Arc::new(metadata), self.now);
        self.turn();
    }

    pub(crate) fn reply(&mut self, ticket: Ticket, reply: Reply) {
        self.requests.retain(|(sent, _)| *sent != ticket);
        self.fetcher.on_reply(ticket, reply, self.now);
        self.turn();
    }

    /// The oldest request of a kind.
    pub(crate) fn find<R>(&self, pick: impl Fn(&Request) -> Option<R>) -> Option<(Ticket, R)> {
        let mut requests = self.requests.iter();
        requests.find_map(|(ticket, request)| Some((*ticket, pick(request)?)))
    }

    /// The broker, partition and offset of everything that the fetches in flight list.
    pub(crate) fn asked(&self) -> Vec<(BrokerId, i32, i64)> {
        let mut asked = Vec::new();
        for (_, request) in &self.requests {
            if let Request::Fetch(broker, fetch) = request {
                let listed = fetch.request.topics.iter().flat_map(|it| &it.partitions);
                asked.extend(listed.map(|it| (*broker, it.partition, it.fetch_offset)));
            }
        }
        asked.sort_unstable();
        asked
    }

    /// Answers the oldest fetch, with its records in the budget as a connection would have them.
    #[track_caller]
    pub(crate) fn answer_fetch(
        &mut self,
        mut reply: Result<FetchResponse, Failure>,
    ) -> FetchRequest {
        let fetch = self.find(|request| match request {
            Request::Fetch(broker, fetch) => Some((*broker, fetch.request.clone())),
            _ => None,
        });
        let (ticket, (broker, request)) = fetch.expect("no fetch");
        let topics = reply.iter_mut().flat_map(|reply| &mut reply.responses);
        let partitions = topics.flat_map(|topic| &mut topic.partitions);
        for records in partitions.flat_map(|data| &mut data.records) {
            let mut buffer = self.fetcher.fetched_budget().take(records.len());
            buffer.extend_from_slice(records);
            *records = buffer.freeze();
        }
        self.reply(ticket, Reply::Fetch(broker, reply));
        request
    }

    #[track_caller]
    pub(crate) fn give(&mut self, partition: i32, batches: &[Vec<u8>]) -> FetchRequest {
        self.answer_fetch(Ok(fetched([data(partition, batches)])))
    }

    pub(crate) fn read(&mut self, want: Want) -> (Selection, Halt) {
        let (mut selection, now) = (Selection::default(), self.now);
        let halt = loop {
            let mut reading = match self.fetcher.lend(want, &selection) {
                Ok(reading) => reading,
                Err(halt) => break halt,
            };
            reading.read(&mut selection);
            let flow = self.fetcher.take_back(reading, &mut selection, || now);
            if let ControlFlow::Break(halt) = flow {
                break halt;
            }
        };
        self.act(|fetcher| selection.charge(fetcher.decompressed_budget()));
        (selection, halt)
    }

    pub(crate) fn poll(&mut self) -> Selection {
        self.read(Want::Poll).0
    }

    pub(crate) fn finish(&mut self, selection: Selection) {
        for run in selection.runs() {
            self.act(|fetcher| fetcher.finish(&run.claim));
        }
    }

    /// Has these batches fetched, delivered and done.
    #[track_caller]
    pub(crate) fn consume(&mut self, partition: i32, batches: &[Vec<u8>]) {
        self.give(partition, batches);
        let records = self.poll();
        self.finish(records);
    }

    /// Commits what is done.
    pub(crate) fn commit(&mut self) -> CommitId {
        let now = self.now;
        self.fetcher.aim_at_done().unwrap();
        self.act(|fetcher| fetcher.commit(now))
    }

    pub(crate) fn commit_in_flight(&self) -> Option<(Ticket, Vec<Committed>)> {
        self.find(|request| {
            let Request::Commit(commit) = request else {
                return None;
            };
            let mut positions = Vec::new();
            for it in commit.topics.iter().flat_map(|topic| &topic.partitions) {
                let (offset, epoch) = (it.committed_offset, it.committed_leader_epoch);
                positions.push((it.partition_index, offset, epoch));
            }
            Some(positions)
        })
    }

    /// Gives the partitions and offsets of the commit that it answers.
    #[track_caller]
    pub(crate) fn answer_commit(&mut self, code: Option<Code>) -> Vec<(i32, i64)> {
        let (ticket, positions) = self.commit_in_flight().expect("no commit");
        let verdicts = positions.iter().map(|(partition, ..)| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(*partition)
                .with_error_code(code.map_or(0, |code| code.code()))
        });
        let topic = OffsetCommitResponseTopic::default()
            .with_name(topic().to_wire())
            .with_partitions(verdicts.collect());
        let response = OffsetCommitResponse::default().with_topics(vec![topic]);
        self.reply(ticket, Reply::Commit(Ok(response)));
        let without_epoch = |(partition, offset, _)| (partition, offset);
        positions.into_iter().map(without_epoch).collect()
    }

    /// The events that are waiting. An error is given by its kind.
    pub(crate) fn events(&mut self) -> Vec<String> {
        let events = std::iter::from_fn(|| self.fetcher.next_event());
        let lines = events.map(|event| match event {
            Event::Assigned { partitions, .. } => format!("assigned {partitions:?}"),
            Event::Revoking { partitions, .. } => format!("revoking {partitions:?}"),
            Event::Lost(partitions, _) => format!("lost {partitions:?}"),
            Event::Reset(reset) => format!("{:?} reset to {}", reset.reason, reset.to),
            Event::Error(failure) => format!("{:?}", failure.kind()),
        });
        lines.collect()
    }
}

pub(crate) fn offsets(selection: &Selection) -> Vec<i64> {
    selection.entries().iter().map(|it| it.offset).collect()
}
