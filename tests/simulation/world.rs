//! What the director and the actors share: the plan, the cluster and the history.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use ottla::Partition;
use ottla_testkit::{Cluster, StoredRecord};
use tokio::time::Instant;

use crate::history::{ActorId, Entry, Fact, History, RecordId, id_of};
use crate::plan::{COPIES, GROUP, Plan};

pub(crate) struct World {
    pub(crate) plan: Plan,
    pub(crate) cluster: Cluster,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    history: History,
    rng: Rng,
    records: RecordId,
    lives: u32,
    commits: BTreeMap<Partition, i64>,
}

impl World {
    pub(crate) fn new(plan: Plan) -> Self {
        let cluster = Cluster::builder()
            .seed(plan.seed)
            .start_time(UNIX_EPOCH + Duration::from_secs(1_800_000_000))
            .brokers(plan.brokers as u16)
            .racks((1..=plan.brokers).map(|broker| format!("rack{broker}")))
            .release(plan.release)
            .transaction_version(plan.transaction_version)
            .first_producer_epoch(plan.first_producer_epoch)
            .broker_config("group.consumer.heartbeat.interval.ms", 2000)
            .broker_config("group.consumer.session.timeout.ms", plan.session_timeout)
            .in_memory();
        for topic in plan.topics {
            // Small enough that batches are split.
            cluster.create_topic_with(topic, plan.partitions, &[("max.message.bytes", "1500")]);
        }
        cluster.create_topic(COPIES, plan.partitions);
        if let Some(broken) = &plan.broken {
            broken.begin(&cluster);
        }
        let state = State {
            history: History::default(),
            rng: Rng::with_seed(!plan.seed),
            records: 0,
            lives: 0,
            commits: BTreeMap::new(),
        };
        Self {
            plan,
            cluster,
            started: Instant::now(),
            state: Mutex::new(state),
        }
    }

    pub(crate) fn time(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn is_healed(&self) -> bool {
        self.time() >= self.plan.length
    }

    pub(crate) fn rng(&self) -> Rng {
        self.state().rng.fork()
    }

    pub(crate) fn new_record(&self) -> RecordId {
        let mut state = self.state();
        state.records += 1;
        state.records
    }

    pub(crate) fn new_actor(&self, part: usize) -> ActorId {
        let mut state = self.state();
        state.lives += 1;
        ActorId {
            part,
            life: state.lives,
        }
    }

    pub(crate) fn note(&self, actor: impl Into<Option<ActorId>>, fact: Fact) {
        let entry = Entry {
            time: self.time(),
            actor: actor.into(),
            fact,
        };
        tracing::info!("{entry}");
        self.state().history.entries.push(entry);
    }

    pub(crate) fn entry_count(&self) -> usize {
        self.state().history.entries.len()
    }

    /// Notes the group's offsets that have changed.
    pub(crate) fn note_commits(&self) {
        for ((topic, index), commit) in self.cluster.commits(GROUP) {
            let (partition, offset) = (Partition::new(topic, index), commit.offset);
            let before = self.state().commits.insert(partition.clone(), offset);
            if before != Some(offset) {
                self.note(None, Fact::Committed { partition, offset });
            }
        }
    }

    /// The topic's committed records, which the history then remembers.
    pub(crate) fn read(&self, topic: &str) -> Vec<StoredRecord> {
        let (records, mut state) = (self.cluster.records(topic), self.state());
        for run in records.chunk_by(|left, right| left.partition == right.partition) {
            let partition = Partition::new(topic, run[0].partition);
            let history = &mut state.history;
            let log = history.logs.entry(partition).or_default();
            for record in run {
                log.insert(record.offset, id_of(record.value.as_deref()));
            }
            if topic == COPIES {
                continue;
            }
            let batches = self.cluster.batches(topic, run[0].partition);
            for record in run {
                let id = log[&record.offset];
                let batch = batches.partition_point(|batch| batch.end_offset <= record.offset);
                history.producer_ids.insert(id, batches[batch].producer_id);
            }
        }
        records
    }

    pub(crate) fn take_history(&self) -> History {
        for topic in self.plan.topics.iter().chain(&[COPIES]) {
            self.read(topic);
        }
        std::mem::take(&mut self.state().history)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}
