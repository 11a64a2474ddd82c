//! Many sends at once, and futures that are dropped halfway.

use futures_util::future::{join_all, try_join_all};
use futures_util::{FutureExt, StreamExt, stream};
use ottla::{Client, Producer, Record, Topic};
use ottla_testkit::Cluster;
use ottla_tests::{Result, drop_at};
use tokio::runtime::{Builder, Runtime};

use crate::common::*;

const SENDS: usize = 10_000;
const TINY_BUFFER: (&str, &str) = ("buffer.memory", "2000");

/// Runs `test` from both kinds of runtime, with the client on its own thread as it is by default,
/// and hands what it returns to `check`, with the numbers in the log.
fn on_both_runtimes<T>(
    settings: Settings<'_>,
    test: impl AsyncFn(&Producer, &Topic) -> Result<T>,
    check: impl Fn(T, Vec<usize>),
) -> Result<()> {
    let runtimes: [Runtime; 2] = [
        Builder::new_current_thread().enable_all().build()?,
        Builder::new_multi_thread()
            .worker_threads(4)
            .enable_all()
            .build()?,
    ];
    for runtime in runtimes {
        runtime.block_on(async {
            let cluster = Cluster::builder().loopback()?;
            cluster.create_topic("orders", 1);
            let mut builder = Client::connect(cluster.config()).await?.producer();
            for (name, value) in settings {
                builder = builder.set(name, value)?;
            }
            let producer = builder.build()?;
            let result = test(&producer, &producer.topic("orders")).await?;
            producer.close().await?;
            assert_eq!(producer.buffered_bytes(), 0);
            let stored = cluster.records("orders").into_iter();
            check(
                result,
                stored
                    .map(|record| record.value_text().parse().unwrap())
                    .collect(),
            );
            Result::<()>::Ok(())
        })?;
    }
    Ok(())
}

/// Whether a record that was handed to a future must be in the log.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Expected {
    Present,
    Absent,
    Either,
}

/// Sends the numbers from `first` in one of the public ways, and may drop that future halfway.
async fn send_and_drop(producer: &Producer, topic: &Topic, first: usize) -> Result<[Expected; 2]> {
    use Expected::{Absent, Either, Present};

    let mut rng = fastrand::Rng::with_seed(first as u64);
    let nth = [0, 1, 2, 3, usize::MAX, usize::MAX][rng.usize(..6)];
    let values = numbers(first..first + 2);
    let [one, two] = [0, 1].map(|index| Record::new(&values[index]));
    Ok(match rng.u8(..5) {
        0 => match drop_at(nth, topic.write(one)).await.transpose()? {
            Some(_) => [Present, Absent],
            None => [Either, Absent],
        },
        1 => match drop_at(nth, topic.send_with(one, drop)).await.transpose()? {
            Some(()) => [Present, Absent],
            None => [Absent; 2],
        },
        2 => match drop_at(nth, topic.send_all(&[one, two]))
            .await
            .transpose()?
        {
            Some(deliveries) => {
                drop_at(rng.usize(..2), deliveries).await.transpose()?;
                [Present; 2]
            }
            None => [Absent; 2],
        },
        _ => match drop_at(nth, topic.send(one)).await.transpose()? {
            Some(delivery) => {
                drop_at(rng.usize(..2), delivery).await.transpose()?;
                drop_at(rng.usize(..2), producer.flush())
                    .await
                    .transpose()?;
                drop_at(rng.usize(..2), topic.partition_count())
                    .await
                    .transpose()?;
                [Present, Absent]
            }
            None => [Absent; 2],
        },
    })
}

#[test]
fn dropped_futures_keep_the_order_and_leak_no_room() -> Result<()> {
    let test = async |producer: &Producer, topic: &Topic| {
        let sends = (0..SENDS).map(|number| send_and_drop(producer, topic, 2 * number));
        Ok(try_join_all(sends).await?.concat())
    };
    on_both_runtimes(&[TINY_BUFFER], test, |expected, stored| {
        assert!(stored.is_sorted_by(|earlier, later| earlier < later));
        assert!(
            (SENDS / 4..SENDS).contains(&stored.len()),
            "{}",
            stored.len()
        );
        for (number, expected) in expected.into_iter().enumerate() {
            match stored.binary_search(&number) {
                Ok(_) => assert_ne!(expected, Expected::Absent, "{number}"),
                Err(_) => assert_ne!(expected, Expected::Present, "{number}"),
            }
        }
    })
}

#[test]
fn a_join_of_sends_keeps_the_order_with_and_without_room() -> Result<()> {
    let test = async |_: &Producer, topic: &Topic| {
        // The first half has to wait for the metadata, and the second only to yield.
        for values in [numbers(0..SENDS), numbers(SENDS..2 * SENDS)] {
            let topic = topic.clone();
            let task = tokio::spawn(async move {
                let sends = values.iter().map(|value| topic.send(Record::new(value)));
                join_all(sends)
                    .await
                    .into_iter()
                    .collect::<ottla::Result<Vec<_>>>()
            });
            task.await??;
        }
        Ok(())
    };
    let check = |(), stored| assert!(stored == Vec::from_iter(0..2 * SENDS));
    on_both_runtimes(&[], test, check)?;
    on_both_runtimes(&[TINY_BUFFER], test, check)
}

#[test]
fn a_window_of_writes_keeps_the_order() -> Result<()> {
    let test = async |_: &Producer, topic: &Topic| {
        let values = numbers(0..SENDS);
        let writes = stream::iter(&values).map(|value| topic.write(Record::new(value)));
        Ok(writes
            .buffer_unordered(500)
            .all(async |written| written.is_ok())
            .await)
    };
    on_both_runtimes(&[TINY_BUFFER], test, |all_written, stored| {
        assert!(all_written && stored == Vec::from_iter(0..SENDS));
    })
}

#[test]
fn a_close_that_races_with_senders_writes_exactly_what_they_queued() -> Result<()> {
    const TASKS: usize = 8;
    let test = async |producer: &Producer, topic: &Topic| {
        let (under_way, mut reports) = tokio::sync::mpsc::unbounded_channel();
        let tasks = (0..TASKS).map(|task| {
            let (topic, under_way) = (topic.clone(), under_way.clone());
            tokio::spawn(async move {
                let mut queued = Vec::new();
                for number in (task..).step_by(TASKS) {
                    if topic.send(Record::new(&number.to_string())).await.is_err() {
                        break;
                    }
                    queued.push(number);
                    if queued.len() == 1000 {
                        under_way.send(()).unwrap();
                    }
                }
                queued
            })
        });
        let tasks: Vec<_> = tasks.collect();
        reports.recv().await;
        // Once begun, a close goes on without its future.
        producer.close().now_or_never();
        Ok(try_join_all(tasks).await?.concat())
    };
    on_both_runtimes(&[("buffer.memory", "20000")], test, |queued, mut stored| {
        stored.sort_by_key(|number| number % TASKS);
        assert!(stored == queued);
    })
}
