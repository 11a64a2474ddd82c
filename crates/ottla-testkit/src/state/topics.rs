//! Topics: creating, growing and deleting them.

use std::collections::BTreeMap;

use kafka_protocol::messages::TopicName;
use uuid::Uuid;

use super::State;
use super::partition::Partition;
use crate::ErrorCode;
use crate::error_code::Refusal;
use crate::ids::TopicRef;
use crate::settings::Configs;

const MAX_NAME_LEN: usize = 249;

/// Keeps a mistaken request from taking the machine's memory.
const MAX_PARTITIONS: i32 = 100_000;

#[derive(Debug)]
pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) id: Uuid,
    pub(crate) configs: Configs,
    pub(crate) partitions: Vec<Partition>,
}

impl Topic {
    pub(crate) fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub(crate) fn partition_count(&self) -> i32 {
        self.partitions.len() as i32
    }
}

#[derive(Debug, Default)]
pub(crate) struct Topics {
    by_name: BTreeMap<String, Topic>,
    names: BTreeMap<Uuid, String>,
    revision: u64,
}

impl Topics {
    pub(crate) fn get(&self, name: &str) -> Option<&Topic> {
        self.by_name.get(name)
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut Topic> {
        self.by_name.get_mut(name)
    }

    pub(crate) fn by_id(&self, id: Uuid) -> Option<&Topic> {
        self.get(self.names.get(&id)?)
    }

    /// `None` only for an unknown id.
    pub(crate) fn name_of<'a>(&'a self, topic: &'a TopicRef) -> Option<&'a str> {
        match topic {
            TopicRef::Name(name) => Some(name),
            TopicRef::Id(id) => self.names.get(id).map(String::as_str),
        }
    }

    /// The name by which fault rules know the topic: empty for an unknown id.
    pub(crate) fn label(&self, topic: &TopicRef) -> String {
        self.name_of(topic).unwrap_or_default().to_owned()
    }

    /// The label of whichever of the two fields the request's version filled in.
    pub(crate) fn label_either(&self, name: &TopicName, id: Uuid) -> String {
        self.label(&TopicRef::new(name, id))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.by_name.values()
    }

    /// Changes whenever a topic appears, grows or goes.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(super) fn partition_mut(&mut self, name: &str, index: i32) -> Option<&mut Partition> {
        self.get_mut(name)?
            .partitions
            .get_mut(usize::try_from(index).ok()?)
    }

    pub(crate) fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.by_name
            .values_mut()
            .flat_map(|topic| &mut topic.partitions)
    }

    pub(crate) fn insert(&mut self, topic: Topic) {
        self.revision += 1;
        self.names.insert(topic.id, topic.name.clone());
        self.by_name.insert(topic.name.clone(), topic);
    }

    pub(crate) fn grow(&mut self, name: &str, partitions: Vec<Partition>) {
        self.revision += 1;
        if let Some(topic) = self.get_mut(name) {
            topic.partitions.extend(partitions);
        }
    }
}

/// Where a new topic's partitions go.
#[derive(Debug)]
pub(crate) enum Layout {
    /// `None` stands for the broker's default.
    Spread {
        partitions: Option<i32>,
        replicas: Option<i16>,
    },
    /// Each partition's replicas.
    Assigned(Vec<Vec<i32>>),
}

impl State {
    /// Builds a topic without adding it, so that a request can ask for validation only.
    pub(crate) fn plan_topic(
        &mut self,
        name: &str,
        layout: Layout,
        overrides: &[(&str, &str)],
    ) -> Result<Topic, Refusal> {
        check_name(name)?;
        if self.topics.get(name).is_some() {
            let message = format!("Topic `{name}` exists already.");
            return Err(Refusal::new(ErrorCode::TOPIC_ALREADY_EXISTS, message));
        }
        let mut configs = self.settings.topic_defaults();
        for (setting, value) in overrides {
            let outcome = configs.set(setting, value);
            outcome.map_err(|message| Refusal::new(ErrorCode::INVALID_CONFIG, message))?;
        }
        let partitions = self.lay_out(layout, self.topics.by_name.len())?;
        Ok(Topic {
            name: name.to_owned(),
            id: self.ids.uuid(),
            configs,
            partitions,
        })
    }

    /// Builds the partitions that bring a topic up to `total`, without adding them.
    pub(crate) fn plan_growth(
        &self,
        topic: &Topic,
        total: i32,
        assigned: Option<Vec<Vec<i32>>>,
    ) -> Result<Vec<Partition>, Refusal> {
        let count = topic.partition_count();
        if total <= count {
            let message = format!("The topic has {count} partitions already.");
            return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
        }
        let layout = match assigned {
            Some(assigned) if assigned.len() as i32 == total - count => Layout::Assigned(assigned),
            Some(_) => return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.into()),
            None => {
                let replicas = topic.partitions[0].replicas.len() as i16;
                Layout::Spread {
                    partitions: Some(total - count),
                    replicas: Some(replicas),
                }
            }
        };
        self.lay_out(layout, topic.partitions.len())
    }

    pub(crate) fn delete_topic(&mut self, name: &str) {
        if let Some(topic) = self.topics.by_name.remove(name) {
            self.topics.names.remove(&topic.id);
            self.topics.revision += 1;
            self.groups
                .values_mut()
                .for_each(|group| group.offsets.forget_topic(name));
            self.stirred.extend(self.brokers.keys());
        }
    }

    fn lay_out(&self, layout: Layout, first_leader: usize) -> Result<Vec<Partition>, Refusal> {
        let assigned = match layout {
            Layout::Spread {
                partitions,
                replicas,
            } => self.spread(partitions, replicas, first_leader)?,
            Layout::Assigned(assigned) => assigned,
        };
        let is_valid = |replicas: &Vec<i32>| {
            !replicas.is_empty() && replicas.iter().all(|id| self.brokers.contains_key(id))
        };
        if !assigned.iter().all(is_valid) {
            return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.into());
        }
        let live = self.live_brokers();
        Ok(assigned
            .into_iter()
            .map(|replicas| Partition::new(replicas, &live))
            .collect())
    }

    fn spread(
        &self,
        partitions: Option<i32>,
        replicas: Option<i16>,
        first_leader: usize,
    ) -> Result<Vec<Vec<i32>>, Refusal> {
        let defaults = &self.settings.broker;
        let brokers = self.brokers.len();
        let partitions = partitions.map_or(defaults.number("num.partitions"), i64::from);
        if !(1..=MAX_PARTITIONS.into()).contains(&partitions) {
            let message = format!("A topic takes 1 to {MAX_PARTITIONS} partitions.");
            return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
        }
        let replicas = match replicas {
            Some(replicas) => usize::try_from(replicas).unwrap_or(0),
            None => defaults.size("default.replication.factor").min(brokers),
        };
        if !(1..=brokers).contains(&replicas) {
            let message = format!("The replication factor must be from 1 to {brokers}.");
            return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
        }
        let replicas_from = |leader: usize| {
            (leader..leader + replicas)
                .map(|place| (place % brokers) as i32 + 1)
                .collect()
        };
        Ok((first_leader..)
            .take(partitions as usize)
            .map(replicas_from)
            .collect())
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME_LEN || !name.chars().all(is_legal) {
        let message = format!("`{name}` is not a legal topic name.");
        return Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message));
    }
    Ok(())
}
