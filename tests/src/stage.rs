//! What a scenario can do to its cluster, on either side.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use ottla::{Client, Config};
use ottla_rig::{Isolation, Kafka, NewRecord, NewTopic, unique};
use ottla_testkit::Cluster;
use tokio::task::block_in_place;

use crate::checks::PATIENCE;
use crate::{Result, Stored};

/// A cluster under test. On real Kafka, whatever is read or written here goes through Java's client.
#[derive(Debug)]
pub struct Stage {
    pub(crate) backend: Backend,
    pub(crate) client_id: String,
}

#[derive(Debug)]
pub(crate) enum Backend {
    Embedded(Cluster),
    Real(Arc<Kafka>),
}

impl Stage {
    pub(crate) fn embedded(cluster: Cluster) -> Self {
        Self {
            backend: Backend::Embedded(cluster),
            client_id: "scenario".to_owned(),
        }
    }

    pub(crate) fn real(kafka: Arc<Kafka>) -> Self {
        Self {
            backend: Backend::Real(kafka),
            client_id: unique("scenario"),
        }
    }

    /// The embedded cluster, for a test that runs only there.
    pub fn cluster(&self) -> &Cluster {
        match &self.backend {
            Backend::Embedded(cluster) => cluster,
            Backend::Real(_) => panic!("this test runs only on the embedded cluster"),
        }
    }

    /// The real cluster, for a test that runs only there.
    pub fn kafka(&self) -> &Kafka {
        match &self.backend {
            Backend::Real(kafka) => kafka,
            Backend::Embedded(_) => panic!("this test runs only on real Kafka"),
        }
    }

    /// The settings for one more client.
    pub fn config(&self) -> Config {
        let config = match &self.backend {
            Backend::Embedded(cluster) => cluster.config(),
            Backend::Real(kafka) => kafka.bootstrap().into(),
        };
        config.client_id(&self.client_id)
    }

    /// One more client, with the default settings.
    pub async fn client(&self) -> Result<Client> {
        Ok(Client::connect(self.config()).await?)
    }

    /// A name for a topic, a group or a transactional id that no other scenario has.
    pub fn name(&self, prefix: &str) -> String {
        unique(prefix)
    }

    /// Creates a topic, and gives its name.
    pub fn topic(&self, partitions: i32) -> Result<String> {
        let name = self.name("topic");
        self.create_topic(&name, partitions, &[])?;
        Ok(name)
    }

    /// Creates a topic with this name and these settings.
    pub fn create_topic(
        &self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<()> {
        let topic = NewTopic::new(name).partitions(partitions);
        let topic = settings
            .iter()
            .fold(topic, |topic, (key, value)| topic.config(key, value));
        self.either(
            |cluster| cluster.create_topic_with(name, partitions, settings),
            |kafka| kafka.witness().create_topic(&topic),
        )
    }

    /// Deletes a topic.
    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        self.either(
            |cluster| cluster.delete_topic(topic),
            |kafka| kafka.witness().delete_topic(topic),
        )
    }

    /// Gives a topic `total` partitions.
    pub fn grow_topic(&self, topic: &str, total: i32) -> Result<()> {
        self.either(
            |cluster| cluster.add_partitions(topic, total - cluster.partition_count(topic)),
            |kafka| kafka.witness().add_partitions(topic, total),
        )
    }

