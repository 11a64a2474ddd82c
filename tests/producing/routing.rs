//! Finding the leader when the cluster changes, and asking no more than that needs.

use ottla::{Client, ErrorKind, Record};
use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, Version};
use tokio::time::{Instant, sleep};

use crate::common::*;

/// A sender that has written record 0 to its only partition, with that partition's leader and
/// another broker.
async fn under_way(stage: &Stage, settings: Settings<'_>) -> Result<(Sender, i32, i32)> {
    let sender = Sender::new(stage, 1, settings).await?;
    sender.write(0..1).await?;
    let leader = stage.leader(&sender.name, 0)?;
    Ok((sender, leader, leader % 3 + 1))
}

fn requests(cluster: &Cluster) -> usize {
    let apis = [
        Api::ApiVersions,
        Api::Metadata,
        Api::InitProducerId,
        Api::Produce,
    ];
    apis.map(|api| cluster.request_count(api)).iter().sum()
}

#[test]
fn a_leader_hint_is_followed_at_once_and_stale_metadata_cannot_undo_it() -> Result<()> {
    on_three_brokers(async |stage| {
        let (cluster, (sender, leader, other)) = (stage.cluster(), under_way(stage, &[]).await?);
        (1..=3).for_each(|broker| cluster.hold_metadata(broker));
        cluster.move_leader(&sender.name, 0, other);
        let started = Instant::now();
        sender.topic.write(Record::new("1")).await?;
        assert!(started.elapsed() < millis(10));

        sleep(seconds(400)).await;
        sender.write(2..3).await?;
        assert_eq!(cluster.request_count_at(leader, Api::Produce), 2);
        Ok(())
    })
}

#[test]
fn a_broker_without_hints_or_topic_ids_is_followed_by_metadata() -> Result<()> {
    Setup::new()
        .brokers(3)
        .version(Version::V2_4)
        .run_embedded(async |stage| {
            let (sender, _, other) = under_way(stage, &[ONE_PER_BATCH]).await?;
            stage.cluster().move_leader(&sender.name, 0, other);
            assert_eq!(sender.write(1..10).await?, Vec::from_iter(1..10));
            Ok(())
        })
}

#[tokio::test(start_paused = true)]
async fn produce_goes_by_topic_id_only_if_the_metadata_has_one() -> Result<()> {
    for (metadata_version, produce_version) in [(9, 12), (13, 13)] {
        let cluster = Cluster::builder()
            .max_version(Api::Metadata, metadata_version)
            .in_memory();
        let producer = Client::connect(cluster.config())
            .await?
            .producer()
            .build()?;
        producer.topic("orders").write(Record::new("a")).await?;
        assert_eq!(cluster.request_versions(Api::Produce), [produce_version]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn zstd_fails_before_it_is_sent_to_a_broker_that_lacks_it() -> Result<()> {
    let cluster = Cluster::builder().max_version(Api::Produce, 6).in_memory();
    let client = Client::connect(cluster.config()).await?;
    let topic = client
        .producer()
        .set("compression.type", "zstd")?
        .build()?
        .topic("orders");
    not_written(
        topic.write(Record::new(&[0; 1000])).await,
        ErrorKind::Unsupported,
        "Produce",
    );
    assert_eq!(cluster.request_count(Api::Produce), 0);
    Ok(())
}

#[test]
fn a_frozen_leader_is_left_long_before_the_request_times_out() -> Result<()> {
    on_three_brokers(async |stage| {
        let (sender, leader, other) = under_way(stage, &[ONE_PER_BATCH]).await?;
        stage.freeze(leader)?;
        let deliveries = sender.send(1..10).await?;
        sleep(seconds(3)).await;
        stage.cluster().move_leader(&sender.name, 0, other);
        let started = Instant::now();
        assert_eq!(offsets(deliveries).await?, Vec::from_iter(1..10));
        assert!(started.elapsed() < seconds(1));

        stage.thaw(leader)?;
        sleep(seconds(1)).await;
        assert_eq!(stage.values(&sender.name)?, numbers(0..10));
        Ok(())
    })
}

#[test]
fn a_stuck_partition_holds_up_no_other() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (
            stage.cluster(),
            Sender::new(stage, 3, &[ONE_PER_BATCH]).await?,
        );
        cluster.remove_leader(&sender.name, 0);
        let when = produce().partition(&sender.name, 1).always();
        let refusal = refuse(cluster, when, ErrorCode::NOT_ENOUGH_REPLICAS);
        let started = Instant::now();
        for _ in 0..50 {
            sender
                .topic
                .send(Record::new("leaderless").partition(0))
                .await?;
            sender
                .topic
                .send(Record::new("refused").partition(1))
                .await?;
            sender
                .topic
                .write(Record::new("written").partition(2))
                .await?;
        }
        refusal.assert_fired();
        assert!(started.elapsed() < millis(10));
        Ok(())
    })
}

