//! Groups that change while a transaction is open.

use ottla::Event;
use ottla_testkit::{Api, ErrorCode};
use ottla_tests::{Result, Stage, seconds};
use tokio::time::sleep;

use crate::support::*;

in_both_protocols!(a_member_that_was_too_slow_cannot_commit_what_its_successor_has);
async fn a_member_that_was_too_slow_cannot_commit_what_its_successor_has(
    stage: &Stage,
) -> Result<()> {
    for ownership in Ownership::GROUPS {
        let (mut slow, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let (client, topic) = (stage.client().await?, slow.topic.clone());
        let consumer = ownership.consumer(&client, &input.group, &input.topic);
        let mut consumer = consumer.max_poll_interval(seconds(2)).build()?;
        let overtaken = slow.copy(consumer.poll().await?).await?;

        let mut quick = Writer::start(client.producer(), stage.name("id"), topic.name()).await?;
        let mut successor = input.consumer(stage, ownership).await?;
        let records = next(&mut successor, "a").await?;
        quick.copy(records).await?.commit().await?;

        assert!(overtaken.commit().await.unwrap_err().aborted());
        quick.expect(stage, &["a"]).await?;
        input.expect_committed(stage, 1).await?;
    }
    Ok(())
}

#[test]
fn the_coordinator_fences_a_member_that_does_not_know_that_it_was_removed() -> Result<()> {
    embedded(async |stage| {
        for ownership in Ownership::GROUPS {
            let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
            let mut consumer = input.consumer(stage, ownership).await?;
            let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
            let cluster = stage.cluster();
            cluster.expire_member(&input.group, &cluster.members(&input.group)[0].id);

            let error = transaction.commit().await.unwrap_err();
            assert!(error.aborted());
            assert_eq!(error.code(), Some(25));
            writer.expect(stage, &[]).await?;
        }
        Ok(())
    })
}

#[test]
fn every_refusal_of_the_member_aborts_and_rewinds() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        for code in [
            ErrorCode::ILLEGAL_GENERATION,
            ErrorCode::UNKNOWN_MEMBER_ID,
            ErrorCode::FENCED_INSTANCE_ID,
            ErrorCode::GROUP_ID_NOT_FOUND,
            ErrorCode::STALE_MEMBER_EPOCH,
        ] {
            let fault = refuse(stage, Api::TxnOffsetCommit, code);
            let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
            assert!(transaction.commit().await.unwrap_err().aborted());
            fault.assert_fired();
        }
        let records = next(&mut consumer, "a").await?;
        writer.copy(records).await?.commit().await?;
        writer.expect(stage, &["a"]).await
    })
}

in_both_protocols!(a_revoked_partition_waits_for_the_transaction_that_consumed_from_it);
async fn a_revoked_partition_waits_for_the_transaction_that_consumed_from_it(
    stage: &Stage,
) -> Result<()> {
    for ownership in Ownership::GROUPS {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, ownership).await?;
        let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
        consumer.pause(&ottla::Partition::new(&input.topic, 0))?;
        consumer.subscribe([stage.topic(1)?])?;
        while !matches!(consumer.next_event().await?, Event::Revoking(_)) {}

        let mut successor = input.consumer(stage, ownership).await?;
        assert!(successor.poll().within(seconds(1)).await?.is_none());
        transaction.commit().await?;
        drop(next(&mut successor, "b").await?);
        writer.expect(stage, &["a"]).await?;
    }
    Ok(())
}

#[test]
fn a_new_owner_waits_for_the_offsets_of_an_open_transaction() -> Result<()> {
    embedded(async |stage| {
        for ownership in Ownership::ALL {
            let mut writer = Writer::with(stage, |producer| producer.max_block(seconds(1))).await?;
            let input = Input::new(stage)?;
            let mut consumer = input.consumer(stage, ownership).await?;
            let fault = cut_off(stage, Api::EndTxn);
            let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
            transaction.commit().await.unwrap_err();
            consumer.close().within(seconds(1)).await.ok();
            sleep(seconds(1)).await;

            let mut successor = input.consumer(stage, ownership).await?;
            assert!(successor.poll().within(seconds(40)).await?.is_none());
            fault.remove();
            drop(next(&mut successor, "b").await?);
        }
        Ok(())
    })
}
