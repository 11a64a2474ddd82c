//! Offsets in partitions, and those that groups have committed.

use ottla::admin::At;
use ottla::{ErrorKind, Isolation, Offset, Partition, Record};
use ottla_tests::{Result, Stage, scenario};

use crate::support::{admin, assert_fails, partitions};

/// Far enough ahead that retention spares the records.
async fn write_at_times(stage: &Stage, topic: &str, after: [i64; 3]) -> Result<i64> {
    stage.write(topic, 0, ["now"])?;
    let now = stage.read(topic)?[0].timestamp;
    let topic = stage.client().await?.producer().build()?.topic(topic);
    for millis in after {
        topic
            .write(Record::new("later").timestamp(now + millis))
            .await?;
    }
    Ok(now)
}

scenario!(offsets_are_found_by_position_and_by_time, on every version);
async fn offsets_are_found_by_position_and_by_time(stage: &Stage) -> Result<()> {
    let (admin, topic) = (admin(stage).await?, stage.topic(1)?);
    let now = write_at_times(stage, &topic, [1000, 2000, 3000]).await?;
    let partition = Partition::new(&topic, 0);
    let delete_before = |offset| admin.delete_records([(partition.clone(), offset)]);
    assert_eq!(delete_before(1).await.one()?, 1);
    assert_fails(
        &delete_before(-1).await.one(),
        ErrorKind::Position,
        "negative",
    );
    assert_fails(
        &delete_before(5).await.one(),
        ErrorKind::Position,
        "past the end",
    );
    assert_eq!(stage.values(&topic)?.len(), 3);

    for (at, expected) in [
        (At::Earliest, (1, None)),
        (At::Latest, (4, None)),
        (At::Time(now + 1001), (2, Some(now + 2000))),
        (At::Time(-1), (1, Some(now + 1000))),
        (At::Time(now + 3001), (4, None)),
    ] {
        let results = admin.list_offsets(partitions(&topic, 2), at).await;
        let found = results[&partition].clone()?;
        assert_eq!((found.offset, found.timestamp), expected, "{at:?}");
        let beyond = &results[&Partition::new(&topic, 1)];
        let error = assert_fails(beyond, ErrorKind::UnknownTopic, "no such");
        assert_eq!(error.partition(), Some(1));
    }
    Ok(())
}

scenario!(the_highest_timestamp_is_found);
async fn the_highest_timestamp_is_found(stage: &Stage) -> Result<()> {
    let (admin, topic) = (admin(stage).await?, stage.topic(1)?);
    let now = write_at_times(stage, &topic, [1000, 3000, 2000]).await?;
    let found = admin
        .list_offsets(partitions(&topic, 1), At::MaxTimestamp)
        .await
        .one()?;
    assert_eq!((found.offset, found.timestamp), (2, Some(now + 3000)));
    Ok(())
}

old_and_new!(an_open_transaction_ends_a_partition_only_for_read_committed);
async fn an_open_transaction_ends_a_partition_only_for_read_committed(stage: &Stage) -> Result<()> {
    let (client, topic, group) = (stage.client().await?, stage.topic(1)?, stage.name("group"));
    let admin = client.admin();
    stage.write(&topic, 0, ["plain"])?;
    admin
        .set_offsets(&group, [Offset::new(Partition::new(&topic, 0), 0)])
        .await
        .one()?;
    let mut producer = client.producer().transactional(stage.name("open")).await?;
    let handle = producer.topic(&topic);
    let transaction = producer.begin().await?;
    transaction
        .send(&handle, Record::new("open"))
        .await?
        .await?;

    let end = || admin.list_offsets(partitions(&topic, 1), At::Latest);
    assert_eq!(end().await.one()?.offset, 2);
    assert_eq!(
        end()
            .isolation(Isolation::ReadCommitted)
            .await
            .one()?
            .offset,
        1
    );
    let lag = || admin.lag([&group]);
    assert_eq!(lag().await.one()?.total()?, 2);
    assert_eq!(
        lag()
            .isolation(Isolation::ReadCommitted)
            .await
            .one()?
            .total()?,
        1
    );
    Ok(transaction.commit().await?)
}

scenario!(a_groups_offsets_are_set_read_and_deleted, on every version);
async fn a_groups_offsets_are_set_read_and_deleted(stage: &Stage) -> Result<()> {
    let (admin, topic) = (admin(stage).await?, stage.topic(3)?);
    let (group, other) = (stage.name("group"), stage.name("other"));
    let at = |index, offset| Offset::new(Partition::new(&topic, index), offset);
    let good = [at(0, 5).metadata("note"), at(1, 7)];
    let results = admin
        .set_offsets(&group, good.iter().cloned().chain([at(2, -1), at(3, 0)]))
        .await;
    assert_fails(
        &results[&Partition::new(&topic, 2)],
        ErrorKind::Position,
        "negative",
    );
    assert_fails(
        &results[&Partition::new(&topic, 3)],
        ErrorKind::UnknownTopic,
        &group,
    );
    assert_eq!(stage.committed(&group, &topic)?, [(0, 5), (1, 7)].into());

    let committed = admin.committed_offsets([&group, &other]).await.all()?;
    assert_eq!(
        (&committed[&group][..], &committed[&other][..]),
        (&good[..], &[][..])
    );

    admin
        .delete_offsets(&group, partitions(&topic, 1))
        .await
        .one()?;
    assert_eq!(stage.committed(&group, &topic)?, [(1, 7)].into());
    let unknown = admin
        .delete_offsets(&other, partitions(&topic, 1))
        .await
        .one();
    assert_fails(&unknown, ErrorKind::NotFound, "no such group");
    Ok(())
}

old_and_new!(lag_counts_what_is_left_to_read_and_what_was_missed);
async fn lag_counts_what_is_left_to_read_and_what_was_missed(stage: &Stage) -> Result<()> {
    let (admin, topic, group) = (admin(stage).await?, stage.topic(3)?, stage.name("group"));
    for partition in 0..3 {
        stage.write(&topic, partition, 0..10)?;
    }
    stage.delete_records(&topic, 1, 6)?;
    let offsets = partitions(&topic, 3).into_iter().zip([3, 2, 12]);
    admin
        .set_offsets(&group, offsets.map(|(it, offset)| Offset::new(it, offset)))
        .await
        .all()?;

    let results = admin.lag([&group, "nobody"]).await;
    let lag = results[&group].clone()?;
    let each = lag
        .partitions
        .iter()
        .map(|it| Ok((it.committed, it.lag()?, it.missed()?)));
    let each: Vec<_> = each.collect::<Result<_>>()?;
    assert_eq!(each, [(Some(3), 7, 0), (Some(2), 4, 4), (Some(12), 0, 0)]);
    assert_eq!(lag.total()?, 11);
    assert_fails(&results["nobody"], ErrorKind::NotFound, "no such group");
    Ok(())
}
