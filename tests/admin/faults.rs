//! Routing while leaders, coordinators and the controller move, and brokers fail.

use ottla::admin::{At, ConfigResource, NewTopic};
use ottla::{ErrorKind, Offset, Partition};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, Version, seconds};
use tokio::time::{Instant, sleep};

use crate::support::{admin, assert_fails, partitions};

fn three_brokers(scenario: impl AsyncFnOnce(&Stage) -> Result<()>) -> Result<()> {
    Setup::new().brokers(3).run_embedded(scenario)
}

/// A group on each broker, `g1` to `g3`, that is one record behind in a topic that broker 1 leads.
fn three_groups(stage: &Stage) -> Result<[String; 3]> {
    let (cluster, topic) = (stage.cluster(), stage.topic(1)?);
    cluster.move_leader(&topic, 0, 1);
    stage.write(&topic, 0, ["a"])?;
    Ok([1, 2, 3].map(|broker| {
        let group = format!("g{broker}");
        cluster.set_committed(&group, &topic, 0, 0);
        cluster.move_group_coordinator(&group, broker);
        group
    }))
}

#[test]
fn a_change_follows_the_controller() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, cluster) = (admin(stage).await?, stage.cluster());
        let when = When::request(Api::CreateTopics).broker(1).always();
        let deposed = cluster.inject(when, Action::Error(ErrorCode::NOT_CONTROLLER));
        let creation = tokio::spawn(admin.create_topics([NewTopic::new("t")]));
        sleep(seconds(5)).await;
        cluster.stop_broker(1);
        creation.await?.one()?;
        assert!((2..15).contains(&deposed.fired()), "{}", deposed.fired());
        assert_eq!(cluster.request_count_at(2, Api::CreateTopics), 1);
        assert_eq!(admin.describe_cluster().await?.controller, Some(2));
        Ok(())
    })
}

#[test]
fn a_question_follows_its_leader_and_its_coordinator() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, cluster, topic) = (admin(stage).await?, stage.cluster(), stage.topic(1)?);
        stage.write(&topic, 0, 0..4)?;
        cluster.move_leader(&topic, 0, 1);
        cluster.move_group_coordinator("g", 1);
        let delays = [Api::ListOffsets, Api::OffsetCommit]
            .map(|api| cluster.inject(When::request(api), Action::Delay(seconds(2))));
        let end = tokio::spawn(admin.list_offsets(partitions(&topic, 1), At::Latest));
        let set = tokio::spawn(admin.set_offsets("g", [Offset::new(Partition::new(&topic, 0), 3)]));
        sleep(seconds(1)).await;
        cluster.move_leader(&topic, 0, 2);
        cluster.move_group_coordinator("g", 3);

        assert_eq!(end.await?.one()?.offset, 4);
        set.await?.one()?;
        assert_eq!(cluster.committed("g", &topic, 0), Some(3));
        assert_eq!(cluster.request_count_at(2, Api::ListOffsets), 1);
        assert_eq!(cluster.request_count_at(3, Api::OffsetCommit), 1);
        delays.iter().for_each(|delay| delay.assert_fired());
        Ok(())
    })
}

#[test]
fn a_frozen_broker_fails_only_its_own_items_and_at_the_deadline() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, cluster, topic) = (admin(stage).await?, stage.cluster(), stage.topic(3)?);
        (0..3).for_each(|index| cluster.move_leader(&topic, index, index + 1));
        cluster.freeze_broker(3);
        let when = When::request(Api::ListOffsets).broker(2).times(3);
        let refusals = cluster.inject(when, Action::Error(ErrorCode::NOT_LEADER_OR_FOLLOWER));

        let started = Instant::now();
        let call = admin.list_offsets(partitions(&topic, 3), At::Latest);
        let results: Vec<_> = call.within(seconds(5)).await.into_iter().collect();
        assert_eq!((started.elapsed().as_secs(), refusals.fired()), (5, 3));
        assert!(results[0].1.is_ok() && results[1].1.is_ok(), "{results:?}");
        let error = assert_fails(&results[2].1, ErrorKind::Timeout, "no answer from broker 3");
        assert_eq!((error.broker(), error.outcome()), (Some(3), None));
        Ok(())
    })
}

