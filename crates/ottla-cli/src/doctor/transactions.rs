//! Finding the transactions that readers are waiting behind.
//!
//! The search starts from the partitions, because no coordinator knows of a hanging transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use ottla::admin::TransactionState::{CompleteAbort, CompleteCommit, Empty};
use ottla::admin::{ActiveProducer, Admin, At, TransactionDescription};
use ottla::{Isolation, Partition, Result};

/// A transaction that ends within this time is ordinary traffic.
const SECOND_LOOK: Duration = Duration::from_secs(1);

pub(super) struct OpenTransaction {
    pub(super) partition: Partition,
    /// Where `read_committed` consumers stop.
    pub(super) offset: i64,
    pub(super) producer: ActiveProducer,
    /// What its coordinator says of it, if one knows it and this client may ask.
    pub(super) coordinated: Option<TransactionDescription>,
}

pub(super) async fn open_in(
    admin: &Admin,
    partitions: Vec<Partition>,
) -> Vec<Result<OpenTransaction>> {
    let mut found = Vec::new();
    let stable_ends = |partitions: Vec<Partition>| {
        let ends = admin.list_offsets(partitions, At::Latest);
        ends.isolation(Isolation::ReadCommitted)
    };
    // In this order, a record that is written in between does not look like a transaction's.
    let ends = admin.list_offsets(partitions.clone(), At::Latest).await;
    let mut held_at = BTreeMap::new();
    for (partition, stable) in stable_ends(partitions).await {
        match (stable, ends[&partition].clone()) {
            (Ok(stable), Ok(end)) if stable.offset < end.offset => {
                held_at.insert(partition, stable.offset);
            }
            (Ok(_), Ok(_)) => {}
            (Err(error), _) | (_, Err(error)) => found.push(Err(error)),
        }
    }
    if held_at.is_empty() {
        return found;
    }

    // The coordinators come first: a transaction that has ended since would look like a hanging one.
    tokio::time::sleep(SECOND_LOOK).await;
    let coordinated = ongoing(admin).await;
    for (partition, producers) in admin.describe_producers(held_at.keys().cloned()).await {
        let offset = held_at[&partition];
        let holder = producers.map(|producers| {
            let mut producers = producers.into_iter();
            let producer = producers.find(|it| it.open_transaction == Some(offset))?;
            let coordinated = coordinated.get(&producer.id);
            Some(OpenTransaction {
                coordinated: coordinated
                    .filter(|it| it.partitions.contains(&partition))
                    .cloned(),
                partition,
                offset,
                producer,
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
