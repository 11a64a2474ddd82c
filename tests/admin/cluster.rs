//! Brokers, their disks, and moving partitions between them.

use ottla::admin::{Admin, NewPartitions, NewTopic};
use ottla::{ErrorKind, Partition};
use ottla_tests::{Result, Stage, Version, seconds, settles_on};

use crate::support::{admin, assert_fails};

real!(a_log_directory_shows_the_size_of_each_replica);
async fn a_log_directory_shows_the_size_of_each_replica(stage: &Stage) -> Result<()> {
    let (admin, topic) = (admin(stage).await?, stage.topic(2)?);
    stage.write(&topic, 1, ["x".repeat(5000)])?;
    let results = admin.describe_log_dirs([1, 9]).await;
    assert_fails(
        &results[&9],
        ErrorKind::NotFound,
        "not among the live brokers",
    );

    let dir = results[&1].clone()?.remove(0);
    assert!(dir.error.is_none() && std::path::Path::new(&dir.path).is_dir());
    assert_eq!(
        dir.usable_bytes.is_some(),
        stage.kafka().version() > Version::V2_8
    );
    let replicas = dir
        .replicas
        .iter()
        .filter(|it| it.partition.topic() == topic);
    assert_eq!(
        replicas.map(|it| it.bytes / 1000).collect::<Vec<_>>(),
        [0, 5]
    );
    Ok(())
}

real!(
    two_brokers_share_out_partitions,
    ottla_tests::Setup::new().brokers(2).exclusive()
);
/// The steps share one cluster, of which the last kills a broker.
async fn two_brokers_share_out_partitions(stage: &Stage) -> Result<()> {
    let admin = admin(stage).await?;
    the_cluster_is_described(stage, &admin).await?;
    a_partition_moves_and_its_preferred_leader_is_elected(stage, &admin).await?;
    a_stuck_reassignment_is_listed_and_cancelled(stage, &admin).await
}

async fn the_cluster_is_described(stage: &Stage, admin: &Admin) -> Result<()> {
    let cluster = admin.describe_cluster().await?;
    let seen = cluster
        .brokers
        .iter()
        .map(|it| (it.id, it.address(), it.rack.clone()));
    let started = stage.kafka().brokers().iter();
    assert!(seen.eq(started.map(|it| (it.id(), it.address().to_string(), Some(it.rack())))));
    assert_eq!(cluster.id.map(|id| id.len()), Some(22));
    if stage.kafka().version() == Version::V2_8 {
        assert!(matches!(cluster.controller, Some(1 | 2)) && cluster.features.is_empty());
        return Ok(());
    }
    // The rig's controller is node 0, and no broker.
    settles_on(Some(0), async || {
        Ok(admin.describe_cluster().await?.controller)
    })
    .await?;
    let feature = cluster
        .features
        .iter()
        .find(|it| it.name == "transaction.version");
    assert_eq!(
        feature.map(|it| (it.level, it.supported.contains(&2))),
        Some((2, true))
    );
    Ok(())
}

async fn a_partition_moves_and_its_preferred_leader_is_elected(
    stage: &Stage,
    admin: &Admin,
) -> Result<()> {
    let topic = stage.name("moving");
    admin
        .create_topics([NewTopic::new(&topic).placement([[2]])])
        .await
        .one()?;
    admin
        .add_partitions([NewPartitions::up_to(&topic, 2).placement([[1]])])
        .await
        .one()?;
    let partition = Partition::new(&topic, 1);
    let moved_to = |brokers: [i32; 2]| admin.reassign_partitions([(partition.clone(), brokers)]);
    assert_fails(
        &moved_to([9, 1]).await.one(),
        ErrorKind::Broker,
        "InvalidReplicaAssignment",
    );
    moved_to([2, 1]).await.one()?;
    settles_on((vec![2, 1], 2, Some(1), Vec::new()), async || {
        let it = stage.kafka().witness().partitions(&topic)?.remove(1);
        Ok((
            it.replicas,
            it.in_sync.len(),
            it.leader,
            admin.list_reassignments().await?,
        ))
    })
    .await?;

    let elected = admin
        .elect_leaders([Partition::new(&topic, 0), partition])
        .await;
    assert!(elected.all()?.into_values().eq([false, true]));
    settles_on(2, async || stage.leader(&topic, 1)).await
}

async fn a_stuck_reassignment_is_listed_and_cancelled(stage: &Stage, admin: &Admin) -> Result<()> {
    let topic = stage.name("stuck");
    admin
        .create_topics([NewTopic::new(&topic).placement([[2], [1]])])
        .await
        .one()?;
    stage.kafka().broker(2).terminate()?;
    settles_on((None, vec![2]), async || {
        let it = admin
            .describe_topics([&topic])
            .await
            .one()?
            .partitions
            .remove(0);
        Ok((it.leader, it.offline))
    })
    .await?;

    let partition = || [Partition::new(&topic, 0)];
    let preferred = admin
        .elect_leaders(partition())
        .within(seconds(90))
        .await
        .one();
    assert_fails(&preferred, ErrorKind::Broker, "PreferredLeaderNotAvailable");
    let unclean = admin.elect_leaders(partition()).unclean().await.one();
    assert_fails(&unclean, ErrorKind::Broker, "EligibleLeadersNotAvailable");

    // ZooKeeper moves nothing to a dead broker, and KRaft cancels no move from one.
    let (index, from, to) = match stage.kafka().version() {
        Version::V2_8 => (0, 2, 1),
        _ => (1, 1, 2),
    };
    let partition = || [Partition::new(&topic, index)];
    admin
        .reassign_partitions(partition().map(|it| (it, [to])))
        .await
        .one()?;
    let moving = admin.list_reassignments().await?;
    let moving = moving
        .into_iter()
        .map(|it| (it.partition, it.adding, it.removing));
    assert!(moving.eq(partition().map(|it| (it, vec![to], vec![from]))));
    admin.cancel_reassignments(partition()).await.one()?;
    settles_on(Vec::new(), async || Ok(admin.list_reassignments().await?)).await?;
    let again = admin.cancel_reassignments(partition()).await.one();
    assert_fails(&again, ErrorKind::Broker, "NoReassignmentInProgress");
    Ok(())
}
