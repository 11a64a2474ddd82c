//! Futures, transactions and producers that are dropped or leaked half-way.

use ottla::{ErrorKind, Outcome, Record};
use ottla_testkit::{Api, ErrorCode};
use ottla_tests::{Result, Stage, drop_at, paused_runtime, seconds};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Runs a future to its end, unless it has to wait more than `waits` times: then it is dropped.
/// With no `waits` it is dropped before its first poll.
async fn cut_short<T>(waits: Option<usize>, future: impl Future<Output = T>) -> Option<T> {
    drop_at(waits?, future).await
}

/// Runs a scenario with ever more `waits` for [`cut_short`], until it says that its future ended.
fn at_each_await_point(
    scenario: impl AsyncFn(&Stage, Option<usize>) -> Result<bool>,
) -> Result<()> {
    embedded(async |stage| {
        for waits in std::iter::once(None).chain((0..).map(Some)) {
            if scenario(stage, waits).await? {
                assert!(waits > Some(0), "the future never had to wait");
                break;
            }
        }
        Ok(())
    })
}

#[test]
fn a_dropped_commit_goes_on_once_it_was_polled_and_aborts_before() -> Result<()> {
    at_each_await_point(async |stage, waits| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
        let ended = cut_short(waits, transaction.commit()).await;

        let resolved = writer.producer.resolve().await;
        assert_eq!(resolved.is_ok(), waits.is_some());
        if resolved.is_err() {
            let records = next(&mut consumer, "a").await?;
            writer.copy(records).await?.commit().await?;
        }
        let records = next(&mut consumer, "b").await?;
        writer.copy(records).await?.commit().await?;
        writer.expect(stage, &["a", "b"]).await?;
        Ok(ended.is_some())
    })
}

#[test]
fn a_dropped_abort_still_aborts_and_rewinds() -> Result<()> {
    at_each_await_point(async |stage, waits| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
        sleep(seconds(1)).await;
        let ended = cut_short(waits, transaction.abort()).await;
        let records = next(&mut consumer, "a").await?;
        writer.copy(records).await?.commit().await?;
        writer.expect(stage, &["a"]).await?;
        Ok(ended.is_some())
    })
}

#[test]
fn a_dropped_begin_or_resolve_changes_nothing() -> Result<()> {
    at_each_await_point(async |stage, waits| {
        let mut writer = Writer::new(stage).await?;
        cut_short(Some(0), writer.write("a").await?.commit()).await;
        let is_resolved = cut_short(waits, writer.producer.resolve()).await.is_some();
        let has_begun = cut_short(waits, writer.producer.begin()).await.is_some();
        writer.commit("b").await?;
        writer.expect(stage, &["a", "b"]).await?;
        Ok(is_resolved && has_begun)
    })
}

#[test]
fn a_dropped_send_adds_nothing_to_the_transaction() -> Result<()> {
    at_each_await_point(async |stage, waits| {
        let mut writer = Writer::new(stage).await?;
        let other = writer.producer.topic(stage.topic(1)?);
        let transaction = writer.producer.begin().await?;
        let records = [Record::new("a"), Record::new("b")];
        let one = cut_short(waits, transaction.send(&writer.topic, Record::new("a"))).await;
        let all = cut_short(waits, transaction.send_all(&other, &records)).await;
        transaction.commit().await?;

        let count = |topic| stage.cluster().records(topic).len();
        assert_eq!(count(writer.topic.name()), usize::from(one.is_some()));
        assert_eq!(count(other.name()), 2 * usize::from(all.is_some()));
        Ok(one.is_some() && all.is_some())
    })
}

#[test]
fn a_dropped_close_lets_the_last_commit_finish() -> Result<()> {
    at_each_await_point(async |stage, waits| {
        let mut writer = Writer::new(stage).await?;
        cut_short(Some(0), writer.write("a").await?.commit()).await;
        let ended = cut_short(waits, writer.producer.close()).await;
        settles_on(["a"], async || stage.values(writer.topic.name())).await?;
        Ok(ended.is_some())
    })
}

