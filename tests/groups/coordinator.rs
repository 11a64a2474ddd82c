//! A coordinator that moves, fails or gives no clear answer.

use ottla::{ErrorKind, OffsetReset};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, Version, scenario};
use tokio::time::sleep;

use crate::support::*;

embedded!(a_coordinator_that_moves_dies_or_freezes_costs_no_partition);
async fn a_coordinator_that_moves_dies_or_freezes_costs_no_partition(
    group: &Group<'_>,
) -> Result<()> {
    let (cluster, ledger) = (group.cluster(), Ledger::default());
    let traffic = Traffic::start(group, millis(100)).await?;
    let join = async || {
        let member = group.member().await?.session_timeout(seconds(6));
        Worker::committing(
            Committing::Explicitly,
            member.connection_setup_timeout(seconds(1)),
            &ledger,
        )
    };
    let (first, second) = (join().await?, join().await?);
    Worker::wait_for_even_shares(&[&first, &second]).await?;

    for broker in [1, 2, 3] {
        cluster.move_group_coordinator(&group.name, broker);
        ledger.wait_for_progress().await?;
    }
    cluster.stop_broker(3);
    ledger.wait_for_progress().await?;
    cluster.start_broker(3);

    cluster.move_group_coordinator(&group.name, 3);
    ledger.wait_for_progress().await?;
    cluster.freeze_broker(3);
    cluster.move_group_coordinator(&group.name, 1);
    sleep(seconds(20)).await;
    cluster.thaw_broker(3);

    ledger.wait_for_all(traffic.stop().await?).await?;
    ledger.assert_flawless();
    Ok(())
}

embedded!(no_trouble_with_the_committed_offsets_resets_a_position);
async fn no_trouble_with_the_committed_offsets_resets_a_position(group: &Group<'_>) -> Result<()> {
    group.write(0, 5)?;
    group
        .cluster()
        .set_committed(&group.name, &group.topic, 0, 4);
    let troubles = [
        Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        Action::Error(ErrorCode::NOT_COORDINATOR),
        Action::Error(ErrorCode::UNKNOWN_SERVER_ERROR),
        Action::Omit,
        Action::Close,
        Action::Drop,
    ];
    let inject = |action| {
        group
            .cluster()
            .inject(When::request(Api::OffsetFetch), action)
    };
    let rules = troubles.map(inject);
    // An open transaction's offsets, for longer than any time-out of the client's.
    let unstable = When::request(Api::OffsetFetch).times(100);
    let unstable = group
        .cluster()
        .inject(unstable, Action::Error(ErrorCode::UNSTABLE_OFFSET_COMMIT));

    let mut consumer = group
        .member()
        .await?
        .offset_reset(OffsetReset::Latest)
        .build()?;
    assert_eq!(process(&mut consumer, 1).await?, [(0, 4)]);
    rules.iter().for_each(|rule| rule.assert_fired());
    assert_eq!(unstable.fired(), 100);
    Ok(())
}

embedded!(a_new_owner_waits_for_the_offsets_of_an_open_transaction);
async fn a_new_owner_waits_for_the_offsets_of_an_open_transaction(group: &Group<'_>) -> Result<()> {
    group.write(0, 3)?;
    let client = group.stage.client().await?;
    let mut producer = client.producer().transactional("billing").await?;
    let mut old_owner = group.member().await?.build()?;
    let mut transaction = producer.begin().await?;
    transaction.consume(old_owner.poll().await?);
    let slow = group
        .cluster()
        .inject(When::request(Api::EndTxn), Action::Delay(seconds(20)));

    let take_over = async {
        slow.wait_until_fired(1).await;
        old_owner.close().await?;
        group.write(0, 1)?;
        process(&mut group.member().await?.build()?, 1).await
    };
    let (committed, read) = tokio::join!(transaction.commit(), take_over);
    committed?;
    assert_eq!(read?, [(0, 3)]);
    Ok(())
}

embedded!(lost_replies_during_a_rebalance_repeat_nothing: classic, eager, kip_848);
async fn lost_replies_during_a_rebalance_repeat_nothing(group: &Group<'_>) -> Result<()> {
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(20)).await?;
    let first = Worker::start(group.member().await?, &ledger)?;
    ledger.wait_for_progress().await?;

    let apis = match group.mode {
        Mode::Kip848 => vec![Api::ConsumerGroupHeartbeat, Api::OffsetCommit],
        _ => vec![Api::Heartbeat, Api::SyncGroup, Api::OffsetCommit],
    };
    let lose = |api| {
        group
            .cluster()
            .inject(When::request(api).times(3), Action::CloseAfterEffect)
    };
    let rules: Vec<_> = apis.into_iter().map(lose).collect();
    let second = Worker::start(group.member().await?, &ledger)?;
    Worker::wait_for_even_shares(&[&first, &second]).await?;
    ledger.wait_for_all(traffic.stop().await?).await?;
    rules.iter().for_each(|rule| rule.assert_fired());
    ledger.assert_flawless();
    Ok(())
}

embedded!(a_denied_group_is_reported_and_joined_once_it_is_allowed);
async fn a_denied_group_is_reported_and_joined_once_it_is_allowed(group: &Group<'_>) -> Result<()> {
    group.cluster().deny_group(&group.name);
    let mut consumer = group.member().await?.build()?;
    assert_says(
        &next_error(&mut consumer).await,
        ErrorKind::Authorization,
        &[&group.name],
    );
    group.cluster().allow_all();
    settle(&mut consumer, PARTITIONS).await
}

scenario!(
    a_broker_without_the_new_protocol_says_what_to_set,
    v2_8 = Setup::new().version(Version::V2_8),
    v3_9 = Setup::new().version(Version::V3_9),
);
async fn a_broker_without_the_new_protocol_says_what_to_set(stage: &Stage) -> Result<()> {
    let mut consumer = Group::new(stage, Mode::Kip848)?.member().await?.build()?;
    let error = next_error(&mut consumer).await;
    assert_says(&error, ErrorKind::Unsupported, &["group.protocol=classic"]);
    Ok(consumer.close().await?)
}

embedded!(a_sync_whose_reply_is_lost_is_tried_again_within_a_minute: classic);
async fn a_sync_whose_reply_is_lost_is_tried_again_within_a_minute(
    group: &Group<'_>,
) -> Result<()> {
    let rule = group
        .cluster()
        .inject(When::request(Api::SyncGroup), Action::DropReply);
    group.write(0, 1)?;
    let mut consumer = group.member().await?.build()?;
    assert!(consumer.poll().within(seconds(60)).await?.is_some());
    rule.assert_fired();
    Ok(())
}

embedded!(a_new_join_does_not_queue_behind_one_that_was_given_up: classic);
async fn a_new_join_does_not_queue_behind_one_that_was_given_up(group: &Group<'_>) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    let rule = group
        .cluster()
        .inject(When::request(Api::JoinGroup), Action::Drop);
    consumer.subscribe([&group.topic, &group.stage.topic(1)?])?;
    rule.wait_until_fired(1).await;
    group.evict_all();
    next_lost(&mut consumer).await?;
    group.write(0, 1)?;
    assert!(consumer.poll().within(seconds(5)).await?.is_some());
    Ok(())
}
