//! What the application is told of rebalances, and what it may do about them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use futures_util::FutureExt;
use ottla::{Consumer, ErrorKind, Event, OffsetReset, Partition, Records, ResetReason, Start};
use ottla_testkit::Api;
use ottla_tests::Result;
use tokio::time::sleep;

use crate::support::*;

/// Polls each future once and drops it, until one gives an event.
async fn impatiently(consumer: &mut Consumer) -> Result<Event> {
    loop {
        if let Some(event) = consumer.next_event().now_or_never() {
            return Ok(event?);
        }
        sleep(millis(1)).await;
    }
}

everywhere!(events_survive_dropped_futures);
async fn events_survive_dropped_futures(group: &Group<'_>) -> Result<()> {
    let mut consumer = group
        .member()
        .await?
        .max_poll_interval(seconds(2))
        .build()?;
    let (mut assigned_count, mut resets) = (0, Vec::new());
    while resets.len() < PARTITIONS {
        match impatiently(&mut consumer).await? {
            Event::Assigned(assigned) => {
                assigned_count += assigned.partitions().len();
                assigned.accept();
            }
            Event::Reset(reset) => resets.push((reset.reason, reset.from, reset.to)),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(assigned_count, PARTITIONS);
    assert_eq!(
        resets,
        [(ResetReason::NothingCommitted, None, 0); PARTITIONS]
    );

    let second = Worker::start(group.member().await?, &Ledger::default())?;
    let revoked = loop {
        if let Event::Revoking(revoking) = impatiently(&mut consumer).await? {
            break revoking.partitions().len();
        }
    };
    assert_eq!(revoked, 2);

    eventually("the first has left", || {
        Ok(second.partitions().len() == PARTITIONS)
    })
    .await?;
    loop {
        if let Event::Lost(lost) = impatiently(&mut consumer).await? {
            assert_eq!(lost.len(), 2);
            return Ok(());
        }
    }
}

everywhere!(an_assigned_that_is_dropped_is_an_error_and_is_offered_again);
async fn an_assigned_that_is_dropped_is_an_error_and_is_offered_again(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 5)?;
    let mut consumer = group.member().await?.build()?;
    drop(next_assigned(&mut consumer).await?);
    let error = consumer.next_event().await.unwrap_err();
    assert_says(&error, ErrorKind::InvalidState, &["accept()"]);

    let mut assigned = next_assigned(&mut consumer).await?;
    assigned.start_at(&group.partition(0), Start::Offset(4));
    assigned.accept();
    assert_eq!(process(&mut consumer, 1).await?, [(0, 4)]);
    Ok(())
}

embedded!(a_negative_start_is_refused_whatever_the_reset_policy);
async fn a_negative_start_is_refused_whatever_the_reset_policy(group: &Group<'_>) -> Result<()> {
    group.write(0, 5)?;
    let member = group.member().await?.offset_reset(OffsetReset::Latest);
    let mut consumer = member.build()?;
    let mut assigned = next_assigned(&mut consumer).await?;
    assigned.start_at(&group.partition(0), Start::Offset(-1));
    assigned.accept();
    let error = consumer.next_event().await.unwrap_err();
    assert_says(&error, ErrorKind::Position, &["negative", "-1"]);
    assert_eq!(error.partition(), Some(0));

    let mut assigned = next_assigned(&mut consumer).await?;
    assigned.start_at(&group.partition(0), Start::Earliest);
    assigned.accept();
    assert_eq!(process(&mut consumer, 1).await?[0], (0, 0));
    Ok(())
}

embedded!(only_what_is_still_assigned_is_offered_again);
async fn only_what_is_still_assigned_is_offered_again(group: &Group<'_>) -> Result<()> {
    let mut consumer = group.member().await?.build()?;
    let assigned = next_assigned(&mut consumer).await?;
    let _second = Worker::start(group.member().await?, &Ledger::default())?;
    let revoked = next_revoking(&mut consumer).await?.partitions().to_vec();
    drop(assigned);
    assert_eq!(
        next_error(&mut consumer).await.kind(),
        ErrorKind::InvalidState
    );
    let again = next_assigned(&mut consumer).await?.partitions();
    assert_eq!(again.len(), 2);
    assert!(again.iter().all(|partition| !revoked.contains(partition)));
    Ok(())
}

embedded!(nothing_is_fetched_before_accept_and_a_seek_before_it_holds);
async fn nothing_is_fetched_before_accept_and_a_seek_before_it_holds(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 5)?;
    let mut consumer = group.member().await?.build()?;
    let assigned = next_assigned(&mut consumer).await?;
    consumer.seek(&group.partition(0), Start::Offset(4))?;
    sleep(seconds(30)).await;
    assert_eq!(group.cluster().request_count(Api::Fetch), 0);
    assigned.accept();
    assert_eq!(process(&mut consumer, 1).await?, [(0, 4)]);
    Ok(())
}

