//! A group with a topic of its own.

use std::collections::BTreeMap;

use ottla::{Assignor, Client, Config, Consumer, ConsumerBuilder, GroupProtocol, Partition};
use ottla_testkit::{Api, Cluster};
use ottla_tests::{Result, Stage};

use super::{millis, settle};

pub(crate) const PARTITIONS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The default settings, which among ottla's members pick cooperative-sticky.
    Classic,
    /// The classic protocol with the range assignor.
    Eager,
    Kip848,
}

#[derive(Debug)]
pub(crate) struct Group<'a> {
    pub(crate) stage: &'a Stage,
    pub(crate) mode: Mode,
    pub(crate) name: String,
    pub(crate) topic: String,
}

impl<'a> Group<'a> {
    pub(crate) fn new(stage: &'a Stage, mode: Mode) -> Result<Self> {
        Ok(Self {
            stage,
            mode,
            name: stage.name("group"),
            topic: stage.topic(PARTITIONS as i32)?,
        })
    }

    pub(crate) fn cluster(&self) -> &'a Cluster {
        self.stage.cluster()
    }

    pub(crate) fn partition(&self, index: i32) -> Partition {
        Partition::new(&self.topic, index)
    }

    pub(crate) fn heartbeat_api(&self) -> Api {
        match self.mode {
            Mode::Classic | Mode::Eager => Api::Heartbeat,
            Mode::Kip848 => Api::ConsumerGroupHeartbeat,
        }
    }

    /// The settings of a member that notices rebalances and new partitions soon.
    pub(crate) fn config(&self) -> Config {
        let config = self.stage.config().group(&self.name);
        let config = config.metadata_max_age(millis(500));
        match self.mode {
            Mode::Classic => config.heartbeat_interval(millis(200)),
            Mode::Eager => config
                .heartbeat_interval(millis(200))
                .assignors([Assignor::Range]),
            Mode::Kip848 => config.group_protocol(GroupProtocol::Consumer),
        }
    }

    /// A subscriber of the topic, on a client of its own.
    pub(crate) async fn member(&self) -> Result<ConsumerBuilder> {
        let client = Client::connect(self.config()).await?;
        Ok(client.consumer().subscribe([&self.topic]))
    }

    /// A member that has every partition, and commits only when asked. The topic must be empty.
    pub(crate) async fn manual_member(&self) -> Result<Consumer> {
        let mut consumer = self.member().await?.auto_commit(false).build()?;
        settle(&mut consumer, PARTITIONS).await?;
        Ok(consumer)
    }

    /// Appends records to a partition, without ottla.
    pub(crate) fn write(&self, partition: i32, count: usize) -> Result<()> {
        self.stage.write(&self.topic, partition, 0..count)
    }

    pub(crate) fn write_to_each(&self, count: usize) -> Result<()> {
        (0..PARTITIONS as i32).try_for_each(|partition| self.write(partition, count))
    }

    pub(crate) fn commits(&self) -> Result<BTreeMap<i32, i64>> {
        self.stage.committed(&self.name, &self.topic)
    }

    pub(crate) fn committed(&self, partition: i32) -> Result<Option<i64>> {
        Ok(self.commits()?.get(&partition).copied())
    }

    pub(crate) fn member_count(&self) -> Result<usize> {
        self.stage.member_count(&self.name)
    }

    /// Makes the embedded coordinator forget its members.
    pub(crate) fn evict_all(&self) {
        for member in self.cluster().members(&self.name) {
            self.cluster().expire_member(&self.name, &member.id);
        }
    }
}
