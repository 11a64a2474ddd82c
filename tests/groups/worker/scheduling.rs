//! What runs at once, what waits, and how much is in hand.

use ottla::{ErrorKind, Order, Start};
use tokio::time::Instant;

use super::*;

const FOR_EVER: Duration = Duration::from_secs(3000);

everywhere!(records_run_beyond_the_partition_count_in_key_order_and_are_committed);
async fn records_run_beyond_the_partition_count_in_key_order_and_are_committed(
    group: &Group<'_>,
) -> Result<()> {
    for partition in 0..2 {
        write_keys(group, partition, (0..1000).map(|number| number % 37)).await?;
    }
    let consumer = group.member().await?.auto_commit(false).build()?;
    let journal = Journal::default();
    let uneven = |record: &OwnedRecord| millis(1 + record.offset() as u64 % 7);
    let running = journal.start(consumer.worker().concurrency(32), uneven);
    journal.wait_for(2000).await?;
    running.stop().await?;

    journal.assert_each_once_in_key_order(2000);
    assert_eq!(journal.entries().most_running, 32);
    assert_eq!([group.committed(0)?, group.committed(1)?], [Some(1000); 2]);
    assert_eq!(group.member_count()?, 0);
    Ok(())
}

embedded!(the_order_decides_how_many_run_at_once: classic);
async fn the_order_decides_how_many_run_at_once(group: &Group<'_>) -> Result<()> {
    for partition in 0..2 {
        write_keys(group, partition, (0..100).map(|number| number % 5)).await?;
    }
    group.write(2, 100)?;
    // The third partition's records have no keys.
    let orders = [Order::Partition, Order::Key, Order::Unordered];
    for (order, at_once) in orders.into_iter().zip([3, 110, 300]) {
        let member = group.member().await?.group(format!("{order:?}"));
        let journal = Journal::default();
        let worker = member.build()?.worker().concurrency(1000).order(order);
        let running = journal.start(worker, |_| millis(50));
        journal.wait_for(300).await?;
        running.stop().await?;
        assert_eq!(journal.entries().most_running, at_once, "{order:?}");
        assert!(order != Order::Partition || journal.entries().disorder.is_empty());
    }
    Ok(())
}

embedded!(partitions_share_fewer_slots_evenly: classic);
async fn partitions_share_fewer_slots_evenly(group: &Group<'_>) -> Result<()> {
    group.write_to_each(1000)?;
    let journal = Journal::default();
    let worker = worker(group).await?.concurrency(2).order(Order::Partition);
    let running = journal.start(worker, |_| millis(10));
    journal.wait_for(400).await?;
    running.stop().await?;
    for (partition, committed) in group.commits()? {
        assert!((90..120).contains(&committed), "{partition}: {committed}");
    }
    Ok(())
}

embedded!(a_stuck_key_holds_up_only_itself_and_the_commits: classic);
async fn a_stuck_key_holds_up_only_itself_and_the_commits(group: &Group<'_>) -> Result<()> {
    write_keys(group, 0, with_hot_key(5001, 100).skip(1)).await?;
    let journal = Journal::default();
    let time = |record: &OwnedRecord| if is_hot(record) { FOR_EVER } else { millis(1) };
    let _running = journal.start(worker(group).await?, time);
    journal.wait_for(4950).await?;
    sleep(seconds(10)).await;
    assert_eq!((journal.count(), group.committed(0)?), (4950, Some(99)));
    Ok(())
}

embedded!(a_hot_key_stops_its_partition_at_the_drain_limit_and_no_other: classic);
async fn a_hot_key_stops_its_partition_at_the_drain_limit_and_no_other(
    group: &Group<'_>,
) -> Result<()> {
    write_keys(group, 0, with_hot_key(20_000, 4)).await?;
    write_keys(group, 1, 0..10_000).await?;
    let journal = Journal::default();
    let worker = worker(group).await?.concurrency(256).max_drain(seconds(4));
    let running = journal.start(worker, |_| millis(20));
    eventually("the other partition is done", || {
        Ok(journal.entries().finished.contains_key(&(1, 9999)))
    })
    .await?;
    sleep(seconds(5)).await;

    let asked = Instant::now();
    running.stop().await?;
    let drain = asked.elapsed();
    assert!((millis(3500)..millis(4500)).contains(&drain), "{drain:?}");
    let committed: i64 = group.commits()?.values().sum();
    assert!(committed < 13_000, "{committed}");
    journal.assert_each_once_in_key_order(committed as usize);
    Ok(())
}

