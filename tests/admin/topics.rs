//! Creating, describing, growing and deleting topics.

use futures_util::future::join_all;
use ottla::admin::{At, ConfigResource, NewPartitions, NewTopic};
use ottla::{ErrorKind, Record};
use ottla_tests::{Result, Stage, scenario};

use crate::support::{admin, assert_fails, partitions};

scenario!(a_topic_is_created_grown_and_deleted, on every version);
async fn a_topic_is_created_grown_and_deleted(stage: &Stage) -> Result<()> {
    let client = stage.client().await?;
    let (admin, name) = (client.admin(), stage.name("orders"));
    let topic = NewTopic::new(&name).partitions(2).replication_factor(1);
    admin
        .create_topics([topic.set("retention.ms", "123456")])
        .await
        .one()?;
    assert_eq!(stage.leader(&name, 1)?, 1);
    let configs = admin
        .describe_configs([ConfigResource::topic(&name)])
        .await
        .one()?;
    assert_eq!(configs["retention.ms"].value.as_deref(), Some("123456"));

    admin
        .add_partitions([NewPartitions::up_to(&name, 3)])
        .await
        .one()?;
    let described = admin.describe_topics([&name]).await.one()?;
    assert!(admin.list_topics().await?.contains(&described));
    assert_eq!(described.replication_factor(), 1);
    assert_eq!(described.partitions.len(), 3);
    for (it, partition) in described.partitions.iter().zip(partitions(&name, 3)) {
        assert_eq!((&it.partition, it.leader), (&partition, Some(1)));
        assert_eq!(
            [&it.replicas[..], &it.in_sync, &it.offline],
            [&[1][..], &[1], &[]]
        );
    }
    let record = Record::new("paid").partition(2);
    client
        .producer()
        .build()?
        .topic(&name)
        .write(record)
        .await?;
    assert_eq!(stage.values(&name)?, ["paid"]);

    admin.delete_topics([&name]).await.one()?;
    assert!(admin.list_topics().await?.iter().all(|it| it.name != name));
    Ok(())
}

old_and_new!(each_topic_of_a_call_has_its_own_result);
async fn each_topic_of_a_call_has_its_own_result(stage: &Stage) -> Result<()> {
    let admin = admin(stage).await?;
    let taken = stage.topic(1)?;
    let [good, wide, odd, none, twice] =
        ["good", "wide", "odd", "none", "twice"].map(|it| stage.name(it));
    let topics = [
        NewTopic::new(&good),
        NewTopic::new(&good),
        NewTopic::new(&taken),
        NewTopic::new(&wide).replication_factor(3),
        NewTopic::new(&odd).set("retention.ms", "long"),
        NewTopic::new(&none).partitions(-1),
        NewTopic::new(&twice).partitions(1),
        NewTopic::new(&twice).partitions(2),
        NewTopic::new("two words"),
    ];
    let results = admin.create_topics(topics).await;

    assert!(results[&good].is_ok(), "{results:?}");
    let error = assert_fails(&results[&taken], ErrorKind::AlreadyExists, "exists already");
    assert_eq!((error.topic(), error.outcome()), (Some(&*taken), None));
    assert_fails(&results[&wide], ErrorKind::Broker, "eplication factor");
    assert_fails(&results[&odd], ErrorKind::Config, "retention.ms");
    assert_fails(&results[&none], ErrorKind::Config, "at least one partition");
    assert_fails(&results[&twice], ErrorKind::Config, "twice");
    assert_fails(&results["two words"], ErrorKind::InvalidTopic, "' '");
    assert!(results.clone().all().is_err());
    assert_fails(&results.one(), ErrorKind::InvalidState, "has 7");

    let described = admin
        .describe_topics([&good, &wide, &odd, &none, &twice])
        .await;
    assert_eq!(described.values().flatten().count(), 1, "{described:?}");
    Ok(())
}

old_and_new!(a_missing_topic_fails_at_once_and_is_not_created);
async fn a_missing_topic_fails_at_once_and_is_not_created(stage: &Stage) -> Result<()> {
    let (admin, name) = (admin(stage).await?, stage.name("missing"));
    let results = [
        admin.describe_topics([&name]).await.one().map(drop),
        admin.delete_topics([&name]).await.one(),
        admin
            .add_partitions([NewPartitions::up_to(&name, 2)])
            .await
            .one(),
        admin
            .describe_configs([ConfigResource::topic(&name)])
            .await
            .one()
            .map(drop),
        admin
            .delete_records(partitions(&name, 1).into_iter().zip([0]))
            .await
            .one()
            .map(drop),
    ];
    for result in &results {
        assert_fails(result, ErrorKind::UnknownTopic, &name);
    }
    assert!(admin.list_topics().await?.iter().all(|it| it.name != name));
    Ok(())
}

old_and_new!(a_validation_changes_nothing);
async fn a_validation_changes_nothing(stage: &Stage) -> Result<()> {
    let admin = admin(stage).await?;
    let (old, new) = (stage.topic(2)?, stage.name("new"));
    let topics = [NewTopic::new(&old), NewTopic::new(&new)];
    let results = admin.create_topics(topics).validate_only().await;
    assert!(
        results[&old].is_err() && results[&new].is_ok(),
        "{results:?}"
    );
    let grow = |total| admin.add_partitions([NewPartitions::up_to(&old, total)]);
    grow(5).validate_only().await.one()?;
    assert_fails(
        &grow(1).validate_only().await.one(),
        ErrorKind::Broker,
        "2 partition",
    );

    // Either would fail now, had the validation been carried out.
    admin.create_topics([NewTopic::new(&new)]).await.one()?;
    grow(3).await.one()?;
    Ok(())
}

old_and_new!(any_number_of_clients_may_ensure_a_topic);
async fn any_number_of_clients_may_ensure_a_topic(stage: &Stage) -> Result<()> {
    let (old, new) = (stage.topic(1)?, stage.name("new"));
    let mut calls = Vec::new();
    for _ in 0..4 {
        let topics = [&old, &new].map(|name| NewTopic::new(name).partitions(3));
        calls.push(admin(stage).await?.ensure_topics(topics));
    }
    for results in join_all(calls).await {
        let topics = results.all()?;
        assert_eq!(topics[&old].partitions.len(), 1);
        assert_eq!(topics[&new].partitions.len(), 3);
    }
    Ok(())
}

scenario!(a_deleted_topics_name_can_be_taken_again, on every version);
async fn a_deleted_topics_name_can_be_taken_again(stage: &Stage) -> Result<()> {
    let (admin, name) = (admin(stage).await?, stage.topic(1)?);
    stage.write(&name, 0, ["old"])?;
    let old = admin.describe_topics([&name]).await.one()?;
    admin.delete_topics([&name]).await.one()?;
    let new = admin
        .ensure_topics([NewTopic::new(&name).placement([[1], [1]])])
        .await
        .one()?;
    assert!(old.id.is_none() || new.id != old.id);
    let ends = admin
        .list_offsets(partitions(&name, 2), At::Latest)
        .await
        .all()?;
    assert!(ends.values().map(|end| end.offset).eq([0, 0]));

    admin.delete_topics([&name]).await.one()?;
    admin.create_topics([NewTopic::new(&name)]).await.one()?;
    Ok(())
}
