//! Members that come and go in good order.

use ottla::{Assignor, ErrorKind, Offset, Start};
use ottla_tests::{Result, Stage, scenario};
use tokio::time::sleep;

use crate::support::*;

async fn come_and_go(group: &Group<'_>, committing: Committing) -> Result<()> {
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(10)).await?;
    let join = async || Worker::committing(committing, group.member().await?, &ledger);
    let work = async |workers: &[&Worker]| {
        Worker::wait_for_even_shares(workers).await?;
        ledger.wait_for_progress().await
    };
    let first = join().await?;
    work(&[&first]).await?;
    let (second, third) = (join().await?, join().await?);
    work(&[&first, &second, &third]).await?;
    first.close().await?;
    work(&[&second, &third]).await?;
    third.close().await?;

    let count = traffic.stop().await?;
    ledger.wait_for_all(count).await?;
    second.close().await?;
    ledger.assert_flawless();
    assert_eq!(
        Vec::from_iter(group.commits()?.into_values()),
        [count; PARTITIONS]
    );
    Ok(())
}

everywhere!(joins_and_leaves_repeat_nothing_with_automatic_commits: classic, eager, kip_848);
async fn joins_and_leaves_repeat_nothing_with_automatic_commits(group: &Group<'_>) -> Result<()> {
    come_and_go(group, Committing::Automatically).await
}

everywhere!(joins_and_leaves_repeat_nothing_with_explicit_commits: classic, eager, kip_848);
async fn joins_and_leaves_repeat_nothing_with_explicit_commits(group: &Group<'_>) -> Result<()> {
    come_and_go(group, Committing::Explicitly).await
}

scenario!(
    an_old_broker_rebalances_without_repeats,
    v2_4 = ottla_tests::Setup::new().version(ottla_tests::Version::V2_4)
);
async fn an_old_broker_rebalances_without_repeats(stage: &Stage) -> Result<()> {
    come_and_go(
        &Group::new(stage, Mode::Classic)?,
        Committing::Automatically,
    )
    .await
}

embedded!(a_pick_that_changes_between_eager_and_cooperative_skips_nothing: classic);
async fn a_pick_that_changes_between_eager_and_cooperative_skips_nothing(
    group: &Group<'_>,
) -> Result<()> {
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(10)).await?;
    let flexible = Worker::start(group.member().await?, &ledger)?;
    ledger.wait_for_progress().await?;

    let eager = Worker::start(group.member().await?.assignors([Assignor::Range]), &ledger)?;
    Worker::wait_for_even_shares(&[&flexible, &eager]).await?;
    ledger.wait_for_progress().await?;
    assert_says(
        &ledger.entries().losses[0],
        ErrorKind::Membership,
        &["eager"],
    );

    eager.close().await?;
    let cooperative = Worker::start(group.member().await?, &ledger)?;
    Worker::wait_for_even_shares(&[&flexible, &cooperative]).await?;
    ledger.wait_for_all(traffic.stop().await?).await?;
    let entries = ledger.entries();
    assert_eq!((entries.losses.len(), entries.overlaps.len()), (1, 0));
    Ok(())
}

embedded!(a_partition_moves_only_once_its_records_are_done_and_committed: classic, eager, kip_848);
async fn a_partition_moves_only_once_its_records_are_done_and_committed(
    group: &Group<'_>,
) -> Result<()> {
    group.write_to_each(5)?;
    let mut first = group.member().await?.build()?;
    let held = take(&mut first, 5 * PARTITIONS).await?;
    let ledger = Ledger::default();
    let second = Worker::start(group.member().await?, &ledger)?;
    let revoked = next_revoking(&mut first).await?.partitions().to_vec();

    // Longer than any session, so heartbeats must go on during a revocation.
    group.write(revoked[0].index(), 1)?;
    assert!(first.poll().within(seconds(60)).await?.is_none());
    assert_eq!(second.partitions(), [0; 0]);

    held.into_iter().for_each(|records| records.done());
    eventually("the second has its share", || {
        Ok(second.partitions().len() == 2)
    })
    .await?;
    for partition in second.partitions() {
        assert_eq!(group.committed(partition)?, Some(5));
    }
    Ok(())
}

everywhere!(a_static_member_that_restarts_causes_no_rebalance);
async fn a_static_member_that_restarts_causes_no_rebalance(group: &Group<'_>) -> Result<()> {
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(10)).await?;
    let join = async |id: &str| Worker::start(group.member().await?.group_instance_id(id), &ledger);
    let leader = join("leader").await?;
    Worker::wait_for_even_shares(&[&leader]).await?;
    let follower = join("follower").await?;
    Worker::wait_for_even_shares(&[&leader, &follower]).await?;
    let (share, revocations) = (leader.partitions(), ledger.entries().revocations);

    leader.close().await?;
    let restarted = join("leader").await?;
    Worker::wait_for_even_shares(&[&restarted, &follower]).await?;
    assert_eq!(restarted.partitions(), share);
    ledger.wait_for_all(traffic.stop().await?).await?;
    let entries = ledger.entries();
    assert_eq!(entries.revocations, revocations);
    assert_eq!(entries.repeats, []);
    assert!(entries.errors.is_empty(), "{:?}", entries.errors);
    Ok(())
}

