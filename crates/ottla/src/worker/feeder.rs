//! The task that brings one partition's records into the schedule.

use std::future::poll_fn;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::Order;
use super::schedule::Tenure;
use super::shift::Floor;
use super::track::Track;
use crate::{OwnedRecord, PartitionStream};

pub(super) async fn feed(floor: Arc<Floor>, mut stream: PartitionStream, order: Order) {
    let (partition, ownership) = (stream.partition().clone(), stream.ownership());
    let tenure = tokio::select! {
        biased;
        () = ownership.ending() => return,
        tenure = poll_fn(|cx| floor.schedule().poll_open(&partition, cx)) => tenure,
    };
    tokio::select! {
        biased;
        () = ownership.ending() => {}
        () = keep_filled(&floor, tenure, &mut stream, order) => {}
    }
    floor.schedule().end(tenure, Track::drain);

    // Records are left over only if the partition was lost. They are the next owner's.
    ownership.ended().await;
    floor.schedule().end(tenure, |track| track.end_at(0));
}

async fn keep_filled(floor: &Floor, tenure: Tenure, stream: &mut PartitionStream, order: Order) {
    loop {
        poll_fn(|cx| floor.schedule().poll_hungry(tenure, cx)).await;
        let Some(records) = stream.poll().await else {
            return;
        };
        let items = records.into_owned().into_iter().map(|item| {
            let key = key_of(&item.0, order);
            (item, key)
        });
        let items = items.collect();
        floor.schedule().push(tenure, items);
        floor.has_work.notify_one();
    }
}

fn key_of(record: &OwnedRecord, order: Order) -> Option<u64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    match order {
        Order::Key => record.key().map(|key| hasher.hash_one(key)),
        Order::Partition => Some(0),
        Order::Unordered => None,
    }
}
