//! Changes whose first attempt was not answered.

use ottla::admin::{NewPartitions, NewTopic};
use ottla::{ErrorKind, Outcome};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Version, seconds};
use tokio::time::sleep;

use crate::support::{admin, assert_fails};

/// The ways in which a request takes effect without the client's learning of it.
fn losses() -> [Action; 3] {
    let timed_out = Action::ErrorAfterEffect(ErrorCode::REQUEST_TIMED_OUT);
    [Action::CloseAfterEffect, Action::DropReply, timed_out]
}

#[test]
fn a_creation_that_then_finds_its_work_done_says_that_it_may_be_its_own() -> Result<()> {
    losses().into_iter().try_for_each(|loss| {
        Setup::new().run_embedded(async |stage| {
            let admin = admin(stage).await?;
            let faults = [Api::CreateTopics, Api::CreatePartitions]
                .map(|api| stage.cluster().inject(When::request(api), loss.clone()));
            let created = admin.create_topics([NewTopic::new("t")]).await.one();
            let grown = admin
                .add_partitions([NewPartitions::up_to("t", 2)])
                .await
                .one();
            for (result, kind) in [
                (created, ErrorKind::AlreadyExists),
                (grown, ErrorKind::Broker),
            ] {
                let error =
                    assert_fails(&result, kind, "unless an attempt that went unanswered did");
                assert_eq!(error.outcome(), Some(Outcome::Unknown));
            }
            faults.iter().for_each(|fault| fault.assert_fired());
            Ok(())
        })
    })
}

#[test]
fn ensuring_and_removing_succeed() -> Result<()> {
    for version in [Version::V2_4, Version::V4_4] {
        for loss in losses() {
            Setup::new().version(version).run_embedded(async |stage| {
                let (admin, cluster) = (admin(stage).await?, stage.cluster());
                let faults = [Api::CreateTopics, Api::DeleteGroups, Api::DeleteTopics]
                    .map(|api| cluster.inject(When::request(api), loss.clone()));
                admin.ensure_topics([NewTopic::new("t")]).await.one()?;
                cluster.set_committed("g", "t", 0, 0);
                admin.delete_groups(["g"]).await.one()?;
                assert!(cluster.commits("g").is_empty());
                admin.delete_topics(["t"]).await.one()?;
                assert!(cluster.topics().is_empty());
                faults.iter().for_each(|fault| fault.assert_fired());
                Ok(())
            })?;
        }
    }
    Ok(())
}

#[test]
fn a_repeated_deletion_spares_a_new_topic_of_the_same_name() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (admin, cluster, topic) = (admin(stage).await?, stage.cluster(), stage.topic(1)?);
        cluster.inject(When::request(Api::DeleteTopics), Action::DropReply);
        let deletion = tokio::spawn(admin.delete_topics([&topic]));
        sleep(seconds(1)).await;
        cluster.create_topic(&topic, 2);
        deletion.await?.one()?;
        assert_eq!(cluster.request_count(Api::DeleteTopics), 2);
        assert_eq!(cluster.partition_count(&topic), 2);
        Ok(())
    })
}

#[test]
fn a_change_that_times_out_is_in_doubt_only_if_it_went_unanswered() -> Result<()> {
    let refusal = Action::Error(ErrorCode::NOT_CONTROLLER);
    for (action, outcome) in [(Action::DropReply, Some(Outcome::Unknown)), (refusal, None)] {
        Setup::new().run_embedded(async |stage| {
            let admin = admin(stage).await?;
            let fault = stage
                .cluster()
                .inject(When::request(Api::CreateTopics).always(), action);
            let created = admin
                .create_topics([NewTopic::new("t")])
                .within(seconds(5))
                .await
                .one();
            assert_eq!(
                assert_fails(&created, ErrorKind::Timeout, "topic t").outcome(),
                outcome
            );
            fault.assert_fired();
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn the_doubt_about_a_creation_outlasts_a_lagging_broker() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (admin, cluster) = (admin(stage).await?, stage.cluster());
        cluster.hold_metadata(1);
        cluster.inject(When::request(Api::CreateTopics), Action::CloseAfterEffect);
        let creation = tokio::spawn(admin.create_topics([NewTopic::new("t")]));
        sleep(seconds(5)).await;
        cluster.release_metadata(1);
        let error = assert_fails(&creation.await?.one(), ErrorKind::AlreadyExists, "topic t");
        assert_eq!(error.outcome(), Some(Outcome::Unknown));
        assert!(cluster.request_count(Api::CreateTopics) > 2);
        Ok(())
    })
}