/// A store that keeps each partition's rows, fenced by the epoch of their last claim.
#[derive(Default)]
struct Store(Mutex<BTreeMap<i32, (i32, Vec<i64>)>>);

struct Sink<'a> {
    store: &'a Store,
    epochs: BTreeMap<i32, i32>,
    pending: Vec<(i32, i64)>,
}

impl Store {
    fn rows(&self, partition: i32) -> Vec<i64> {
        let partitions = self.0.lock().unwrap();
        partitions
            .get(&partition)
            .map(|(_, rows)| rows.clone())
            .unwrap_or_default()
    }

    async fn wait_for_rows(&self, count: usize) -> Result<()> {
        let has_them = |partition| self.rows(partition).len() >= count;
        eventually("the rows are stored", || {
            Ok((0..PARTITIONS as i32).all(has_them))
        })
        .await
    }
}

impl Sink<'_> {
    fn add(&mut self, records: &Records) {
        self.pending
            .extend(records.iter().map(|it| (it.partition(), it.offset())));
    }

    fn is_due(&self) -> bool {
        self.pending.len() >= 30
    }

    fn flush(&mut self) {
        let mut partitions = self.store.0.lock().unwrap();
        for (partition, offset) in self.pending.drain(..) {
            let (epoch, rows) = partitions.entry(partition).or_default();
            assert_eq!(
                *epoch, self.epochs[&partition],
                "another member has claimed it"
            );
            rows.push(offset);
        }
    }

    fn claim(&mut self, partition: &Partition, epoch: i32) -> i64 {
        let mut partitions = self.store.0.lock().unwrap();
        let (last_epoch, rows) = partitions.entry(partition.index()).or_default();
        assert!(
            epoch > *last_epoch,
            "epoch {epoch} does not fence {last_epoch}"
        );
        *last_epoch = epoch;
        self.epochs.insert(partition.index(), epoch);
        rows.len() as i64
    }

    fn discard(&mut self, lost: &[Partition]) {
        self.pending
            .retain(|(index, _)| lost.iter().all(|it| it.index() != *index));
    }
}

async fn run_sink(group: &Group<'_>, store: &Store) -> Result<()> {
    let mut consumer = group.member().await?.auto_commit(false).build()?;
    let mut sink = Sink {
        store,
        epochs: BTreeMap::new(),
        pending: Vec::new(),
    };
    let mut held = Vec::new();
    loop {
        match consumer.next_event().await? {
            Event::Records(records) => {
                sink.add(&records);
                held.push(records);
                if sink.is_due() {
                    sink.flush();
                    held.drain(..).for_each(|records| records.done());
                }
            }
            Event::Assigned(mut assigned) => {
                for partition in assigned.partitions() {
                    let offset = sink.claim(&partition, assigned.epoch());
                    assigned.start_at(&partition, Start::Offset(offset));
                }
                assigned.accept();
            }
            Event::Revoking(revoking) => {
                sink.flush();
                held.drain(..).for_each(|records| records.done());
                drop(revoking);
            }
            Event::Lost(partitions) => sink.discard(&partitions),
            _ => {}
        }
    }
}

everywhere!(a_sink_that_keeps_its_own_offsets_stores_each_record_once: classic, eager, kip_848);
async fn a_sink_that_keeps_its_own_offsets_stores_each_record_once(
    group: &Group<'_>,
) -> Result<()> {
    let store = Store::default();
    let traffic = Traffic::start(group, millis(10)).await?;
    let epochs = || Vec::from_iter(store.0.lock().unwrap().values().map(|(epoch, _)| *epoch));
    let a_visit_that_ends_abruptly = async {
        store.wait_for_rows(20).await?;
        let before = epochs();
        let has_worked = async {
            eventually("the visitor has claimed", || Ok(epochs() != before)).await?;
            store.wait_for_rows(store.rows(0).len() + 40).await
        };
        tokio::select! {
            failed = run_sink(group, &store) => failed?,
            worked = has_worked => worked?,
        }
        store.wait_for_rows(store.rows(0).len() + 60).await
    };
    tokio::select! {
        failed = run_sink(group, &store) => failed?,
        visited = a_visit_that_ends_abruptly => visited?,
    }
    traffic.stop().await?;
    for rows in (0..PARTITIONS as i32).map(|partition| store.rows(partition)) {
        assert_eq!(rows, Vec::from_iter(0..rows.len() as i64));
    }
    assert_eq!(group.commits()?, BTreeMap::new());
    Ok(())
}
