//! Handlers that fail, and where their records go.

use std::error::Error as _;
use std::io;

use anyhow::Context;
use ottla::{ErrorKind, Reject, Stop, Topic};
use ottla_tests::{Logs, Stored};
use tokio::time::{Instant, timeout};

use super::*;

/// When the handler was called, by offset.
#[derive(Debug, Clone, Default)]
struct Calls(Arc<Mutex<BTreeMap<i64, Vec<Instant>>>>);

impl Calls {
    /// Gives the attempt's number.
    fn note(&self, record: &OwnedRecord) -> usize {
        let mut calls = self.0.lock().unwrap();
        let times = calls.entry(record.offset()).or_default();
        times.push(Instant::now());
        times.len()
    }

    fn counts(&self) -> Vec<usize> {
        self.0.lock().unwrap().values().map(Vec::len).collect()
    }
}

async fn dead_letters(group: &Group<'_>) -> Result<Topic> {
    let producer = group.stage.client().await?.producer().build()?;
    Ok(producer.topic(group.stage.topic(1)?))
}

async fn committed(group: &Group<'_>, offset: i64) {
    let is_committed = || Ok(group.committed(0)? == Some(offset));
    eventually("it is committed", is_committed).await.unwrap();
}

fn headers(record: &Stored) -> Vec<String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let headers = record.headers.iter();
    let pairs = headers.map(|(name, value)| [text(name), text(value.as_ref().unwrap())].join("="));
    pairs.collect()
}

everywhere!(failed_rejected_and_panicking_records_go_to_the_dead_letter_topic: classic);
async fn failed_rejected_and_panicking_records_go_to_the_dead_letter_topic(
    group: &Group<'_>,
) -> Result<()> {
    let producer = group.stage.client().await?.producer().build()?;
    for value in ["fine", "flaky", "failing", "rejected", "panicking", "fine"] {
        let record = Record::new(value).key("k").header("own", "1");
        let record = record.partition(0).timestamp(1_900_000);
        producer.topic(&group.topic).write(record).await?;
    }
    let (calls, dead) = (Calls::default(), dead_letters(group).await?);
    let seen = calls.clone();
    let handler = move |record: OwnedRecord| {
        let attempt = seen.note(&record);
        async move {
            match record.value().unwrap() {
                b"flaky" if attempt < 3 => anyhow::bail!("not yet"),
                b"failing" => Err(io::Error::other("the disk is full")).context("cannot store it"),
                b"rejected" => Err(Reject::new("é".repeat(600)).into()),
                b"panicking" => panic!("at attempt {attempt}"),
                _ => Ok(()),
            }
        }
    };
    let consumer = group.member().await?.auto_commit_interval(millis(100));
    let worker = consumer.build()?.worker().dead_letter(dead.clone());
    worker.until(committed(group, 6)).run(handler).await?;

    assert_eq!(calls.counts(), [1, 3, 3, 1, 3, 1]);
    let letters = group.stage.read(dead.name())?;
    let values: Vec<_> = letters.iter().map(Stored::text).collect();
    assert_eq!(values, ["failing", "rejected", "panicking"]);
    assert_eq!(letters[0].key.as_deref(), Some(&b"k"[..]));
    assert!(letters[0].timestamp > 1_900_000);
    let expected = [
        "own=1",
        "ottla.dead.version=1",
        &format!("ottla.dead.topic={}", group.topic),
        "ottla.dead.partition=0",
        "ottla.dead.offset=2",
        "ottla.dead.timestamp=1900000",
        &format!("ottla.dead.group={}", group.name),
        "ottla.dead.attempts=3",
        "ottla.dead.error=cannot store it: the disk is full",
    ];
    assert_eq!(headers(&letters[0]), expected);
    let error_of = |letter| {
        headers(letter)
            .pop()
            .unwrap()
            .replace("ottla.dead.error=", "")
    };
    assert_eq!(error_of(&letters[1]), "é".repeat(500));
    assert_eq!(error_of(&letters[2]), "the handler panicked: at attempt 3");
    Ok(())
}

