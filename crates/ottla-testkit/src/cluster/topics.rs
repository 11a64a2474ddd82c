use super::Cluster;
use crate::error_code::Refusal;
use crate::state::State;
use crate::state::partition::Partition;
use crate::state::topics::{Layout, Topic};

/// # Topics and leaders
impl Cluster {
    /// Creates a topic, with its leaders spread over the brokers. One created again after
    /// [`delete_topic`](Self::delete_topic) has a new id.
    ///
    /// # Panics
    ///
    /// If the topic exists, or a broker would refuse its name or size.
    pub fn create_topic(&self, topic: &str, partitions: i32) {
        self.create_topic_with(topic, partitions, &[]);
    }

    /// Creates a topic with settings of its own. The cluster acts on `cleanup.policy`,
    /// `max.message.bytes`, `message.timestamp.after.max.ms`, `message.timestamp.type`,
    /// `min.insync.replicas`, `retention.bytes` and `retention.ms`, and only reports Kafka's others.
    ///
    /// # Panics
    ///
    /// As [`create_topic`](Self::create_topic) does, or if a broker would refuse a setting.
    pub fn create_topic_with(&self, topic: &str, partitions: i32, configs: &[(&str, &str)]) {
        self.control(|state, _| {
            let layout = Layout::Spread {
                partitions: Some(partitions),
                replicas: None,
            };
            let planned = expect_accepted(state.plan_topic(topic, layout, configs));
            state.topics.insert(planned);
        });
    }

    /// Changes one of a topic's settings.
    ///
    /// # Panics
    ///
    /// If a broker would refuse it.
    pub fn set_topic_config(&self, topic: &str, name: &str, value: impl ToString) {
        let value = value.to_string();
        let outcome = self.control(|state, _| find_topic(state, topic).configs.set(name, &value));
        outcome.unwrap_or_else(|message| panic!("{message}"));
    }

    /// Deletes a topic, with the offsets that groups have committed for it.
    pub fn delete_topic(&self, topic: &str) {
        self.control(|state, _| {
            find_topic(state, topic);
            state.delete_topic(topic);
        });
    }

    /// Gives a topic `more` partitions than it has.
    ///
    /// # Panics
    ///
    /// If `more` is less than 1.
    pub fn add_partitions(&self, topic: &str, more: i32) {
        self.control(|state, _| {
            let found = state.topics.get(topic).unwrap_or_else(|| no_topic(topic));
            let total = found.partition_count() + more;
            let added = expect_accepted(state.plan_growth(found, total, None));
            state.topics.grow(topic, added);
        });
    }

    /// The topics' names, in order.
    pub fn topics(&self) -> Vec<String> {
        self.shared()
            .state()
            .topics
            .iter()
            .map(|topic| topic.name.clone())
            .collect()
    }

    /// How many partitions a topic has.
    pub fn partition_count(&self, topic: &str) -> i32 {
        find_topic(&mut self.shared().state(), topic).partition_count()
    }

    /// The broker that leads a partition, if any does.
    pub fn leader(&self, topic: &str, partition: i32) -> Option<i32> {
        self.read_partition(topic, partition, Partition::leader)
    }

    /// A partition's leader epoch.
    pub fn leader_epoch(&self, topic: &str, partition: i32) -> i32 {
        self.read_partition(topic, partition, |partition| partition.log.leader_epoch())
    }

    /// The brokers that hold a partition.
    pub fn replicas(&self, topic: &str, partition: i32) -> Vec<i32> {
        self.read_partition(topic, partition, |partition| partition.replicas.clone())
    }

    /// Makes a broker the leader, in a new epoch. If it was no replica, it replaces the old leader.
    ///
    /// # Panics
    ///
    /// If the broker is stopped.
    pub fn move_leader(&self, topic: &str, partition: i32, broker: i32) {
        self.assert_live(broker);
        self.change_partition(topic, partition, |partition| partition.elect(Some(broker)));
    }

    /// Leaves a partition without a leader, until [`move_leader`](Self::move_leader) or the restart
    /// of an in-sync replica.
    pub fn remove_leader(&self, topic: &str, partition: i32) {
        self.change_partition(topic, partition, |partition| partition.elect(None));
    }

    /// Shrinks or grows a partition's in-sync set to `count` of its live replicas. The leader is
    /// always among them.
    pub fn set_in_sync_count(&self, topic: &str, partition: i32, count: usize) {
        let live = self.shared().state().live_brokers();
        self.change_partition(topic, partition, |partition| {
            let mut in_sync = partition.replicas.clone();
            in_sync.retain(|id| live.contains(id));
            in_sync.sort_by_key(|id| Some(*id) != partition.leader());
            in_sync.truncate(count.max(1));
            partition.in_sync = in_sync;
        });
    }

    pub(super) fn assert_live(&self, broker: i32) {
        let is_live = self.shared().state().live_brokers().contains(&broker);
        assert!(is_live, "broker {broker} is stopped, or does not exist");
    }

    pub(super) fn read_partition<T>(
        &self,
        name: &str,
        index: i32,
        read: impl FnOnce(&Partition) -> T,
    ) -> T {
        read(partition(&mut self.shared().state(), name, index))
    }

    pub(super) fn change_partition<T>(
        &self,
        name: &str,
        index: i32,
        change: impl FnOnce(&mut Partition) -> T,
    ) -> T {
        self.control(|state, _| change(partition(state, name, index)))
    }
}

pub(super) fn find_topic<'a>(state: &'a mut State, name: &str) -> &'a mut Topic {
    state.topics.get_mut(name).unwrap_or_else(|| no_topic(name))
}

fn partition<'a>(state: &'a mut State, name: &str, index: i32) -> &'a mut Partition {
    let partitions = &mut find_topic(state, name).partitions;
    let found = usize::try_from(index)
        .ok()
        .and_then(|index| partitions.get_mut(index));
    found.unwrap_or_else(|| panic!("topic `{name}` has no partition {index}"))
}

fn no_topic(name: &str) -> ! {
    panic!("there is no topic `{name}`")
}

fn expect_accepted<T>(outcome: Result<T, Refusal>) -> T {
    outcome.unwrap_or_else(|refusal| panic!("{}", refusal.message.unwrap_or_default()))
}
