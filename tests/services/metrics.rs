//! The snapshots of a producer and a consumer.

use ottla::{Compression, Record};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Logs, Result, Setup, Stage, millis, scenario, seconds};
use tokio::time::sleep;

scenario!(both_sides_count_the_same_records_and_bytes);
async fn both_sides_count_the_same_records_and_bytes(stage: &Stage) -> Result<()> {
    let (name, client) = (stage.topic(1)?, stage.client().await?);
    let builder = client.producer().compression(Compression::Zstd);
    let producer = builder.linger(seconds(60)).build()?;
    for _ in 0..4 {
        let records = vec![Record::new(&[7; 100]); 250];
        drop(producer.topic(&name).send_all(&records).await?);
        assert!(producer.metrics().buffer_memory.used > 25_000);
        producer.flush().await?;
    }
    let sent = producer.metrics();
    assert_eq!((sent.records.total, sent.failed_records.total), (1000, 0));
    assert_eq!(
        (sent.batch_records.count, sent.batch_records.total),
        (4, 1000)
    );
    assert!((100_000..115_000).contains(&sent.uncompressed_bytes.total));
    assert!((0.005..0.1).contains(&sent.compression_ratio), "{sent:?}");

    let member = client.consumer().group(stage.name("group"));
    let mut consumer = member.subscribe([&name]).max_poll_records(100).build()?;
    consumer.poll().await?.done();
    assert_eq!(consumer.metrics().lag, 900);
    while consumer.metrics().records.total < 1000 {
        consumer.poll().await?.done();
    }
    consumer.commit().await?;
    let read = consumer.metrics();
    assert_eq!(read.fetched_bytes.total, sent.bytes.total);
    assert_eq!((read.bytes.total, read.lag), (103_000, 0));
    assert_eq!((read.poll_records.count, read.rebalances.total), (10, 1));
    assert!(read.commit_latency.count > 0);
    Ok(())
}

#[test]
fn times_and_rates_follow_the_clock_and_fade() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, client) = (stage.topic(1)?, stage.client().await?);
        let slow = When::request(Api::Produce).always();
        stage.cluster().inject(slow, Action::DelayReply(millis(30)));
        let producer = client.producer().linger(millis(70)).build()?;
        let consumer = client
            .consumer()
            .assign_topic(&name, ottla::Start::Earliest);
        let mut consumer = consumer.build()?;
        for _ in 0..300 {
            producer.topic(&name).write(Record::new("a")).await?;
            consumer.poll().await?.done();
        }
        let (sent, read) = (producer.metrics(), consumer.metrics());
        assert_eq!(sent.queue_time.max, millis(70));
        assert_eq!(sent.request_latency.mean, millis(30));
        assert_eq!(read.time_between_polls.mean, millis(100));
        for flow in [sent.records, read.records] {
            assert!((9.8..10.2).contains(&flow.per_second), "{flow:?}");
        }

        sleep(seconds(20)).await;
        let idle = producer.metrics();
        assert_eq!((idle.records.total, idle.records.per_second), (300, 0.0));
        assert_eq!(idle.request_latency.max, millis(0));
        Ok(())
    })
}

#[test]
fn retries_and_failures_are_all_counted_and_not_all_logged() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, cluster, logs) = (stage.topic(1)?, stage.cluster(), Logs::collect());
        let producer = stage.client().await?.producer().build()?;
        let topic = producer.topic(&name);
        let refuse = |code, times| {
            cluster.inject(
                When::request(Api::Produce).times(times),
                Action::Error(code),
            )
        };
        refuse(ErrorCode::NOT_ENOUGH_REPLICAS, 2);
        topic.write(Record::new("a")).await?;
        refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED, 40);
        for _ in 0..40 {
            topic.write(Record::new("b")).await.unwrap_err();
        }
        let metrics = producer.metrics();
        assert_eq!(
            (metrics.retries.total, metrics.failed_records.total),
            (2, 40)
        );
        assert_eq!(logs.text().matches(" not written: ").count(), 5);
        Ok(())
    })
}
