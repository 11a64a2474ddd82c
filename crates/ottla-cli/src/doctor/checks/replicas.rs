//! Whether the topics can take writes, now and when a broker restarts.

use ottla::admin::PartitionDescription;

use super::counted;
use crate::doctor::facts::{Facts, Topic, number};
use crate::doctor::finding::{Check, Finding, Status};

const MIN_IN_SYNC: &str = "min.insync.replicas";
/// That of Kafka 3.7, since which a partition never needs more replicas in sync than it has.
const LENIENT_PRODUCE_VERSION: i16 = 10;

pub(super) fn replication(facts: &Facts) -> Vec<Finding> {
    let mut versions = facts
        .probe
        .brokers
        .iter()
        .filter_map(|it| it.produce_version);
    let is_strict = versions.any(|version| version < LENIENT_PRODUCE_VERSION);
    let mut check = Check::new("replication");
    for topic in &facts.topics {
        let name = &topic.description.name;
        let replicas = topic
            .description
            .partitions
            .iter()
            .map(|it| it.replicas.len());
        let factor = replicas.min().unwrap_or(0);
        let needed = check.known(&topic.settings).and(min_in_sync(topic));
        let refused = match needed {
            Some(needed) if needed > factor && is_strict => "always",
            Some(needed) if needed >= factor && factor > 1 => "whenever one broker is down",
            _ if factor == 1 => {
                let message = format!(
                    "{name} has a single replica, so it is offline while its broker is, and lost \
                     with its disk; raise its replication factor (default.replication.factor)"
                );
                check.find(Status::Advice, "default.replication.factor", message);
                continue;
            }
            Some(1) if factor > 2 => {
                let message = format!(
                    "{name} has {MIN_IN_SYNC}=1, so while its followers lag an acknowledged record \
                     is on one disk only; with {factor} replicas it can afford 2"
                );
                check.find(Status::Advice, MIN_IN_SYNC, message);
                continue;
            }
            _ => continue,
        };
        let message = format!(
            "{name} has {MIN_IN_SYNC}={} and {}, so it refuses acks=all {refused}; lower \
             {MIN_IN_SYNC}, or add replicas",
            needed.unwrap_or_default(),
            counted(factor, "replica"),
        );
        check.find(Status::Failure, MIN_IN_SYNC, message);
    }
    check.or_passed(format!("{MIN_IN_SYNC} lets a broker be down"))
}

pub(super) fn partitions(facts: &Facts) -> Vec<Finding> {
    let mut check = Check::new("partitions");
    let mut count = 0;
    for topic in &facts.topics {
        count += topic.description.partitions.len();
        for partition in &topic.description.partitions {
            check_partition(&mut check, partition, min_in_sync(topic));
        }
    }
    check.or_passed(format!("{count} online and in sync"))
}

fn check_partition(check: &mut Check, described: &PartitionDescription, needed: Option<usize>) {
    let PartitionDescription {
        partition,
        replicas,
        in_sync,
        ..
    } = described;
    if described.leader.is_none() {
        let message = format!(
            "{partition} is offline; start one of brokers {replicas:?} that was in sync, or accept \
             lost records with unclean.leader.election.enable"
        );
        check.find(Status::Failure, "unclean.leader.election.enable", message);
    } else if described.is_under_replicated() {
        let behind = Vec::from_iter(replicas.iter().filter(|id| !in_sync.contains(id)));
        let effect = match needed {
            Some(needed) if in_sync.len() < needed => {
                format!("refuses acks=all under {MIN_IN_SYNC}={needed}")
            }
            _ => format!("refuses acks=all once it has fewer than {MIN_IN_SYNC}"),
        };
        let message = format!(
            "{partition} is under-replicated, with {} of {} in sync, and {effect}; see to brokers \
             {behind:?}",
            in_sync.len(),
            replicas.len(),
        );
        check.find(Status::Failure, MIN_IN_SYNC, message);
    }
}

fn min_in_sync(topic: &Topic) -> Option<usize> {
    number(topic.settings.as_ref().ok()?, MIN_IN_SYNC)
}
