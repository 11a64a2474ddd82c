//! The checks. Each is a function from facts to findings, and asks the cluster nothing.

mod client;
mod group;
mod records;
mod replicas;

pub(super) use self::client::{reach, settings};
use super::facts::Facts;
use super::finding::{Check, Finding, Status};

/// Every check that needs a cluster that answers.
pub(super) fn cluster(facts: &Facts) -> Vec<Finding> {
    let mut findings = group::session(facts);
    findings.extend(topics(facts));
    if !facts.topics.is_empty() {
        findings.extend(replicas::replication(facts));
        findings.extend(replicas::partitions(facts));
        findings.extend(records::size(facts));
        findings.extend(records::timestamps(facts));
        findings.extend(records::transactions(facts));
    }
    findings.extend(group::all(facts));
    findings
}

fn topics(facts: &Facts) -> Vec<Finding> {
    let mut check = Check::new("topics");
    for error in &facts.missing_topics {
        check.note(Status::Failure, error.to_string());
    }
    check.or_passed(match &facts.topics[..] {
        [topic] => format!("{} exists", topic.description.name),
        topics => format!("{} to check", topics.len()),
    })
}

/// A count with its noun, which must form its plural with an s.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