embedded!(attempts_back_off_and_their_warnings_do_not_flood_the_log: classic);
async fn attempts_back_off_and_their_warnings_do_not_flood_the_log(
    group: &Group<'_>,
) -> Result<()> {
    write_keys(group, 0, 0..60).await?;
    let (calls, logs) = (Calls::default(), Logs::collect());
    let seen = calls.clone();
    let worker = worker(group).await?.attempts(9);
    let worker = worker.backoff(millis(500), millis(1500));
    let handler = move |record| {
        let is_last = seen.note(&record) == 4;
        async move { is_last.then_some(()).ok_or("not yet") }
    };
    worker.until(committed(group, 60)).run(handler).await?;

    let times = calls.0.lock().unwrap()[&0].clone();
    for (pair, expected) in times.windows(2).zip([0.5, 1.0, 1.5]) {
        let ratio = (pair[1] - pair[0]).as_secs_f64() / expected;
        assert!((0.8..1.21).contains(&ratio), "{times:?}");
    }
    assert_eq!(logs.text().matches("will try again: not yet").count(), 5);
    Ok(())
}

everywhere!(without_a_dead_letter_topic_the_worker_stops_at_the_record: classic);
async fn without_a_dead_letter_topic_the_worker_stops_at_the_record(
    group: &Group<'_>,
) -> Result<()> {
    write_keys(group, 0, ["slow", "slow", "bad", "bad", "other"]).await?;
    let calls = Calls::default();
    let seen = calls.clone();
    let handler = move |record: OwnedRecord| {
        seen.note(&record);
        async move {
            match record.key().unwrap() {
                b"bad" => return Err(io::Error::from(io::ErrorKind::NotFound)),
                b"slow" => sleep(millis(500)).await,
                _ => {}
            }
            Ok(())
        }
    };
    let error = worker(group).await?.run(handler).await.unwrap_err();

    assert_says(
        &error,
        ErrorKind::Handler,
        &["no dead-letter topic", "-0@2"],
    );
    assert_eq!((error.partition(), error.offset()), (Some(0), Some(2)));
    assert!(error.source().unwrap().is::<io::Error>());
    assert_eq!(calls.counts(), [1, 1, 3, 1], "offset 3 must not be tried");
    assert_eq!(group.committed(0)?, Some(2));
    Ok(())
}

embedded!(a_stop_is_neither_tried_again_nor_sent_on: classic);
async fn a_stop_is_neither_tried_again_nor_sent_on(group: &Group<'_>) -> Result<()> {
    write_keys(group, 0, ["a"; 5]).await?;
    let dead = dead_letters(group).await?;
    let handler = async |record: OwnedRecord| match record.offset() {
        2 => Err(Stop::new("the licence has expired")).context("in billing"),
        _ => Ok(()),
    };
    let worker = worker(group).await?.dead_letter(dead.clone());
    let error = worker.run(handler).await.unwrap_err();
    assert_says(&error, ErrorKind::Handler, &["the handler stopped"]);
    assert_eq!(group.committed(0)?, Some(2));
    assert_eq!(group.stage.read(dead.name())?, []);
    Ok(())
}

embedded!(a_record_is_not_done_until_its_dead_letter_is_written: classic);
async fn a_record_is_not_done_until_its_dead_letter_is_written(group: &Group<'_>) -> Result<()> {
    write_keys(group, 0, ["a", "b", "c"]).await?;
    let dead = dead_letters(group).await?;
    group.cluster().deny_topic(dead.name());
    let handler = async |record: OwnedRecord| match record.offset() {
        1 => Err(Reject::new("no such customer")),
        _ => Ok(()),
    };
    let worker = worker(group).await?.dead_letter(dead);
    let error = worker.run(handler).await.unwrap_err();
    assert_says(&error, ErrorKind::Handler, &["ACLs", "no such customer"]);
    assert_eq!(group.committed(0)?, Some(1));
    Ok(())
}

