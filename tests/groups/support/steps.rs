//! Driving one consumer, and waiting for what should follow.

use anyhow::bail;
use ottla::{Assigned, Consumer, Error, Event, Lost, Records, Revoking};
use ottla_tests::{Result, millis};

/// Polls topics without new records, until the consumer has positions in `count` partitions.
pub(crate) async fn settle(consumer: &mut Consumer, count: usize) -> Result<()> {
    loop {
        if let Some(records) = consumer.poll().within(millis(20)).await? {
            bail!("unexpected {records:?}");
        }
        let held = consumer.assignment();
        if held.len() == count && held.iter().all(|status| status.position.is_some()) {
            return Ok(());
        }
    }
}

/// Polls until it holds at least `count` records.
pub(crate) async fn take(consumer: &mut Consumer, count: usize) -> Result<Vec<Records>> {
    let mut held = Vec::new();
    while held.iter().map(Records::len).sum::<usize>() < count {
        held.push(consumer.poll().await?);
    }
    Ok(held)
}

/// Marks at least `count` records as done, and gives their partitions and offsets, sorted.
pub(crate) async fn process(consumer: &mut Consumer, count: usize) -> Result<Vec<(i32, i64)>> {
    let mut places = Vec::new();
    for records in take(consumer, count).await? {
        places.extend(records.iter().map(|it| (it.partition(), it.offset())));
        records.done();
    }
    places.sort_unstable();
    Ok(places)
}

/// The next error, with any records before it marked done.
pub(crate) async fn next_error(consumer: &mut Consumer) -> Error {
    loop {
        match consumer.poll().await {
            Ok(records) => records.done(),
            Err(error) => return error,
        }
    }
}

pub(crate) async fn next_assigned(consumer: &mut Consumer) -> Result<Assigned> {
    match next_change(consumer).await? {
        Event::Assigned(assigned) => Ok(assigned),
        other => bail!("expected Assigned, and got {other:?}"),
    }
}

pub(crate) async fn next_revoking(consumer: &mut Consumer) -> Result<Revoking> {
    match next_change(consumer).await? {
        Event::Revoking(revoking) => Ok(revoking),
        other => bail!("expected Revoking, and got {other:?}"),
    }
}

pub(crate) async fn next_lost(consumer: &mut Consumer) -> Result<Lost> {
    match next_change(consumer).await? {
        Event::Lost(lost) => Ok(lost),
        other => bail!("expected Lost, and got {other:?}"),
    }
}

async fn next_change(consumer: &mut Consumer) -> Result<Event> {
    loop {
        match consumer.next_event().await? {
            Event::Assigned(assigned) if assigned.partitions().is_empty() => {}
            Event::Reset(_) => {}
            event => return Ok(event),
        }
    }
}
