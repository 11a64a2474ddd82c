//! Large records, and batches that the broker finds too large.

use ottla::{ErrorKind, Record};
use ottla_testkit::{Action, Api};
use ottla_tests::{Result, Stage, scenario};

use crate::common::*;

scenario!(a_record_of_twelve_megabytes_passes_where_the_limits_allow);
async fn a_record_of_twelve_megabytes_passes_where_the_limits_allow(stage: &Stage) -> Result<()> {
    let (topic_limit, limit) = (
        ("max.message.bytes", "13000000"),
        ("message.max.bytes", "13000000"),
    );
    let sender = Sender::with_topic_settings(stage, &[topic_limit], &[limit]).await?;
    let values = [
        "before".to_owned(),
        text(1000, 0).repeat(12_000),
        "after".to_owned(),
    ];
    for value in &values {
        sender.topic.send(Record::new(value)).await?;
    }
    sender.producer.close().await?;
    assert!(stage.values(&sender.name)? == values);
    Ok(())
}

scenario!(a_batch_is_split_until_only_the_record_that_is_too_large_fails, on every version);
async fn a_batch_is_split_until_only_the_record_that_is_too_large_fails(
    stage: &Stage,
) -> Result<()> {
    let name = stage.name("topic");
    stage.create_topic(&name, 1, &[("max.message.bytes", "10000")])?;
    let mut expected = Vec::new();
    for codec in CODECS {
        let settings = [("compression.type", codec), ("batch.size", "100000")];
        let sender = Sender::to(stage, name.clone(), &settings).await?;
        let len = |number| if number == 77 { 30_000 } else { 1000 };
        let values: Vec<_> = (0..200).map(|number| text(len(number), number)).collect();
        let records: Vec<_> = values.iter().map(Record::new).collect();
        let deliveries = sender.topic.send_all(&records).await?.into_each();
        for (value, delivery) in values.iter().zip(deliveries) {
            if value.len() > 10_000 {
                not_written(
                    delivery.await,
                    ErrorKind::RecordTooLarge,
                    "max.message.bytes",
                );
            } else {
                assert_eq!(
                    delivery.await?.offset,
                    Some(expected.len() as i64),
                    "{codec}"
                );
                expected.push(value.clone());
            }
        }
        sender.producer.close().await?;
        assert_eq!(sender.producer.buffered_bytes(), 0);
    }
    assert!(stage.values(&name)? == expected);
    Ok(())
}

#[test]
fn a_split_keeps_the_order_of_the_batches_in_flight_behind_it() -> Result<()> {
    embedded(async |stage| {
        let (topic_limit, limit) = (("max.message.bytes", "500"), ("batch.size", "2000"));
        let sender = Sender::with_topic_settings(stage, &[topic_limit], &[limit]).await?;
        sender.write(0..1).await?;
        assert_eq!(sender.write(1..2000).await?, Vec::from_iter(1..2000));
        assert_eq!(stage.values(&sender.name)?, numbers(0..2000));

        // Later batches are small enough from the start.
        let cluster = stage.cluster();
        let refused =
            || cluster.request_count(Api::Produce) - cluster.batches(&sender.name, 0).len();
        let before = refused();
        sender.write(2000..4000).await?;
        assert_eq!(refused(), before);
        Ok(())
    })
}

#[test]
fn a_reply_that_cannot_be_read_is_no_reason_to_split() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[]).await?;
        let garbage = stage
            .cluster()
            .inject(produce(), Action::ReplyBody(vec![0xff; 9]));
        sender.write(0..10).await?;
        garbage.assert_fired();
        assert_eq!(stamps(stage.cluster(), &sender.name), [(0, 0)]);
        Ok(())
    })
}

#[test]
fn a_batch_that_was_written_is_not_doubled_by_a_later_split() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (stage.cluster(), Sender::new(stage, 1, &[]).await?);
        let lost = cluster.inject(produce(), Action::CloseAfterEffect);
        let deliveries = sender.send(0..100).await?;
        lost.wait_until_fired(1).await;
        cluster.set_topic_config(&sender.name, "max.message.bytes", "500");
        for delivery in deliveries {
            unknown(delivery.await, ErrorKind::Broker, "");
        }
        assert_eq!(stage.values(&sender.name)?, numbers(0..100));
        Ok(())
    })
}

#[test]
fn no_request_is_larger_than_max_request_size() -> Result<()> {
    // The broker hangs up on a larger one, which without retries fails its records.
    let setup = ottla_tests::Setup::new().setting("socket.request.max.bytes", "5000");
    setup.run_embedded(async |stage| {
        let sender =
            Sender::new(stage, 50, &[("max.request.size", "5000"), ("retries", "0")]).await?;
        for number in 0..1000 {
            let value = text(number * 37 % 4700, 0);
            sender
                .topic
                .send(Record::new(&value).key(&number.to_string()))
                .await?;
        }
        sender.producer.close().await?;
        assert_eq!(stage.read(&sender.name)?.len(), 1000);
        Ok(())
    })
}