embedded!(a_dead_letter_is_not_sent_to_the_topic_that_it_came_from: classic);
async fn a_dead_letter_is_not_sent_to_the_topic_that_it_came_from(group: &Group<'_>) -> Result<()> {
    write_keys(group, 0, ["a"]).await?;
    let producer = group.stage.client().await?.producer().build()?;
    let worker = worker(group)
        .await?
        .dead_letter(producer.topic(&group.topic));
    let handler = async |_| Err(Reject::new("no such customer"));
    let error = worker
        .until(sleep(seconds(1)))
        .run(handler)
        .await
        .unwrap_err();
    assert_says(&error, ErrorKind::Handler, &["its own dead-letter topic"]);
    assert_eq!(group.stage.read(&group.topic)?.len(), 2);
    Ok(())
}

embedded!(a_record_whose_partition_is_lost_is_left_to_the_next_owner: classic);
async fn a_record_whose_partition_is_lost_is_left_to_the_next_owner(
    group: &Group<'_>,
) -> Result<()> {
    write_keys(group, 0, ["a"]).await?;
    let (calls, dead) = (Calls::default(), dead_letters(group).await?);
    let handler = move |record| {
        let is_first = calls.note(&record) == 1;
        async move {
            sleep(seconds(20)).await;
            (!is_first).then_some(()).ok_or(Reject::new("too late"))
        }
    };
    let evict = async {
        sleep(seconds(10)).await;
        group.evict_all();
        committed(group, 1).await;
    };
    let worker = worker(group).await?.dead_letter(dead.clone());
    worker.until(evict).run(handler).await?;
    assert_eq!(group.stage.read(dead.name())?, []);
    Ok(())
}

embedded!(a_partition_that_cannot_be_read_stops_the_worker: classic);
async fn a_partition_that_cannot_be_read_stops_the_worker(group: &Group<'_>) -> Result<()> {
    group.write(0, 5)?;
    group.write(0, 5)?;
    group.cluster().corrupt_batch(&group.topic, 0, 5);
    let run = worker(group).await?.run(async |_| anyhow::Ok(()));
    assert_says(&run.await.unwrap_err(), ErrorKind::Corrupt, &["offset 5"]);
    assert!(group.committed(0)? <= Some(5));
    Ok(())
}

embedded!(a_record_that_keeps_failing_holds_up_no_shutdown: classic);
async fn a_record_that_keeps_failing_holds_up_no_shutdown(group: &Group<'_>) -> Result<()> {
    write_keys(group, 0, ["fine", "down", "down", "fine"]).await?;
    for backoff in [millis(100), Duration::MAX] {
        let (calls, dead) = (Calls::default(), dead_letters(group).await?);
        let seen = calls.clone();
        let handler = move |record: OwnedRecord| {
            seen.note(&record);
            async move { (record.offset() != 1).then_some(()).ok_or("it is down") }
        };
        let worker = worker(group).await?.dead_letter(dead.clone());
        let worker = worker.attempts(u32::MAX).backoff(backoff, seconds(10));
        let run = worker.until(sleep(seconds(60))).run(handler);
        timeout(seconds(62), run).await??;

        assert!(!calls.0.lock().unwrap().contains_key(&2), "out of order");
        assert_eq!(group.committed(0)?, Some(1));
        assert_eq!(group.stage.read(dead.name())?, []);
    }
    Ok(())
}

embedded!(a_shutdown_waits_for_a_few_quick_attempts: classic);
async fn a_shutdown_waits_for_a_few_quick_attempts(group: &Group<'_>) -> Result<()> {
    write_keys(group, 0, ["flaky", "fine"]).await?;
    let calls = Calls::default();
    let handler = move |record: OwnedRecord| {
        let fails = calls.note(&record) < 3 && record.offset() == 0;
        async move {
            sleep(seconds(20)).await;
            (!fails).then_some(()).ok_or("not yet")
        }
    };
    let worker = worker(group).await?.max_drain(millis(10));
    worker.until(sleep(seconds(10))).run(handler).await?;
    assert_eq!(group.committed(0)?, Some(2));
    Ok(())
}
