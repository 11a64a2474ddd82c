//! Every send ends in time, and says why.

use ottla::{ErrorKind, Record};
use ottla_testkit::{Action, Api, When};
use ottla_tests::Result;
use tokio::time::{Instant, sleep};

use crate::common::*;

const TEN_SECONDS: (&str, &str) = ("delivery.timeout.ms", "10000");

#[test]
fn a_batch_in_flight_expires_on_time_as_unknown() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[TEN_SECONDS]).await?;
        stage.cluster().inject(produce(), Action::DropReply);
        let started = Instant::now();
        let late = sender.topic.write(Record::new("a")).await;
        unknown(
            late,
            ErrorKind::Timeout,
            "(delivery.timeout.ms): broker 1 has not answered",
        );
        assert_eq!(started.elapsed(), seconds(10));
        Ok(())
    })
}

#[test]
fn a_batch_that_never_left_expires_as_not_written_with_the_cause() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 2, &[TEN_SECONDS]).await?;
        stage.cluster().remove_leader(&sender.name, 0);
        let write = |partition| sender.topic.write(Record::new("a").partition(partition));
        not_written(write(0).await, ErrorKind::Timeout, "has no leader");
        stage.kill(1)?;
        not_written(write(1).await, ErrorKind::Timeout, "cannot connect");
        assert_eq!(sender.producer.buffered_bytes(), 0);
        Ok(())
    })
}

#[test]
fn the_wait_for_metadata_counts_against_the_delivery_timeout() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (
            stage.cluster(),
            Sender::new(stage, 1, &[TEN_SECONDS]).await?,
        );
        let slow = cluster.inject(
            When::request(Api::Metadata).always(),
            Action::DelayReply(seconds(4)),
        );
        cluster.inject(produce(), Action::Drop);
        let started = Instant::now();
        unknown(
            sender.topic.write(Record::new("a")).await,
            ErrorKind::Timeout,
            "",
        );
        slow.assert_fired();
        assert_eq!(started.elapsed(), seconds(10));
        Ok(())
    })
}

#[test]
fn a_record_is_not_expired_with_much_older_ones() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[]).await?;
        stage.cluster().remove_leader(&sender.name, 0);
        let old = sender.topic.send(Record::new("old")).await?;
        sleep(seconds(115)).await;
        let young = sender.topic.send(Record::new("young")).await?;
        not_written(old.await, ErrorKind::Timeout, "has no leader");
        stage.cluster().move_leader(&sender.name, 0, 1);
        assert_eq!(young.await?.offset, Some(0));
        Ok(())
    })
}

#[test]
fn a_silent_connection_is_replaced_after_the_request_timeout() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("request.timeout.ms", "2000")]).await?;
        stage.cluster().inject(produce(), Action::DropReply);
        let started = Instant::now();
        assert_eq!(sender.write(0..1).await?, [0]);
        assert!((seconds(2)..seconds(5)).contains(&started.elapsed()));
        Ok(())
    })
}

#[test]
fn a_send_waits_for_metadata_until_max_block_and_names_the_cause() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("max.block.ms", "3000")]).await?;
        stage.kill(1)?;
        let started = Instant::now();
        let send = || sender.topic.send(Record::new("a"));
        let (first, second) = tokio::join!(send(), send());
        not_written(first, ErrorKind::Timeout, "(max.block.ms): cannot connect");
        not_written(second, ErrorKind::Timeout, "(max.block.ms): cannot connect");
        assert_eq!(started.elapsed(), seconds(3));
        Ok(())
    })
}

#[test]
fn endless_limits_do_not_overflow() -> Result<()> {
    embedded(async |stage| {
        let never = std::time::Duration::MAX;
        let builder = stage
            .client()
            .await?
            .producer()
            .delivery_timeout(never)
            .max_block(never);
        let producer = builder
            .request_timeout(never)
            .linger(never / 2)
            .topic_max_idle(never)
            .build()?;
        let delivery = producer
            .topic(stage.topic(1)?)
            .send(Record::new("a"))
            .await?;
        producer.flush().within(never).await?;
        producer.close().within(never).await?;
        assert_eq!(delivery.await?.offset, Some(0));
        Ok(())
    })
}