#[test]
fn a_parked_fetch_delays_no_send() -> Result<()> {
    embedded(async |stage| {
        let client = stage.client().await?;
        let consumer = client.consumer().group("idle").fetch_max_wait(seconds(10));
        let mut consumer = consumer.subscribe([stage.topic(1)?]).build()?;
        tokio::spawn(async move { consumer.poll().await });
        stage.cluster().wait_for_requests(Api::Fetch, 1).await;

        let started = Instant::now();
        client
            .producer()
            .build()?
            .topic(stage.topic(1)?)
            .write(Record::new("a"))
            .await?;
        assert!(started.elapsed() < millis(10));
        Ok(())
    })
}

#[test]
fn brokers_are_followed_to_new_addresses() -> Result<()> {
    on_three_brokers(async |stage| {
        let (cluster, (sender, leader, other)) = (stage.cluster(), under_way(stage, &[]).await?);
        cluster.swap_addresses(leader, other);
        sender.write(1..2).await?;
        cluster.change_address(leader);
        sender.write(2..3).await?;
        assert_eq!(stage.values(&sender.name)?, numbers(0..3));
        Ok(())
    })
}

#[test]
fn the_seeds_are_asked_again_when_every_known_broker_is_gone() -> Result<()> {
    Setup::new().brokers(2).run_embedded(async |stage| {
        let (cluster, name) = (stage.cluster(), stage.topic(1)?);
        cluster.stop_broker(2);
        let sender = Sender::to(stage, name, &[]).await?;
        sender.write(0..1).await?;
        cluster.start_broker(2);
        cluster.stop_broker(1);
        assert_eq!(sender.write(1..2).await?, [1]);
        Ok(())
    })
}

#[test]
fn a_call_to_rebootstrap_replaces_every_socket() -> Result<()> {
    embedded(async |stage| {
        let cluster = stage.cluster();
        let (sender, ..) = under_way(stage, &[("metadata.max.age.ms", "1000")]).await?;
        let call = refuse(
            cluster,
            When::request(Api::Metadata),
            ErrorCode::REBOOTSTRAP_REQUIRED,
        );
        call.wait_until_fired(1).await;
        sleep(millis(10)).await;
        sender.write(1..2).await?;
        assert_eq!(
            (cluster.connections_accepted(), cluster.connection_count()),
            (4, 2)
        );
        Ok(())
    })
}

#[test]
fn nothing_is_written_to_another_cluster_at_the_same_address() -> Result<()> {
    // Kafka 4.4 refuses the connection. Before that, only a refresh can tell.
    for (version, unnoticed_for) in [(Version::V4_4, 0), (Version::V3_9, 310)] {
        Setup::new().version(version).run_embedded(async |stage| {
            let (cluster, (sender, ..)) = (stage.cluster(), under_way(stage, &[]).await?);
            cluster.set_cluster_id("another");
            cluster.close_connections(1);
            sleep(seconds(unnoticed_for)).await;
            let refused = sender.topic.write(Record::new("1")).await;
            not_written(refused, ErrorKind::Config, "now lead to cluster another");
            assert_eq!(stage.values(&sender.name)?, ["0"]);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn with_acks_zero_a_hang_up_leads_to_the_new_leader() -> Result<()> {
    on_three_brokers(async |stage| {
        let (sender, _, other) = under_way(stage, &[("acks", "0")]).await?;
        sleep(seconds(1)).await;
        stage.cluster().move_leader(&sender.name, 0, other);
        for number in 1..4 {
            sender.write(number..number + 1).await?;
            sleep(seconds(1)).await;
        }
        assert_eq!(stage.values(&sender.name)?, ["0", "2", "3"]);
        Ok(())
    })
}

#[test]
fn an_idle_producer_retires_its_sockets_and_only_refreshes_metadata() -> Result<()> {
    embedded(async |stage| {
        let (cluster, (sender, ..)) = (stage.cluster(), under_way(stage, &[]).await?);
        let before = requests(cluster);
        sleep(seconds(200)).await;
        assert_eq!((requests(cluster), cluster.connection_count()), (before, 0));
        sleep(seconds(1700)).await;
        assert_eq!(
            requests(cluster) - before,
            2 * 6,
            "a greeting and a refresh every five minutes"
        );
        assert_eq!(sender.write(1..2).await?, [1]);
        Ok(())
    })
}

#[test]
fn a_cut_off_producer_backs_off_and_rests_once_its_records_have_expired() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (stage.cluster(), Sender::new(stage, 1, &[]).await?);
        // It has its metadata but never gets an id, so all of its retry loops are at work.
        cluster.inject(When::request(Api::InitProducerId).always(), Action::Close);
        sender.topic.partition_count().await?;
        cluster.inject(When::any_request().always(), Action::Close);
        cluster.close_connections(1);
        not_written(
            sender.topic.write(Record::new("a")).await,
            ErrorKind::Timeout,
            "closed",
        );
        // About once a second, five attempts to connect each greet in three versions.
        assert!(requests(cluster) < 120 * 17, "{}", requests(cluster));

        sleep(seconds(5)).await;
        let before = requests(cluster);
        sleep(seconds(200)).await;
        assert_eq!(requests(cluster), before);
        Ok(())
    })
}
