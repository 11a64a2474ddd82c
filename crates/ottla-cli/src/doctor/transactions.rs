//! Finding the transactions that readers are waiting behind.
//!
//! The search starts from the partitions, because no coordinator knows of a hanging transaction.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ottla::admin::TransactionState::{CompleteAbort, CompleteCommit, Empty};
use ottla::admin::{Admin, At, TransactionDescription};
use ottla::{Isolation, Partition, Result};
use tokio::time::sleep;

use super::facts::between;

/// A transaction that ends within this time is ordinary traffic.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(super) struct OpenTransaction {
    pub(super) partition: Partition,
    /// Where `read_committed` consumers stop.
    pub(super) offset: i64,
    pub(super) producer_id: i64,
    /// How long it has been open, at least.
    pub(super) age: Duration,
    /// What its coordinator says of it, if one knows it and this client may ask.
    pub(super) coordinated: Option<TransactionDescription>,
}

/// One of which no coordinator tells is watched until it ends or has lasted `long`. Its records'
/// timestamps say nothing of its age, since a producer may give them the times of old events.
pub(super) async fn open_in(
    admin: &Admin,
    partitions: Vec<Partition>,
    long: Duration,
) -> Vec<Result<OpenTransaction>> {
    let mut found = Vec::new();
    // In this order, a record that is written in between does not look like a transaction's.
    let ends = admin.list_offsets(partitions.clone(), At::Latest).await;
    let stable_ends = admin.list_offsets(partitions, At::Latest);
    let mut held_at = BTreeMap::new();
    for (partition, stable) in stable_ends.isolation(Isolation::ReadCommitted).await {
        match (stable, ends[&partition].clone()) {
            (Ok(stable), Ok(end)) if stable.offset < end.offset => {
                held_at.insert(partition, stable.offset);
            }
            (Ok(_), Ok(_)) => {}
            (Err(error), _) | (_, Err(error)) => found.push(Err(error)),
        }
    }

    let first_seen = Instant::now();
    while !held_at.is_empty() {
        sleep(BETWEEN_LOOKS).await;
        for open in still_open(admin, take(&mut held_at), first_seen.elapsed()).await {
            match open {
                Ok(open) if open.coordinated.is_none() && open.age <= long => {
                    held_at.insert(open.partition, open.offset);
                }
                settled => found.push(settled),
            }
        }
    }
    found
}

async fn still_open(
    admin: &Admin,
    held_at: BTreeMap<Partition, i64>,
    watched: Duration,
) -> Vec<Result<OpenTransaction>> {
    let mut found = Vec::new();
    // The coordinators come first: a transaction that has ended since would look like a hanging one.
    let coordinated = ongoing(admin).await;
    for (partition, producers) in admin.describe_producers(held_at.keys().cloned()).await {
        let offset = held_at[&partition];
        let holder = producers.map(|producers| {
            let mut producers = producers.into_iter();
            let producer = producers.find(|it| it.open_transaction == Some(offset))?;
            let coordinated = coordinated.get(&producer.id);
            let coordinated = coordinated.filter(|it| it.partitions.contains(&partition));
            let started = coordinated.and_then(|it| it.started);
            let told = started.map(|started| between(started, Timestamp::now().as_millisecond()));
            Some(OpenTransaction {
                partition,
                offset,
                producer_id: producer.id,
                age: told.unwrap_or_default().max(watched),
                coordinated: coordinated.cloned(),
            })
        });
        found.extend(holder.transpose());
    }
    found
}

/// By producer id, as far as this client can learn.
async fn ongoing(admin: &Admin) -> BTreeMap<i64, TransactionDescription> {
    let (listed, _unanswered) = admin.list_transactions().await.partial();
    let has_ended = |state| matches!(state, Empty | CompleteCommit | CompleteAbort);
    let open = listed.iter().filter(|it| !has_ended(it.state));
    let described = admin.describe_transactions(open.map(|it| &it.id)).await;
    let described = described.into_iter().filter_map(|(_, it)| it.ok());
    described.map(|it| (it.producer_id, it)).collect()
}
