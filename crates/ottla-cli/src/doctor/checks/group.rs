//! Whether a member can join its group, has work in it, and can go on from its offsets.

use ottla::GroupProtocol;
use ottla::admin::{GroupLag, GroupState};

use super::counted;
use crate::doctor::facts::{Facts, number};
use crate::doctor::finding::{Check, Finding, Status};

const SESSION: &str = "session.timeout.ms";
const LEAST_SESSION: &str = "group.min.session.timeout.ms";
const MOST_SESSION: &str = "group.max.session.timeout.ms";

pub(super) fn session(facts: &Facts) -> Vec<Finding> {
    let mut check = Check::new("session");
    if facts.probe.settings.group_protocol == GroupProtocol::Consumer {
        return check.or_passed("the broker sets it under group.protocol=consumer");
    }
    let ours = facts.probe.settings.session_timeout.as_millis();
    if let Some(broker) = check.known(&facts.broker) {
        match number(broker, LEAST_SESSION).zip(number(broker, MOST_SESSION)) {
            Some((least, most)) if (least..=most).contains(&ours) => {}
            Some((least, most)) => {
                let message = format!(
                    "{SESSION} ({ours}) is outside the broker's {LEAST_SESSION} ({least}) to \
                     {MOST_SESSION} ({most}), so no member can join"
                );
                check.find(Status::Failure, SESSION, message);
            }
            None => check.note(Status::Skipped, format!("the broker hides {LEAST_SESSION}")),
        }
    }
    check.or_passed(format!("{SESSION} ({ours}) is within the broker's range"))
}

/// Nothing, unless a group is named.
pub(super) fn all(facts: &Facts) -> Vec<Finding> {
    let Some(id) = &facts.probe.settings.group else {
        return Vec::new();
    };
    let mut findings = name(id);
    findings.extend(match &facts.group {
        Ok(Some(lag)) => members(lag).into_iter().chain(offsets(lag)).collect(),
        Ok(None) => Check::new("members").or_passed("none, and no offsets: the group is new"),
        // Even for want of permission: a member needs what was asked for.
        Err(error) => vec![Finding::new(Status::Failure, "members", error.to_string())],
    });
    findings
}

fn name(id: &str) -> Vec<Finding> {
    let mut check = Check::new("group name");
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    if let Some(odd) = id.chars().find(|it| !is_plain(*it)) {
        let message = format!(
            "group.id {id} has '{odd}', which monitoring tools mishandle in URLs and metric names; \
             keep to letters, digits, '.', '_' and '-'"
        );
        check.find(Status::Advice, "group.id", message);
    }
    check.or_passed(format!("{id} is plain"))
}

fn members(
    GroupLag {
        group, partitions, ..
    }: &GroupLag,
) -> Vec<Finding> {
    // Offsets may be left from topics that it no longer reads, but only they show in a rebalance.
    let partitions = match group.state {
        GroupState::Stable => group.members.iter().map(|it| it.assignment.len()).sum(),
        _ => partitions.len(),
    };
    let members = group.members.len();
    let counts = format!(
        "{} for {}",
        counted(members, "member"),
        counted(partitions, "partition")
    );
    let mut check = Check::new("members");
    if members > partitions && partitions > 0 {
        let message = format!(
            "{counts}, which leaves {} idle; add partitions, or run fewer with group.id {}",
            members - partitions,
            group.id,
        );
        check.find(Status::Advice, "group.id", message);
    }
    check.or_passed(counts)
}

fn offsets(lag: &GroupLag) -> Vec<Finding> {
    let mut check = Check::new("offsets");
    for standing in &lag.partitions {
        if let Some(committed) = standing.committed
            && let Some(kept) = check.known(&standing.watermarks)
            && committed < kept.earliest
        {
            let message = format!(
                "{} now starts at {}, and the group is at {committed}: retention has deleted what \
                 lies between unread; raise retention.ms or retention.bytes, and go on with \
                 auto.offset.reset or \"ottla groups reset\"",
                standing.partition, kept.earliest,
            );
            check.find(Status::Failure, "retention.ms", message);
        }
    }
    check.or_passed("retention has passed no committed offset")
}
