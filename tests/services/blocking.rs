//! Programs without a runtime.

use std::thread;

use ottla::blocking::Client;
use ottla::{ErrorKind, Record, Start};
use ottla_testkit::Cluster;
use ottla_tests::{Result, Setup, assert_says, millis};

#[test]
fn threads_produce_consume_and_transact_on_the_embedded_cluster() -> Result<()> {
    let brokers_runtime = tokio::runtime::Runtime::new()?;
    let cluster = brokers_runtime.block_on(async { Cluster::builder().loopback() })?;
    cluster.create_topic("in", 1);
    cluster.create_topic("out", 1);
    copy(&cluster.bootstrap_servers(), "in", "out")?;
    assert_eq!(cluster.records("out").len(), 4001);
    assert_eq!(cluster.committed("out", "in", 0), Some(4001));
    Ok(())
}

#[test]
#[ignore = "needs real Kafka"]
fn threads_produce_consume_and_transact_on_real_kafka() -> Result<()> {
    Setup::new().run_real(async |stage| {
        let (input, output) = (stage.topic(1)?, stage.topic(1)?);
        let brokers = stage.kafka().bootstrap();
        let outside_the_runtime = || copy(&brokers, &input, &output);
        thread::scope(|scope| scope.spawn(outside_the_runtime).join().unwrap())?;
        assert_eq!(stage.values(&output)?, stage.values(&input)?);
        assert_eq!(stage.committed(&output, &input)?, [(0, 4001)].into());
        Ok(())
    })
}

fn copy(brokers: &str, input: &str, output: &str) -> Result<()> {
    let client = Client::connect(brokers)?;
    // So small that the senders must wait for room.
    let producer = client.producer().buffer_memory(1 << 16).build()?;
    let topic = producer.topic(input);
    let first = topic.send(Record::new("first"))?;
    assert_eq!(first.wait()?.offset, Some(0));
    let send_many = || (0..1000).try_for_each(|_| topic.send(Record::new(&[7; 200])).map(drop));
    thread::scope(|scope| {
        let senders = [(); 4].map(|()| scope.spawn(send_many));
        senders.into_iter().try_for_each(|it| it.join().unwrap())
    })?;
    producer.close()?;
    assert_eq!(producer.metrics().records.total, 4001);
    let late = topic.write(Record::new("late")).unwrap_err();
    assert_says(&late, ErrorKind::Closed, &["closed"]);

    let consumer = client.consumer().group(output);
    let mut consumer = consumer.assign_topic(input, Start::Committed).build()?;
    let builder = client.producer().transactional_id(output);
    let mut transactional = builder.build_transactional()?;
    let (copies, mut count) = (transactional.topic(output), 0);
    while count < 4001 {
        let records = consumer.poll()?;
        let mut transaction = transactional.begin()?;
        for record in &records {
            transaction.send(&copies, Record::from_parts(None, record.value()))?;
        }
        count += records.len();
        transaction.consume(records);
        transaction.commit()?;
    }
    assert!(consumer.poll_within(millis(50))?.is_none());
    let partition = &consumer.assignment()[0].partition;
    assert_eq!(client.wait(consumer.lag(partition))?, 0);
    assert_eq!(transactional.metrics().records.total, 4001);
    transactional.close()?;
    Ok(consumer.close()?)
}
