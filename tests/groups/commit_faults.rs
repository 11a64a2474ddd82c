//! Commits that meet trouble. One that reports success must be stored.

use futures_util::FutureExt;
use ottla::{Consumer, ErrorKind, Offset, Start};
use ottla_testkit::{Action, Api, ErrorCode, Fault, When};
use ottla_tests::Result;
use tokio::time::sleep;

use crate::support::*;

fn on_commits(group: &Group<'_>, times: usize, action: Action) -> Fault {
    group
        .cluster()
        .inject(When::request(Api::OffsetCommit).times(times), action)
}

async fn commit(consumer: &Consumer, group: &Group<'_>, offset: i64) -> ottla::Result<()> {
    consumer
        .commit_offsets([Offset::new(group.partition(0), offset)])
        .await
}

embedded!(a_commit_outlasts_passing_trouble);
async fn a_commit_outlasts_passing_trouble(group: &Group<'_>) -> Result<()> {
    let consumer = group.manual_member().await?;
    let troubles = [
        Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        Action::Error(ErrorCode::NOT_COORDINATOR),
        Action::Error(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        Action::Error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        Action::Error(ErrorCode::REQUEST_TIMED_OUT),
        Action::Omit,
        Action::Close,
        Action::CloseAfterEffect,
        Action::Drop,
    ];
    for (trouble, offset) in troubles.into_iter().zip(1..) {
        let rule = on_commits(group, 1, trouble);
        commit(&consumer, group, offset).await?;
        rule.assert_fired();
        assert_eq!(group.committed(0)?, Some(offset));
    }
    Ok(())
}

embedded!(a_retry_carries_the_newest_offset: classic);
async fn a_retry_carries_the_newest_offset(group: &Group<'_>) -> Result<()> {
    let consumer = group.manual_member().await?;
    let rule = on_commits(
        group,
        1,
        Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    );
    let newer = async {
        rule.wait_until_fired(1).await;
        commit(&consumer, group, 9).await
    };
    tokio::try_join!(commit(&consumer, group, 5), newer)?;
    sleep(seconds(10)).await;
    assert_eq!(group.committed(0)?, Some(9));
    assert_eq!(group.cluster().request_count(Api::OffsetCommit), 2);
    Ok(())
}

embedded!(a_commit_that_times_out_names_the_cause: classic);
async fn a_commit_that_times_out_names_the_cause(group: &Group<'_>) -> Result<()> {
    let consumer = group.manual_member().await?;
    let rule = on_commits(
        group,
        usize::MAX,
        Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    );
    let error = commit(&consumer, group, 5).await.unwrap_err();
    assert_says(
        &error,
        ErrorKind::Timeout,
        &["default.api.timeout.ms", "error 14"],
    );
    assert!(rule.fired() < 100, "{} attempts in a minute", rule.fired());
    Ok(())
}

embedded!(a_commit_that_overlaps_a_refused_one_is_refused_too: classic);
async fn a_commit_that_overlaps_a_refused_one_is_refused_too(group: &Group<'_>) -> Result<()> {
    let consumer = group.manual_member().await?;
    let rule = on_commits(group, 1, Action::Delay(seconds(1)));
    on_commits(
        group,
        usize::MAX,
        Action::Error(ErrorCode::GROUP_AUTHORIZATION_FAILED),
    );
    let oversized = Offset::new(group.partition(0), 5).metadata("x".repeat(5000));
    let later = async {
        rule.wait_until_fired(1).await;
        commit(&consumer, group, 9).await
    };
    let (first, later) = tokio::join!(consumer.commit_offsets([oversized]), later);
    assert_eq!(first.unwrap_err().kind(), ErrorKind::Broker);
    assert_eq!(later.unwrap_err().kind(), ErrorKind::Authorization);
    Ok(())
}

embedded!(a_refused_background_commit_is_reported_by_the_next_poll: classic);
async fn a_refused_background_commit_is_reported_by_the_next_poll(group: &Group<'_>) -> Result<()> {
    group.write(0, 1)?;
    let mut consumer = group.member().await?.build()?;
    on_commits(
        group,
        1,
        Action::Error(ErrorCode::GROUP_AUTHORIZATION_FAILED),
    );
    assert_says(
        &next_error(&mut consumer).await,
        ErrorKind::Authorization,
        &["cannot commit"],
    );
    eventually("the timer tries again", || {
        Ok(group.committed(0)? == Some(1))
    })
    .await
}

embedded!(a_commit_fails_if_its_partition_is_revoked_before_it_is_stored: eager);
async fn a_commit_fails_if_its_partition_is_revoked_before_it_is_stored(
    group: &Group<'_>,
) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    let rule = on_commits(
        group,
        usize::MAX,
        Action::Error(ErrorCode::REBALANCE_IN_PROGRESS),
    );
    let handle = consumer.handle();
    let (committed, revoked) = tokio::join!(
        handle.commit_offsets([Offset::new(group.partition(0), 5)]),
        next_revoking(&mut consumer).map(|revoking| revoking.map(drop)),
    );
    revoked?;
    rule.assert_fired();
    assert_says(
        &committed.unwrap_err(),
        ErrorKind::Membership,
        &["before its offset"],
    );
    Ok(())
}

