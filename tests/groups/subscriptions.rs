//! Patterns, added partitions, and subscriptions that change.

use ottla::{Client, Event, OffsetReset, ResetReason};
use ottla_testkit::{Action, Api, When};
use ottla_tests::Result;
use tokio::time::sleep;

use crate::support::*;

everywhere!(a_pattern_matches_whole_names_and_reads_new_topics_from_their_start);
async fn a_pattern_matches_whole_names_and_reads_new_topics_from_their_start(
    group: &Group<'_>,
) -> Result<()> {
    let (stage, topic) = (group.stage, &group.topic);
    group.write(0, 3)?;
    stage.create_topic(&format!("{topic}.other"), 1, &[])?;
    let member = group.member().await?.offset_reset(OffsetReset::Latest);
    let mut consumer = member
        .subscribe_pattern(&format!(r"{topic}(\.new)?"))
        .build()?;
    settle(&mut consumer, PARTITIONS).await?;

    let new = format!("{topic}.new");
    stage.create_topic(&new, 1, &[])?;
    stage.write(&new, 0, ["first"])?;
    let records = consumer.poll().await?;
    assert_eq!(Vec::from_iter(records.iter().map(|it| it.topic())), [&new]);
    assert_eq!(consumer.assignment().len(), PARTITIONS + 1);
    Ok(())
}

embedded!(a_pattern_is_not_tried_on_a_refresh_that_was_already_under_way: classic);
async fn a_pattern_is_not_tried_on_a_refresh_that_was_already_under_way(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 3)?;
    let member = group.member().await?.offset_reset(OffsetReset::Latest);
    let slow = When::request(Api::Metadata).times(2);
    let slow = group.cluster().inject(slow, Action::DelayReply(seconds(1)));
    slow.wait_until_fired(1).await;
    let mut consumer = member.subscribe_pattern(&group.topic).build()?;
    settle(&mut consumer, PARTITIONS).await?;
    assert_eq!(group.cluster().request_count(Api::SyncGroup), 1);
    assert_eq!(consumer.position(&group.partition(0)).await?, 3);
    Ok(())
}

everywhere!(added_partitions_are_read_from_their_start_even_under_latest: classic, eager, kip_848);
async fn added_partitions_are_read_from_their_start_even_under_latest(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 3)?;
    let member = group.member().await?.offset_reset(OffsetReset::Latest);
    let mut consumer = member.subscribe_pattern(&group.topic).build()?;
    settle(&mut consumer, PARTITIONS).await?;

    group.stage.grow_topic(&group.topic, 5)?;
    group.write(4, 2)?;
    let held = take(&mut consumer, 2).await?;
    assert_eq!(
        held[0]
            .iter()
            .next()
            .map(|it| (it.partition(), it.offset())),
        Some((4, 0))
    );

    // A successor cannot tell that the partition is new, so its start must be committed.
    consumer.close().await?;
    assert_eq!(group.committed(4)?, Some(0));
    Ok(())
}

embedded!(a_topic_that_is_created_after_the_subscription_is_read_whole_under_latest);
async fn a_topic_that_is_created_after_the_subscription_is_read_whole_under_latest(
    group: &Group<'_>,
) -> Result<()> {
    let member = group.member().await?.offset_reset(OffsetReset::Latest);
    let mut consumer = member.subscribe(["late"]).build()?;
    assert_eq!(next_error(&mut consumer).await.topic(), Some("late"));
    group.stage.create_topic("late", 1, &[])?;
    group.stage.write("late", 0, 0..2)?;
    assert_eq!(process(&mut consumer, 2).await?, [(0, 0), (0, 1)]);
    Ok(())
}