#[test]
fn a_dropped_start_leaves_no_connection() -> Result<()> {
    at_each_await_point(async |stage, waits| {
        let producer = stage.client().await?.producer();
        let start = producer.transactional(stage.name("id"));
        let has_started = cut_short(waits, start).await.is_some();
        settles_on(0, async || Ok(stage.cluster().connection_count())).await?;
        Ok(has_started)
    })
}

#[test]
fn close_reports_a_failed_commit_that_nobody_waited_for() -> Result<()> {
    embedded(async |stage| {
        for is_awaited in [false, true] {
            let mut writer = Writer::new(stage).await?;
            refuse(stage, Api::Produce, ErrorCode::TRANSACTION_ABORTABLE);
            let transaction = writer.producer.begin().await?;
            transaction.send(&writer.topic, Record::new("no")).await?;
            let waits = if is_awaited { usize::MAX } else { 0 };
            cut_short(Some(waits), transaction.commit()).await;
            assert_eq!(writer.producer.close().await.is_ok(), is_awaited);
        }
        Ok(())
    })
}

#[test]
fn close_reports_an_abort_that_was_not_confirmed() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let fault = cut_off(stage, Api::EndTxn);
        drop(writer.write("no").await?);
        let error = writer
            .producer
            .close()
            .within(seconds(1))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_eq!(error.outcome(), Some(Outcome::NotWritten));
        fault.assert_fired();
        Ok(())
    })
}

in_both_protocols!(a_leaked_transaction_is_aborted_by_the_next_and_skips_no_input);
async fn a_leaked_transaction_is_aborted_by_the_next_and_skips_no_input(
    stage: &Stage,
) -> Result<()> {
    let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
    let mut consumer = input.consumer(stage, Ownership::Classic).await?;
    std::mem::forget(writer.copy(next(&mut consumer, "a").await?).await?);

    let ahead = writer.copy(next(&mut consumer, "b").await?).await?;
    assert!(ahead.commit().await.unwrap_err().aborted());
    for value in ["a", "b"] {
        let records = next(&mut consumer, value).await?;
        writer.copy(records).await?.commit().await?;
    }
    writer.expect(stage, &["a", "b"]).await
}

in_both_protocols!(a_producer_that_is_dropped_in_a_transaction_aborts_it);
async fn a_producer_that_is_dropped_in_a_transaction_aborts_it(stage: &Stage) -> Result<()> {
    for is_leaked in [false, true] {
        let mut writer =
            Writer::with(stage, |producer| producer.transaction_timeout(seconds(900))).await?;
        let transaction = writer.write("no").await?;
        match is_leaked {
            true => std::mem::forget(transaction),
            false => drop(transaction),
        }
        drop(writer.producer);
        // Readers get no further than an open transaction.
        stage.write(writer.topic.name(), 0, ["behind"])?;
        settles_on(["behind"], async || stage.values(writer.topic.name())).await?;
    }
    Ok(())
}

#[test]
fn a_dropped_producer_stops_asking_once_the_transaction_has_timed_out() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let fault = cut_off(stage, Api::EndTxn);
        drop(writer.write("no").await?);
        drop(writer);
        sleep(seconds(70)).await;
        fault.assert_fired();
        let tries = fault.fired();
        sleep(seconds(70)).await;
        assert_eq!(fault.fired(), tries);
        assert_eq!(stage.cluster().connection_count(), 0);
        Ok(())
    })
}

#[test]
fn nothing_hangs_or_panics_once_the_clients_runtime_is_gone() -> Result<()> {
    let first = paused_runtime()?;
    let (_cluster, mut writer) = first.block_on(async {
        let cluster = ottla_testkit::Cluster::builder().in_memory();
        let client = ottla::Client::connect(cluster.config()).await?;
        let writer = Writer::start(client.producer(), "id".into(), "topic").await?;
        anyhow::Ok((cluster, writer))
    })?;
    let transaction = first.block_on(writer.write("a"))?;
    drop(first);

    let second = paused_runtime()?;
    second.block_on(async {
        let start = Instant::now();
        let error = transaction.commit().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Closed);
        assert!(start.elapsed().is_zero());
    });
    let error = second.block_on(writer.producer.begin()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
    drop(second);
    drop(writer);
    Ok(())
}
