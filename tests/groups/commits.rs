//! What is committed, and when.

use futures_util::FutureExt;
use futures_util::future::join_all;
use ottla::{ErrorKind, Offset, Records, Start};
use ottla_testkit::Api;
use ottla_tests::Result;
use tokio::time::{Instant, sleep};

use crate::support::*;

everywhere!(the_timer_commits_the_unbroken_prefix_of_records_done_in_any_order);
async fn the_timer_commits_the_unbroken_prefix_of_records_done_in_any_order(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 10)?;
    let mut consumer = group
        .member()
        .await?
        .auto_commit_interval(millis(100))
        .build()?;
    let held = take(&mut consumer, 10)
        .await?
        .into_iter()
        .flat_map(Records::into_owned);
    let mut receipts: Vec<_> = held.map(|(_, receipt)| Some(receipt)).collect();

    for (offsets, prefix) in [(&[9, 1, 5, 0][..], 2), (&[3, 7, 2], 4), (&[8, 6, 4], 10)] {
        for &offset in offsets {
            receipts[offset].take().expect("each is done once").done();
        }
        eventually("the prefix is committed", || {
            Ok(group.committed(0)? >= Some(prefix))
        })
        .await?;
        assert_eq!(group.committed(0)?, Some(prefix));
    }
    Ok(())
}

everywhere!(without_automatic_commits_only_what_is_asked_for_is_committed);
async fn without_automatic_commits_only_what_is_asked_for_is_committed(
    group: &Group<'_>,
) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    group.write(0, 2)?;
    process(&mut consumer, 2).await?;
    consumer.commit().await?;
    assert_eq!(group.committed(0)?, Some(2));

    group.write(0, 2)?;
    process(&mut consumer, 2).await?;
    consumer.commit_in_background()?;
    eventually("it is committed", || Ok(group.committed(0)? == Some(4))).await?;

    group.write(0, 2)?;
    process(&mut consumer, 2).await?;
    consumer.close().await?;
    assert_eq!(group.committed(0)?, Some(4));
    Ok(())
}

everywhere!(explicit_offsets_carry_metadata_and_go_back_only_after_a_seek);
async fn explicit_offsets_carry_metadata_and_go_back_only_after_a_seek(
    group: &Group<'_>,
) -> Result<()> {
    let (consumer, partition) = (group.manual_member().await?, group.partition(0));
    let at = |offset, metadata: &str| Offset::new(partition.clone(), offset).metadata(metadata);
    let commit = async |offset| {
        consumer.commit_offsets([offset]).await?;
        anyhow::Ok(consumer.committed(&partition).await?)
    };
    assert_eq!(consumer.committed(&partition).await?, None);
    assert_eq!(commit(at(0, "")).await?, Some(at(0, "")));
    assert_eq!(commit(at(7, "größe")).await?, Some(at(7, "größe")));
    assert_eq!(commit(at(7, "again")).await?, Some(at(7, "again")));
    assert_eq!(commit(at(3, "late")).await?, Some(at(7, "again")));

    let too_large = consumer.commit_offsets([at(9, &"x".repeat(5000))]).await;
    assert_says(
        &too_large.unwrap_err(),
        ErrorKind::Broker,
        &["offset.metadata.max.bytes"],
    );
    consumer.commit().await?;

    consumer.seek(&partition, Start::Earliest)?;
    assert_eq!(commit(at(3, "back")).await?, Some(at(3, "back")));
    assert_eq!(group.committed(0)?, Some(3));

    let foreign = Offset::new(group.partition(99), 1);
    let refusal = consumer
        .commit_offsets([at(5, ""), foreign])
        .await
        .unwrap_err();
    assert_says(&refusal, ErrorKind::InvalidState, &["not assigned"]);
    assert_eq!(commit(at(4, "")).await?, Some(at(4, "")));
    Ok(())
}

everywhere!(a_start_is_committed_so_that_an_owner_that_resets_to_latest_skips_nothing: classic);
async fn a_start_is_committed_so_that_an_owner_that_resets_to_latest_skips_nothing(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 3)?;
    let mut consumer = group.member().await?.build()?;
    drop(take(&mut consumer, 3).await?);
    consumer.close().await?;
    assert_eq!(group.committed(0)?, Some(0));
    Ok(())
}

