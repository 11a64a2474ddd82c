//! Whether records fit into the topics, age out of them and can be read from them.

use indicatif::HumanDuration;

use super::counted;
use crate::doctor::facts::{Facts, between, number};
use crate::doctor::finding::{Check, Finding, Status};
use crate::doctor::transactions::OpenTransaction;

pub(super) fn size(facts: &Facts) -> Vec<Finding> {
    let ours = facts.probe.settings.max_request_size;
    // A topic that the user did not name may never be written to with these settings.
    let status = match facts.is_topic_named {
        true => Status::Failure,
        false => Status::Advice,
    };
    let mut check = Check::new("record size");
    for topic in facts.topics.iter().filter(|it| !it.description.is_internal) {
        let settings = check.known(&topic.settings);
        let theirs = settings.and_then(|it| number::<usize>(it, "max.message.bytes"));
        if let Some(theirs) = theirs.filter(|theirs| *theirs < ours) {
            let message = format!(
                "max.request.size ({ours}) is above max.message.bytes ({theirs}) of {}, so the \
                 broker refuses records that the client accepts; lower the first, or raise the second",
                topic.description.name
            );
            check.find(status, "max.request.size", message);
        }
    }
    check.or_passed(format!(
        "max.request.size ({ours}) is within max.message.bytes"
    ))
}

pub(super) fn timestamps(facts: &Facts) -> Vec<Finding> {
    let mut check = of_logs("timestamps", facts);
    for (partition, found) in &facts.future_records {
        if let Some(found) = check.known(found)
            && let Some(timestamp) = found.timestamp
        {
            let message = format!(
                "{partition} has a record dated {} in the future at offset {}, and retention.ms \
                 deletes nothing from there on until then; correct the producer's clock, and set \
                 message.timestamp.after.max.ms or message.timestamp.type=LogAppendTime",
                HumanDuration(between(facts.now, timestamp)),
                found.offset,
            );
            check.find(Status::Advice, "message.timestamp.after.max.ms", message);
        }
    }
    check.or_passed("none lies in the future")
}

pub(super) fn transactions(facts: &Facts) -> Vec<Finding> {
    let mut check = of_logs("transactions", facts);
    let mut oldest = None;
    for open in &facts.open_transactions {
        let Some(open) = check.known(open) else {
            continue;
        };
        oldest = oldest.max(Some(open.age));
        if open.age > facts.long_transaction {
            check.find(Status::Failure, "transaction.timeout.ms", held_up(open));
        }
    }
    check.or_passed(match oldest {
        Some(age) => format!("the oldest has been open for {}", HumanDuration(age)),
        None => "none holds up readers".to_owned(),
    })
}

/// A check that must not pass on logs which it could not look into.
fn of_logs(name: &'static str, facts: &Facts) -> Check {
    let mut check = Check::new(name);
    if facts.unserved > 0 {
        let unserved = counted(facts.unserved, "partition");
        check.note(
            Status::Skipped,
            format!("{unserved} without a leader to ask"),
        );
    }
    check
}

fn held_up(open: &OpenTransaction) -> String {
    let OpenTransaction {
        partition,
        offset,
        producer_id,
        age,
        coordinated,
    } = open;
    let age = HumanDuration(*age);
    let cause = match coordinated {
        Some(transaction) => format!(
            "that {} has had open for {age}; end it, or lower that producer's \
             transaction.timeout.ms ({})",
            transaction.id,
            transaction.timeout.as_millis(),
        ),
        None => format!(
            "of producer {producer_id}, open for {age} or more; if it outlasts that producer's \
             transaction.timeout.ms it hangs, and needs kafka-transactions.sh abort"
        ),
    };
    format!(
        "read_committed consumers of {partition} wait at offset {offset} for a transaction {cause}"
    )
}
