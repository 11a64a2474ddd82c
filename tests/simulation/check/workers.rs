//! A worker keeps each key's order, and a graceful hand-over repeats nothing.
//! That it loses nothing follows from the commits, which are checked as any group's are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use ottla::{Order, Partition};
use ottla_tests::Result;

use super::each_deed;
use crate::history::{Fact, History};
use crate::plan::{Plan, Role};

/// Records of one partition that must wait for each other.
type Queue<'a> = (&'a Partition, Option<&'a [u8]>);

pub(super) fn check(plan: &Plan, history: &History) -> Result<()> {
    let order = plan.parts.iter().find_map(|part| match part.role {
        Role::Worker(order) => Some(order),
        _ => None,
    });
    let Some(order) = order else {
        return Ok(());
    };
    check_originals(history)?;
    if order != Order::Unordered {
        check_order(history, order)?;
    }
    if plan.is_mild() {
        check_each_once(history)?;
    }
    Ok(())
}

fn check_originals(history: &History) -> Result<()> {
    each_deed(history, |_, entry| match &entry.fact {
        Fact::Handling(record, id, _) => history.confirm(record, *id),
        _ => Ok(()),
    })
}

/// A record starts only when the earlier ones of its queue are done, and none of them is running.
fn check_order(history: &History, order: Order) -> Result<()> {
    let mut queue_of = BTreeMap::<_, Queue<'_>>::new();
    let mut unfinished = BTreeMap::<Queue<'_>, BTreeSet<i64>>::new();
    for entry in &history.entries {
        if let Fact::Handling(record, _, key) = &entry.fact {
            let queue = (
                &record.partition,
                key.as_deref().filter(|_| order == Order::Key),
            );
            queue_of.insert((&record.partition, record.offset), queue);
            unfinished.entry(queue).or_default().insert(record.offset);
        }
    }
    let mut running = BTreeSet::new();
    for entry in &history.entries {
        match &entry.fact {
            Fact::Handling(record, ..) => {
                let queue = queue_of[&(&record.partition, record.offset)];
                ensure!(
                    running.insert((entry.actor, queue)),
                    "at {entry}: its queue is busy"
                );
                let earlier = unfinished[&queue].range(..record.offset).next();
                ensure!(
                    earlier.is_none(),
                    "at {entry}: it has overtaken {earlier:?}"
                );
            }
            Fact::Dropped(record) | Fact::Done(record) => {
                let queue = queue_of[&(&record.partition, record.offset)];
                running.remove(&(entry.actor, queue));
                if matches!(entry.fact, Fact::Done(_)) {
                    unfinished.entry(queue).or_default().remove(&record.offset);
                }
            }
            // One owner may still have it, while another has had to go on without.
            Fact::Removed {
                partition, offsets, ..
            } => {
                for offset in offsets {
                    if let Some(queue) = queue_of.get(&(partition, *offset)) {
                        unfinished.entry(*queue).or_default().remove(offset);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_each_once(history: &History) -> Result<()> {
    let mut done = BTreeSet::new();
    each_deed(history, |_, entry| {
        if let Fact::Done(record) = &entry.fact {
            ensure!(
                done.insert((&record.partition, record.offset)),
                "it is handled twice"
            );
        }
        Ok(())
    })
}