#[test]
fn a_time_out_names_the_last_cause() -> Result<()> {
    three_brokers(async |stage| {
        let topic = stage.topic(1)?;
        let client = ottla::Client::connect(stage.config().api_timeout(seconds(7))).await?;
        stage.cluster().remove_leader(&topic, 0);
        let started = Instant::now();
        let found = client
            .admin()
            .list_offsets(partitions(&topic, 1), At::Latest)
            .await;
        assert_fails(
            &found.one(),
            ErrorKind::Timeout,
            "7s (default.api.timeout.ms): there is no leader",
        );
        assert_eq!(started.elapsed().as_secs(), 7);
        Ok(())
    })
}

#[test]
fn a_stuck_group_leaves_the_others_time_for_their_lag() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, groups) = (admin(stage).await?, three_groups(stage)?);
        stage.cluster().freeze_broker(3);
        let lags = admin.lag(&groups).within(seconds(10)).await;
        assert_eq!(lags["g2"].clone()?.total()?, 1);
        assert_fails(&lags["g3"], ErrorKind::Timeout, "broker 3");
        Ok(())
    })
}

#[test]
fn a_partition_without_a_leader_makes_the_total_lag_unknown() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, cluster, topic) = (admin(stage).await?, stage.cluster(), stage.topic(2)?);
        (0..2).for_each(|index| cluster.set_committed("g", &topic, index, 0));
        cluster.remove_leader(&topic, 1);
        let lag = admin.lag(["g"]).await.one()?;
        assert_eq!(lag.partitions[0].lag()?, 0);
        assert_fails(&lag.total(), ErrorKind::Timeout, "there is no leader");
        Ok(())
    })
}

#[test]
fn a_listing_names_the_broker_that_it_lacks() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, groups) = (admin(stage).await?, three_groups(stage)?);
        stage.cluster().freeze_broker(3);
        let listing = admin.list_groups().within(seconds(5)).await;
        assert_fails(
            &listing.clone().all(),
            ErrorKind::Timeout,
            "groups of broker 3",
        );
        let (listed, failures) = listing.partial();
        assert!(listed.iter().map(|it| &it.id).eq(&groups[..2]) && failures.len() == 1);
        Ok(())
    })
}

#[test]
fn a_listing_has_each_group_once_although_they_move() -> Result<()> {
    for moves_away in [false, true] {
        three_brokers(async |stage| {
            let (admin, cluster, groups) =
                (admin(stage).await?, stage.cluster(), three_groups(stage)?);
            let when = When::request(Api::ListGroups).broker(3);
            let delay = cluster.inject(when, Action::Delay(seconds(2)));
            let listing = tokio::spawn(admin.list_groups());
            sleep(seconds(1)).await;
            match moves_away {
                true => cluster.stop_broker(3),
                false => cluster.move_group_coordinator("g1", 3),
            }
            assert!(listing.await?.all()?.iter().map(|it| &it.id).eq(&groups));
            delay.assert_fired();
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn an_item_that_a_reply_leaves_out_is_asked_for_again() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, topics) = (admin(stage).await?, [stage.topic(1)?, stage.topic(1)?]);
        let when = When::request(Api::DescribeConfigs)
            .topic(&topics[1])
            .times(2);
        let omission = stage.cluster().inject(when, Action::Omit);
        let configs = admin
            .describe_configs(topics.map(ConfigResource::Topic))
            .await
            .all()?;
        assert!(configs.values().all(|it| it.contains_key("retention.ms")));
        assert_eq!((configs.len(), omission.fired()), (2, 2));
        Ok(())
    })
}

#[test]
fn a_new_topic_is_waited_for_until_brokers_know_it_and_leaders_serve_it() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, cluster) = (admin(stage).await?, stage.cluster());
        (1..=3).for_each(|broker| cluster.hold_metadata(broker));
        let unknown = Action::Error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        let unserved = cluster.inject(
            When::request(Api::ListOffsets).partition("t", 2).always(),
            unknown,
        );
        let creation = tokio::spawn(admin.create_topics([NewTopic::new("t").partitions(3)]));
        sleep(seconds(5)).await;
        (1..=3).for_each(|broker| cluster.release_metadata(broker));
        sleep(seconds(5)).await;
        unserved.assert_fired();
        assert!(!creation.is_finished());
        unserved.remove();
        Ok(creation.await?.one()?)
    })
}