everywhere!(a_static_member_that_restarts_within_a_revocation_hands_its_partitions_on: classic);
async fn a_static_member_that_restarts_within_a_revocation_hands_its_partitions_on(
    group: &Group<'_>,
) -> Result<()> {
    let ledger = Ledger::default();
    let member = async || anyhow::Ok(group.member().await?.group_instance_id("holder"));
    let mut holder = member().await?.build()?;
    settle(&mut holder, PARTITIONS).await?;
    let newcomer = Worker::start(group.member().await?, &ledger)?;
    let _revoking = next_revoking(&mut holder).await?;
    holder.close().await?;

    let restarted = Worker::start(member().await?, &ledger)?;
    Worker::wait_for_even_shares(&[&restarted, &newcomer]).await
}

everywhere!(a_duplicate_instance_id_fences_the_older_member: classic);
async fn a_duplicate_instance_id_fences_the_older_member(group: &Group<'_>) -> Result<()> {
    let mut older = group.member().await?.group_instance_id("twin").build()?;
    settle(&mut older, PARTITIONS).await?;
    let mut newer = group.member().await?.group_instance_id("twin").build()?;
    settle(&mut newer, PARTITIONS).await?;

    assert_eq!(next_lost(&mut older).await?.len(), PARTITIONS);
    for _ in 0..2 {
        assert_says(
            &next_error(&mut older).await,
            ErrorKind::Fenced,
            &["group.instance.id"],
        );
    }
    drop(older);
    group.write(0, 3)?;
    process(&mut newer, 3).await?;
    Ok(newer.commit().await?)
}

everywhere!(a_duplicate_instance_id_waits_for_the_older_member: kip_848);
async fn a_duplicate_instance_id_waits_for_the_older_member(group: &Group<'_>) -> Result<()> {
    let mut older = group.member().await?.group_instance_id("twin").build()?;
    settle(&mut older, PARTITIONS).await?;
    let mut newer = group.member().await?.group_instance_id("twin").build()?;
    assert_says(
        &next_error(&mut newer).await,
        ErrorKind::Membership,
        &["group.instance.id"],
    );
    assert_eq!(newer.assignment(), []);

    older.close().await?;
    while let Err(error) = settle(&mut newer, PARTITIONS).await {
        assert!(error.to_string().contains("still known"), "{error}");
    }
    Ok(())
}

everywhere!(a_partitions_stream_ends_when_it_is_revoked);
async fn a_partitions_stream_ends_when_it_is_revoked(group: &Group<'_>) -> Result<()> {
    group.write_to_each(5)?;
    let consumer = group.member().await?.auto_commit(false).build()?;
    let mut streams = consumer.into_partition_streams();
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..PARTITIONS {
        let (mut stream, handle) = (streams.next().await?, streams.clone());
        let mut held = Vec::new();
        while held.iter().map(ottla::Records::len).sum::<usize>() < 5 {
            held.extend(stream.poll().await);
        }
        tasks.spawn(async move {
            assert!(stream.poll().await.is_none());
            held.into_iter().for_each(|records| records.done());
            // The driver runs between the two calls, as it may on its own thread.
            sleep(millis(1)).await;
            handle.commit().await.map(|()| stream.partition().index())
        });
    }
    let rebalancing = tokio::spawn(async move { streams.next().await.map(drop) });

    let second = Worker::start(group.member().await?, &Ledger::default())?;
    eventually("the second has its share", || {
        Ok(second.partitions().len() == 2)
    })
    .await?;
    for _ in 0..2 {
        let ended = tasks.join_next().await.expect("there are four")??;
        assert!(second.partitions().contains(&ended));
        assert_eq!(group.committed(ended)?, Some(5));
    }
    assert!(tasks.try_join_next().is_none());
    rebalancing.abort();
    Ok(())
}

everywhere!(a_reader_in_a_group_ends_and_the_next_one_resumes);
async fn a_reader_in_a_group_ends_and_the_next_one_resumes(group: &Group<'_>) -> Result<()> {
    for count in [7, 3] {
        group.write(1, count)?;
        let mut reader = group
            .member()
            .await?
            .subscribe_pattern(&group.topic)
            .build_reader()?;
        let mut read = 0;
        while let Some(records) = reader.poll().await? {
            read += records.len();
            records.done();
        }
        assert_eq!(read, count);
        reader.close().await?;
    }
    assert_eq!(group.committed(1)?, Some(10));
    Ok(())
}

embedded!(a_reader_does_not_take_an_empty_first_assignment_for_the_end);
async fn a_reader_does_not_take_an_empty_first_assignment_for_the_end(
    group: &Group<'_>,
) -> Result<()> {
    let mut first = group.manual_member().await?;
    for index in 0..PARTITIONS as i32 {
        first.pause(&group.partition(index))?;
    }
    group.write_to_each(1)?;
    let mut reader = group.member().await?.build_reader()?;
    let (settled, read) = tokio::join!(settle(&mut first, 2), reader.poll());
    settled?;
    assert!(read?.is_some());
    Ok(())
}

everywhere!(a_consumer_outside_a_live_group_cannot_commit_for_it);
async fn a_consumer_outside_a_live_group_cannot_commit_for_it(group: &Group<'_>) -> Result<()> {
    let member = group.manual_member().await?;
    let outsider = group.stage.client().await?.consumer().group(&group.name);
    let outsider = outsider
        .assign(group.partition(0), Start::Earliest)
        .build()?;
    let commit = async || {
        outsider
            .commit_offsets([Offset::new(group.partition(0), 3)])
            .await
    };
    assert_says(
        &commit().await.unwrap_err(),
        ErrorKind::Membership,
        &["is not one"],
    );

    member.close().await?;
    commit().await?;
    assert_eq!(group.committed(0)?, Some(3));
    Ok(())
}