embedded!(nothing_is_sent_when_nothing_has_changed);
async fn nothing_is_sent_when_nothing_has_changed(group: &Group<'_>) -> Result<()> {
    for partition in 0..PARTITIONS as i32 {
        group.write(partition, 2)?;
        group
            .cluster()
            .set_committed(&group.name, &group.topic, partition, 2);
    }
    let mut consumer = group.member().await?.build()?;
    assert!(consumer.poll().within(seconds(20)).await?.is_none());
    consumer.commit().await?;
    consumer.commit_in_background()?;
    consumer
        .commit_offsets([Offset::new(group.partition(0), 2)])
        .await?;
    consumer.close().await?;
    assert_eq!(group.cluster().request_count(Api::OffsetCommit), 0);
    Ok(())
}

embedded!(committing_after_every_record_does_not_flood_the_broker: classic);
async fn committing_after_every_record_does_not_flood_the_broker(group: &Group<'_>) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    let requests = || group.cluster().request_count(Api::OffsetCommit);
    group.write(0, 1000)?;
    let began = Instant::now();
    for record in take(&mut consumer, 1000).await?.iter().flatten() {
        record.done();
        consumer.commit_in_background()?;
        sleep(millis(1)).await;
    }
    group
        .cluster()
        .wait_for_commit(&group.name, &group.topic, 0, 1000)
        .await;
    assert!(
        requests() as u128 <= began.elapsed().as_millis() / 100 + 1,
        "{}",
        requests()
    );

    let before = requests();
    let commit = |offset| consumer.commit_offsets([Offset::new(group.partition(1), offset)]);
    for committed in join_all((1..=1000).rev().map(commit)).await {
        committed?;
    }
    assert_eq!((requests() - before, group.committed(1)?), (1, Some(1000)));
    Ok(())
}

everywhere!(a_parked_fetch_or_join_delays_no_commit: classic);
async fn a_parked_fetch_or_join_delays_no_commit(group: &Group<'_>) -> Result<()> {
    let forever = seconds(3600);
    let member = async || anyhow::Ok(group.member().await?.max_poll_interval(forever));
    let mut consumer = member().await?.fetch_max_wait(forever).build()?;
    settle(&mut consumer, PARTITIONS).await?;
    let mut slow = member().await?.build()?;
    let (first, second) = tokio::join!(settle(&mut consumer, 2), settle(&mut slow, 2));
    first.and(second)?;

    // It keeps its revocation open, which parks the joins of the others.
    slow.subscribe([group.stage.topic(1)?])?;
    let _open = next_revoking(&mut slow).await?;
    let _newcomer = member().await?.build()?;
    eventually("a rebalance has begun", || Ok(group.member_count()? == 3)).await?;
    assert!(consumer.poll().within(seconds(1)).await?.is_none());

    let partition = consumer.assignment()[0].partition.clone();
    consumer
        .commit_offsets([Offset::new(partition.clone(), 1)])
        .await?;
    assert_eq!(group.committed(partition.index())?, Some(1));
    Ok(())
}

embedded!(a_commit_whose_future_is_dropped_still_happens: classic);
async fn a_commit_whose_future_is_dropped_still_happens(group: &Group<'_>) -> Result<()> {
    let consumer = group.manual_member().await?;
    let commit = consumer.commit_offsets([Offset::new(group.partition(0), 4)]);
    assert!(commit.now_or_never().is_none());
    eventually("it is committed", || Ok(group.committed(0)? == Some(4))).await
}

embedded!(a_seek_does_not_cancel_a_commit_that_was_asked_for: classic);
async fn a_seek_does_not_cancel_a_commit_that_was_asked_for(group: &Group<'_>) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    group.write(0, 5)?;
    process(&mut consumer, 5).await?;
    consumer.commit_in_background()?;
    consumer.seek(&group.partition(0), Start::Latest)?;
    eventually("it is committed", || Ok(group.committed(0)? == Some(5))).await
}