    /// Deletes a partition's records before `offset`, as retention would.
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        self.either(
            |cluster| cluster.delete_records(topic, partition, offset),
            |kafka| kafka.witness().delete_records(topic, partition, offset),
        )
    }

    /// Appends records with these values, without ottla.
    pub fn write(
        &self,
        topic: &str,
        partition: i32,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Result<()> {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        let record = |value: &String| NewRecord::new(value.as_str()).partition(partition);
        self.either(
            |cluster| _ = cluster.seed(topic, partition, &values),
            |kafka| {
                let records: Vec<_> = values.iter().map(record).collect();
                kafka.witness().writer(topic).write(&records).map(drop)
            },
        )
    }

    /// A topic's committed records, by partition and offset, read without ottla.
    pub fn read(&self, topic: &str) -> Result<Vec<Stored>> {
        let mut records: Vec<Stored> = self.either(
            |cluster| Vec::from_iter(cluster.records(topic).into_iter().map(Stored::from)),
            |kafka| {
                let records = kafka.witness().read(topic, Isolation::ReadCommitted)?;
                Ok(records.into_iter().map(Stored::from).collect())
            },
        )?;
        records.sort_by_key(|record| (record.partition, record.offset));
        Ok(records)
    }

    /// The values of [`Stage::read`], as text.
    pub fn values(&self, topic: &str) -> Result<Vec<String>> {
        Ok(self.read(topic)?.iter().map(Stored::text).collect())
    }

    /// A group's committed offsets in one topic, by partition.
    pub fn committed(&self, group: &str, topic: &str) -> Result<BTreeMap<i32, i64>> {
        self.either(
            |cluster| {
                let commits = cluster
                    .commits(group)
                    .into_iter()
                    .filter(|((name, _), _)| name == topic);
                commits
                    .map(|((_, partition), commit)| (partition, commit.offset))
                    .collect()
            },
            |kafka| {
                let commits = kafka.witness().committed_offsets(group)?.into_iter();
                Ok(commits
                    .filter(|commit| commit.topic == topic)
                    .map(|commit| (commit.partition, commit.offset))
                    .collect())
            },
        )
    }

    /// How many members the coordinator counts in a group.
    pub fn member_count(&self, group: &str) -> Result<usize> {
        self.either(
            |cluster| cluster.members(group).len(),
            |kafka| {
                let group = kafka.witness().group(group)?;
                Ok(group.map_or(0, |group| group.members.len()))
            },
        )
    }

    /// The broker that leads a partition.
    pub fn leader(&self, topic: &str, partition: i32) -> Result<i32> {
        let leader = self.either(
            |cluster| cluster.leader(topic, partition),
            |kafka| Ok(kafka.witness().partitions(topic)?[partition as usize].leader),
        );
        leader?.context("the partition has no leader")
    }

    /// Kills a broker.
    pub fn kill(&self, broker: i32) -> Result<()> {
        self.either(
            |cluster| cluster.stop_broker(broker),
            |kafka| kafka.broker(broker).kill(),
        )
    }

    /// Starts a broker that was killed.
    pub fn start(&self, broker: i32) -> Result<()> {
        self.either(
            |cluster| cluster.start_broker(broker),
            |kafka| kafka.broker(broker).start(),
        )
    }

    /// Makes a broker accept connections and answer nothing.
    pub fn freeze(&self, broker: i32) -> Result<()> {
        self.either(
            |cluster| cluster.freeze_broker(broker),
            |kafka| kafka.broker(broker).freeze(),
        )
    }

    /// Lets a frozen broker go on.
    pub fn thaw(&self, broker: i32) -> Result<()> {
        self.either(
            |cluster| cluster.thaw_broker(broker),
            |kafka| kafka.broker(broker).thaw(),
        )
    }

    /// Takes a topic's partitions from a frozen broker. Real Kafka does that by itself, in seconds.
    pub fn depose(&self, broker: i32, topic: &str) {
        let Backend::Embedded(cluster) = &self.backend else {
            return;
        };
        let successor = broker % cluster.brokers().len() as i32 + 1;
        for partition in 0..cluster.partition_count(topic) {
            if cluster.leader(topic, partition) == Some(broker) {
                cluster.move_leader(topic, partition, successor);
            }
        }
    }

    /// Waits until every replica of a topic has caught up. An embedded one does so at once.
    pub fn wait_until_in_sync(&self, topic: &str) -> Result<()> {
        let in_sync = |kafka: &Kafka| {
            let mut partitions = kafka.witness().partitions(topic)?.into_iter();
            let is_whole = partitions.all(|it| it.in_sync.len() == it.replicas.len());
            Ok(is_whole.then_some(()))
        };
        self.either(
            |_| (),
            |kafka| ottla_rig::wait_for("the replicas", PATIENCE, || in_sync(kafka)),
        )
    }

    fn either<T>(
        &self,
        embedded: impl FnOnce(&Cluster) -> T,
        real: impl FnOnce(&Kafka) -> Result<T>,
    ) -> Result<T> {
        match &self.backend {
            Backend::Embedded(cluster) => Ok(embedded(cluster)),
            Backend::Real(kafka) => block_in_place(|| real(kafka)),
        }
    }
}