everywhere!(the_leader_notices_partitions_added_to_a_followers_topic: classic);
async fn the_leader_notices_partitions_added_to_a_followers_topic(group: &Group<'_>) -> Result<()> {
    let leader = Worker::start(group.member().await?, &Ledger::default())?;
    Worker::wait_for_even_shares(&[&leader]).await?;
    let other = group.stage.topic(1)?;
    let client = Client::connect(group.config().metadata_max_age(seconds(3600))).await?;
    let mut follower = client.consumer().subscribe([&other]).build()?;
    settle(&mut follower, 1).await?;

    group.stage.grow_topic(&other, 2)?;
    group.stage.write(&other, 1, ["new"])?;
    assert_eq!(process(&mut follower, 1).await?, [(1, 0)]);
    Ok(())
}

everywhere!(a_subscription_is_changed_emptied_and_renewed_while_running: classic, eager, kip_848);
async fn a_subscription_is_changed_emptied_and_renewed_while_running(
    group: &Group<'_>,
) -> Result<()> {
    let other = group.stage.topic(1)?;
    group.stage.write(&other, 0, 0..2)?;
    group.write(3, 1)?;
    let mut consumer = group.member().await?.build()?;
    assert_eq!(process(&mut consumer, 1).await?, [(3, 0)]);

    consumer.subscribe([&other])?;
    assert_eq!(process(&mut consumer, 2).await?, [(0, 0), (0, 1)]);
    assert_eq!(consumer.assignment().len(), 1);
    assert_eq!(group.committed(3)?, Some(1));

    consumer.subscribe([""; 0])?;
    settle(&mut consumer, 0).await?;
    eventually("it has left", || Ok(group.member_count()? == 0)).await?;
    assert_eq!(group.stage.committed(&group.name, &other)?[&0], 2);

    group.write(3, 1)?;
    consumer.subscribe_pattern(&group.topic)?;
    assert_eq!(process(&mut consumer, 1).await?, [(3, 1)]);
    Ok(())
}

embedded!(subscribing_to_the_same_topics_again_changes_nothing);
async fn subscribing_to_the_same_topics_again_changes_nothing(group: &Group<'_>) -> Result<()> {
    group.write(0, 1)?;
    let mut reader = group.member().await?.build_reader()?;
    reader.poll().await?.expect("there is a record").done();
    reader.subscribe([&group.topic])?;
    sleep(seconds(1)).await;
    assert!(reader.poll().await?.is_none());
    Ok(())
}

embedded!(a_recreated_topic_is_read_from_its_start_and_committed_afresh);
async fn a_recreated_topic_is_read_from_its_start_and_committed_afresh(
    group: &Group<'_>,
) -> Result<()> {
    let mut consumer = group.manual_member().await?;
    group.write(0, 3)?;
    process(&mut consumer, 3).await?;
    consumer.commit().await?;

    group.stage.delete_topic(&group.topic)?;
    group
        .stage
        .create_topic(&group.topic, PARTITIONS as i32, &[])?;
    group.write(0, 3)?;
    let mut was_told = false;
    let records = loop {
        match consumer.next_event().await? {
            Event::Records(records) => break records,
            Event::Assigned(assigned) => assigned.accept(),
            Event::Reset(reset) => was_told |= reset.reason == ResetReason::TopicRecreated,
            _ => was_told = true,
        }
    };
    assert!(was_told);
    assert_eq!(records.len(), 3);
    records.done();
    // The same offset as before, which the coordinator has deleted with the old topic.
    consumer.commit().await?;
    assert_eq!(group.committed(0)?, Some(3));
    Ok(())
}

everywhere!(a_deleted_topic_does_not_hold_up_a_close: classic);
async fn a_deleted_topic_does_not_hold_up_a_close(group: &Group<'_>) -> Result<()> {
    group.write(0, 3)?;
    let mut consumer = group
        .member()
        .await?
        .auto_commit_interval(seconds(3600))
        .build()?;
    process(&mut consumer, 3).await?;
    group.stage.delete_topic(&group.topic)?;
    let error = consumer.close().await.unwrap_err();
    assert_says(&error, ottla::ErrorKind::UnknownTopic, &[&group.topic]);
    assert_eq!(group.member_count()?, 0);
    Ok(())
}