embedded!(a_partition_runs_only_so_far_ahead_of_an_unfinished_record: classic);
async fn a_partition_runs_only_so_far_ahead_of_an_unfinished_record(
    group: &Group<'_>,
) -> Result<()> {
    write_keys(group, 0, with_hot_key(3000, 3000)).await?;
    let journal = Journal::default();
    let time = |record: &OwnedRecord| {
        if is_hot(record) {
            seconds(60)
        } else {
            millis(1)
        }
    };
    let running = journal.start(worker(group).await?.max_ahead(1000), time);
    sleep(seconds(50)).await;
    assert_eq!(journal.count(), 999);
    journal.wait_for(3000).await?;
    running.stop().await
}

embedded!(a_stuck_partition_takes_only_its_share_of_the_memory: classic);
async fn a_stuck_partition_takes_only_its_share_of_the_memory(group: &Group<'_>) -> Result<()> {
    let kilobyte = "x".repeat(1000);
    for partition in 0..2 {
        let values = std::iter::repeat_n(&kilobyte, 3000);
        group.stage.write(&group.topic, partition, values)?;
    }
    let consumer = group.member().await?.max_poll_records(20).build()?;
    let handle = consumer.handle();
    let worker = consumer.worker().order(Order::Unordered);
    let journal = Journal::default();
    let time = |record: &OwnedRecord| match record.partition() {
        0 => FOR_EVER,
        _ => millis(1),
    };
    let _running = journal.start(worker.concurrency(5000).max_bytes(500_000), time);
    journal.wait_for(3000).await?;
    let in_hand = handle.metrics().records.total - 3000;
    assert!((150..=270).contains(&in_hand), "{in_hand}");
    Ok(())
}

embedded!(handlers_that_outlast_the_poll_interval_keep_the_membership);
async fn handlers_that_outlast_the_poll_interval_keep_the_membership(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 3)?;
    let member = group.member().await?.max_poll_interval(seconds(10));
    let journal = Journal::default();
    let worker = member.build()?.worker().order(Order::Partition);
    let running = journal.start(worker, |_| seconds(30));
    sleep(seconds(70)).await;
    running.stop().await?;
    journal.assert_each_once_in_key_order(3);
    assert_eq!(group.committed(0)?, Some(3));
    Ok(())
}

embedded!(a_limit_of_zero_is_refused_by_name: classic);
async fn a_limit_of_zero_is_refused_by_name(group: &Group<'_>) -> Result<()> {
    let worker = worker(group).await?.concurrency(0);
    let error = worker.run(async |_| anyhow::Ok(())).await.unwrap_err();
    assert_says(&error, ErrorKind::Config, &["concurrency"]);
    Ok(())
}

embedded!(a_stuck_partition_that_has_passed_the_memory_limit_stops_no_other: classic);
async fn a_stuck_partition_that_has_passed_the_memory_limit_stops_no_other(
    group: &Group<'_>,
) -> Result<()> {
    group.stage.write(&group.topic, 0, ["x".repeat(200_000)])?;
    let journal = Journal::default();
    let time = |record: &OwnedRecord| match record.partition() {
        0 => FOR_EVER,
        _ => millis(1),
    };
    let _running = journal.start(worker(group).await?.max_bytes(100_000), time);
    sleep(seconds(10)).await;
    group.write(1, 3000)?;
    journal.wait_for(3000).await
}

embedded!(the_largest_and_the_smallest_limits_work: classic);
async fn the_largest_and_the_smallest_limits_work(group: &Group<'_>) -> Result<()> {
    write_keys(group, 0, with_hot_key(1000, 3)).await?;
    write_keys(group, 1, with_hot_key(1000, 1)).await?;
    for (count, time) in [(1, Duration::ZERO), (usize::MAX, Duration::MAX)] {
        let consumer = group.stage.client().await?.consumer();
        let consumer = consumer.assign_topic(&group.topic, Start::Earliest);
        let worker = consumer.build()?.worker().concurrency(count);
        let worker = worker.max_bytes(count).max_ahead(count as u64);
        let journal = Journal::default();
        let running = journal.start(worker.max_drain(time), |_| millis(1));
        journal.wait_for(2000).await?;
        running.stop().await?;
        journal.assert_each_once_in_key_order(2000);
    }
    Ok(())
}
