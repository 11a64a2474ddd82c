//! Workers that come and go.

use super::*;

everywhere!(a_second_worker_joins_and_leaves_and_nothing_repeats: classic, eager, kip_848);
async fn a_second_worker_joins_and_leaves_and_nothing_repeats(group: &Group<'_>) -> Result<()> {
    const EACH: usize = 1500;
    for partition in 0..PARTITIONS as i32 {
        let keys = with_hot_key(EACH, 10).map(|key| key.chars().take(3).collect::<String>());
        write_keys(group, partition, keys).await?;
    }
    // Slow until both hand-overs are past, so that they find work in hand on any machine.
    let pace = Arc::new(Mutex::new(millis(400)));
    let time = || {
        let pace = pace.clone();
        move |record: &OwnedRecord| *pace.lock().unwrap() / (1 + record.offset() as u32 % 3)
    };
    let journal = Journal::default();
    let first = journal.start(worker(group).await?.concurrency(32), time());
    journal.wait_for(100).await?;

    let consumer = group.member().await?.build()?;
    let newcomer = consumer.handle();
    let second = journal.start(consumer.worker().concurrency(32), time());
    let has_records = || Ok(newcomer.metrics().records.total > 0);
    eventually("the second has records", has_records).await?;
    journal.wait_for(journal.count() + 100).await?;
    second.stop().await?;
    assert!(journal.count() < PARTITIONS * EACH);

    *pace.lock().unwrap() = millis(3);
    journal.wait_for(PARTITIONS * EACH).await?;
    first.stop().await?;
    journal.assert_each_once_in_key_order(PARTITIONS * EACH);
    assert_eq!(group.commits()?.into_values().min(), Some(EACH as i64));
    Ok(())
}

embedded!(partitions_that_stay_run_on_while_others_drain);
async fn partitions_that_stay_run_on_while_others_drain(group: &Group<'_>) -> Result<()> {
    for partition in 0..PARTITIONS as i32 {
        write_keys(group, partition, with_hot_key(5000, 5000)).await?;
    }
    let journal = Journal::default();
    let time = |record: &OwnedRecord| {
        if is_hot(record) {
            seconds(60)
        } else {
            millis(50)
        }
    };
    let _first = journal.start(worker(group).await?.concurrency(8), time);
    journal.wait_for(10).await?;
    let _second = journal.start(worker(group).await?, time);
    sleep(seconds(10)).await;

    let before = journal.entries().finished.clone();
    sleep(seconds(10)).await;
    let entries = journal.entries();
    let later = entries
        .finished
        .keys()
        .filter(|it| !before.contains_key(it));
    let moving: BTreeSet<_> = later.map(|(partition, _)| partition).collect();
    assert_eq!(moving.len(), PARTITIONS / 2);
    Ok(())
}

embedded!(a_partition_that_is_lost_and_comes_back_waits_for_its_old_handlers);
async fn a_partition_that_is_lost_and_comes_back_waits_for_its_old_handlers(
    group: &Group<'_>,
) -> Result<()> {
    write_keys(group, 0, ["a", "a", "b"]).await?;
    let journal = Journal::default();
    let running = journal.start(worker(group).await?, |_| seconds(30));
    sleep(seconds(10)).await;
    group.evict_all();
    eventually("all is committed", || Ok(group.committed(0)? == Some(3))).await?;
    running.stop().await?;

    let entries = journal.entries();
    assert_eq!(entries.most_running, 2);
    assert_eq!(Vec::from_iter(entries.finished.values()), [&2, &1, &2]);
    Ok(())
}

embedded!(dropping_a_worker_cancels_its_handlers_and_commits_what_is_finished: classic);
async fn dropping_a_worker_cancels_its_handlers_and_commits_what_is_finished(
    group: &Group<'_>,
) -> Result<()> {
    write_keys(group, 0, ["a", "b", "hot", "c"]).await?;
    let journal = Journal::default();
    let time = |record: &OwnedRecord| {
        if is_hot(record) {
            seconds(30)
        } else {
            millis(1)
        }
    };
    let running = journal.start(worker(group).await?, time);
    journal.wait_for(3).await?;
    running.task.abort();
    sleep(seconds(60)).await;
    assert_eq!((journal.count(), group.committed(0)?), (3, Some(2)));
    assert_eq!(group.member_count()?, 0);
    Ok(())
}