#[test]
fn a_topic_that_stays_unusable_is_reported_as_accepted() -> Result<()> {
    three_brokers(async |stage| {
        let admin = admin(stage).await?;
        (1..=3).for_each(|broker| stage.cluster().hold_metadata(broker));
        let created = admin.create_topics([NewTopic::new("t")]).await.one();
        assert_fails(&created, ErrorKind::Timeout, "the change was accepted");
        assert_eq!(stage.cluster().topics(), ["t"]);
        Ok(())
    })
}

#[test]
fn a_denied_item_fails_at_once_and_alone() -> Result<()> {
    three_brokers(async |stage| {
        let (admin, groups) = (admin(stage).await?, three_groups(stage)?);
        stage.cluster().deny_group("g2");
        let endless = "g".repeat(40_000);
        let started = Instant::now();
        let results = admin.describe_groups(groups.iter().chain([&endless])).await;
        assert_fails(&results["g2"], ErrorKind::Authorization, "the group's ACLs");
        assert_fails(
            &results[&endless],
            ErrorKind::Config,
            "longer than 32767 bytes",
        );
        assert!(results["g1"].is_ok() && results["g3"].is_ok() && started.elapsed() < seconds(1));
        Ok(())
    })
}

#[test]
fn many_items_take_few_requests() -> Result<()> {
    for (version, searches) in [(Version::V4_4, 2), (Version::V2_8, 400)] {
        Setup::new()
            .version(version)
            .brokers(3)
            .run_embedded(async |stage| {
                let (admin, cluster) = (admin(stage).await?, stage.cluster());
                let names: Vec<_> = (0..200).map(|number| format!("n{number}")).collect();
                admin
                    .create_topics(names.iter().map(|it| NewTopic::new(it).partitions(5)))
                    .await
                    .all()?;
                assert_eq!(cluster.request_count(Api::CreateTopics), 1);
                names
                    .iter()
                    .for_each(|it| cluster.set_committed(it, it, 0, 0));

                let listed = cluster.request_count(Api::ListOffsets);
                assert_eq!(admin.lag(&names).await.all()?.len(), 200);
                assert_eq!(cluster.request_count(Api::FindCoordinator), searches);
                assert_eq!(cluster.request_count(Api::DescribeGroups), 3);
                assert_eq!(cluster.request_count(Api::ListOffsets) - listed, 6);
                Ok(())
            })?;
    }
    Ok(())
}

#[test]
fn a_topic_is_ensured_although_a_deleted_one_still_holds_its_name() -> Result<()> {
    three_brokers(async |stage| {
        let when = When::request(Api::CreateTopics).times(3);
        let taken = stage
            .cluster()
            .inject(when, Action::Error(ErrorCode::TOPIC_ALREADY_EXISTS));
        admin(stage)
            .await?
            .ensure_topics([NewTopic::new("t")])
            .await
            .one()?;
        assert_eq!(
            (taken.fired(), stage.cluster().topics()),
            (3, vec!["t".into()])
        );
        Ok(())
    })
}

#[test]
fn a_slow_change_holds_up_no_question() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (admin, topic) = (admin(stage).await?, stage.topic(1)?);
        let delay = stage
            .cluster()
            .inject(When::request(Api::CreateTopics), Action::Delay(seconds(20)));
        let creation = tokio::spawn(admin.create_topics([NewTopic::new("t")]));
        sleep(seconds(1)).await;
        delay.assert_fired();
        admin
            .list_offsets(partitions(&topic, 1), At::Latest)
            .within(seconds(1))
            .await
            .one()?;
        Ok(creation.await?.one()?)
    })
}

#[test]
fn nothing_is_changed_in_another_cluster_at_the_same_addresses() -> Result<()> {
    Setup::new()
        .version(Version::V3_9)
        .run_embedded(async |stage| {
            let (cluster, topic) = (stage.cluster(), stage.topic(1)?);
            let (first, second) = (admin(stage).await?, admin(stage).await?);
            cluster.set_committed("g", &topic, 0, 0);
            cluster.set_cluster_id("other");
            let deletions = [
                first.delete_groups(["g"]).await,
                second.delete_topics([&topic]).await,
            ];
            for deletion in deletions {
                assert_fails(
                    &deletion.one(),
                    ErrorKind::Config,
                    "now lead to cluster other",
                );
            }
            assert_eq!(cluster.committed("g", &topic, 0), Some(0));
            Ok(())
        })
}