embedded!(a_late_answer_about_the_start_does_not_cancel_a_commit: classic);
async fn a_late_answer_about_the_start_does_not_cancel_a_commit(group: &Group<'_>) -> Result<()> {
    group.write(0, 9)?;
    group
        .cluster()
        .set_committed(&group.name, &group.topic, 0, 2);
    let rule = on_commits(
        group,
        2,
        Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    );
    let consumer = group.stage.client().await?.consumer().group(&group.name);
    let consumer = consumer
        .assign(group.partition(0), Start::Committed)
        .build()?;
    commit(&consumer, group, 7).await?;
    assert_eq!((rule.fired(), group.committed(0)?), (2, Some(7)));
    Ok(())
}

embedded!(a_commit_that_meets_a_rebalance_goes_again_and_costs_no_partition: classic);
async fn a_commit_that_meets_a_rebalance_goes_again_and_costs_no_partition(
    group: &Group<'_>,
) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    let slow_sync = group
        .cluster()
        .inject(When::request(Api::SyncGroup), Action::Delay(seconds(2)));
    consumer.subscribe([&group.topic, &group.stage.topic(1)?])?;
    slow_sync.wait_until_fired(1).await;
    commit(&consumer, group, 0).await?;
    assert!(group.cluster().request_count(Api::OffsetCommit) > 1);
    assert_eq!(group.committed(0)?, Some(0));
    assert_eq!(next_assigned(&mut consumer).await?.partitions().len(), 1);
    Ok(())
}

embedded!(a_stale_epoch_does_not_cost_the_commit_of_a_revocation: kip_848);
async fn a_stale_epoch_does_not_cost_the_commit_of_a_revocation(group: &Group<'_>) -> Result<()> {
    group.write_to_each(3)?;
    let mut consumer = group.member().await?.build()?;
    process(&mut consumer, 3 * PARTITIONS).await?;
    let rule = on_commits(group, 3, Action::Error(ErrorCode::STALE_MEMBER_EPOCH));
    let _second = Worker::start(group.member().await?, &Ledger::default())?;
    settle(&mut consumer, 2).await?;
    assert_eq!(rule.fired(), 3);
    assert_eq!(
        Vec::from_iter(group.commits()?.into_values()),
        [3; PARTITIONS]
    );
    Ok(())
}

embedded!(a_commit_of_a_member_that_was_removed_fails_and_starts_a_rejoin);
async fn a_commit_of_a_member_that_was_removed_fails_and_starts_a_rejoin(
    group: &Group<'_>,
) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    group.write(0, 2)?;
    process(&mut consumer, 2).await?;
    group.evict_all();
    let error = consumer.commit().await.unwrap_err();
    assert_says(
        &error,
        ErrorKind::Membership,
        &["gone on without this member"],
    );
    assert_eq!(next_lost(&mut consumer).await?.len(), PARTITIONS);
    assert_eq!(process(&mut consumer, 2).await?, [(0, 0), (0, 1)]);
    Ok(())
}

/// Gives a member whose commit of offset 5 has reached the coordinator after that of 9.
async fn overtaken(group: &Group<'_>) -> Result<Consumer> {
    let consumer = group.manual_member().await?;
    let rule = on_commits(group, 1, Action::Delay(seconds(40)));
    commit(&consumer, group, 5).await?;
    commit(&consumer, group, 9).await?;
    rule.assert_fired();
    eventually("the first arrives", || Ok(group.committed(0)? == Some(5))).await?;
    Ok(consumer)
}

embedded!(a_commit_that_arrives_after_a_later_one_is_put_right: classic);
async fn a_commit_that_arrives_after_a_later_one_is_put_right(group: &Group<'_>) -> Result<()> {
    let _idle = overtaken(group).await?;
    eventually("it is put right", || Ok(group.committed(0)? == Some(9))).await?;

    let group = &Group::new(group.stage, group.mode)?;
    overtaken(group).await?.close().await?;
    assert_eq!(group.committed(0)?, Some(9));
    Ok(())
}
