//! Brokers that fail, move, forget or answer nonsense.

use futures_util::future::join_all;
use ottla::{ErrorKind, Partition};
use ottla_records::Codec;
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Version};
use tokio::time::{sleep, timeout};

use crate::support::*;

#[test]
fn a_broken_session_is_replaced_without_a_gap() -> Result<()> {
    for version in [Version::V2_4, Version::V4_4] {
        Setup::new().version(version).run_embedded(async |stage| {
            let (cluster, (topic, _)) = (stage.cluster(), numbered(stage, 0..1)?);
            let mut consumer = reading(stage, &topic).await?.build()?;
            expect_offsets(&mut consumer, [0]).await?;
            cluster.evict_fetch_sessions(1);
            let actions = [
                Action::Error(ErrorCode::INVALID_FETCH_SESSION_EPOCH),
                Action::Error(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR),
                Action::CloseAfterEffect,
                Action::CutReply(30),
                Action::Throttle(seconds(1)),
                Action::Omit,
            ];
            for (offset, action) in (1..).zip(actions) {
                sleep(seconds(2)).await;
                let fault = cluster.inject(When::request(Api::Fetch), action);
                fault.wait_until_fired(1).await;
                stage.write(&topic, 0, [offset])?;
                within(seconds(2), expect_offsets(&mut consumer, [offset])).await??;
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn the_byte_limit_starves_no_partition_with_or_without_a_session() -> Result<()> {
    for slots in ["0", "1000"] {
        let setup = Setup::new().setting("max.incremental.fetch.session.cache.slots", slots);
        setup.run_embedded(async |stage| {
            let topic = stage.topic(4)?;
            for partition in 0..4 {
                fill(stage, (&topic, partition), Codec::None, 20, 8 * KIB)?;
            }
            let consumer = reading(stage, &topic).await?.max_poll_records(1);
            let taken = take(&mut consumer.fetch_max_bytes(1).build()?, 4).await?;
            let mut partitions: Vec<_> = taken.iter().map(|record| record.partition()).collect();
            partitions.sort_unstable();
            assert_eq!(partitions, [0, 1, 2, 3]);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn reading_follows_a_leader_that_moves_dies_or_freezes() -> Result<()> {
    for version in [Version::V2_4, Version::V4_4] {
        Setup::new()
            .version(version)
            .brokers(3)
            .run_embedded(async |stage| {
                let (cluster, (topic, _)) = (stage.cluster(), numbered(stage, 0..1)?);
                cluster.move_leader(&topic, 0, 1);
                let mut consumer = reading(stage, &topic).await?.build()?;
                expect_offsets(&mut consumer, [0]).await?;
                let mut expect_next = async |offset| {
                    stage.write(&topic, 0, [offset])?;
                    within(seconds(4), expect_offsets(&mut consumer, [offset])).await?
                };
                cluster.move_leader(&topic, 0, 2);
                expect_next(1).await?;
                cluster.stop_broker(2);
                expect_next(2).await?;
                let leader = stage.leader(&topic, 0)?;
                cluster.freeze_broker(leader);
                cluster.move_leader(&topic, 0, 4 - leader);
                expect_next(3).await
            })?;
    }
    Ok(())
}

#[test]
fn a_partition_that_its_broker_refuses_holds_up_no_other() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(2)?;
        let when = When::request(Api::Fetch).partition(&topic, 0).always();
        let refusal = stage
            .cluster()
            .inject(when, Action::Error(ErrorCode::CORRUPT_MESSAGE));
        let mut consumer = reading(stage, &topic).await?.build()?;
        let error = expect_error(&mut consumer).await?;
        assert_eq!(
            (error.kind(), error.partition()),
            (ErrorKind::Corrupt, Some(0))
        );
        stage.write(&topic, 1, 0..3)?;
        within(millis(100), expect_offsets(&mut consumer, 0..3)).await??;
        refusal.assert_fired();
        Ok(())
    })
}

#[test]
fn no_answer_to_a_fetch_causes_a_busy_loop() -> Result<()> {
    // No throttle, no error, no session and no topics.
    let nothing_at_once = [&[0; 10][..], &[1, 0]].concat();
    let noise = std::iter::repeat_with({
        let mut rng = fastrand::Rng::with_seed(1);
        move || rng.u8(..)
    });
    let noise: Vec<_> = noise.take(200).collect();
    for action in [
        Action::ReplyBody(nothing_at_once),
        Action::ReplyBody(Vec::new()),
        Action::ReplyBody(noise.clone()),
        Action::ReplyRaw(noise),
        Action::Close,
        Action::Error(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
        Action::Error(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        Action::Error(ErrorCode::UNKNOWN_SERVER_ERROR),
        Action::Error(ErrorCode::OFFSET_OUT_OF_RANGE),
        Action::Error(ErrorCode(31_000)),
    ] {
        for policy in ["none", "earliest"] {
            Setup::new().run_embedded(async |stage| {
                let (cluster, (topic, _)) = (stage.cluster(), numbered(stage, 0..3)?);
                // A loop that never waits would stop the paused clock, so the rule has an end.
                let fault = cluster.inject(When::request(Api::Fetch).times(2000), action.clone());
                let consumer = reading(stage, &topic).await?;
                let mut consumer = consumer.set("auto.offset.reset", policy)?.build()?;
                let errors = async { while consumer.poll().await.is_err() {} };
                assert!(timeout(seconds(10), errors).await.is_err(), "{fault:?}");
                assert!(
                    (1..=210).contains(&fault.fired()),
                    "{} of {fault:?}",
                    fault.fired()
                );
                assert!(cluster.request_count(Api::Metadata) <= 210, "{fault:?}");

                fault.remove();
                within(seconds(6), expect_offsets(&mut consumer, 0..3)).await?
            })?;
        }
    }
    Ok(())
}

#[test]
fn callers_that_retry_by_themselves_share_the_search_for_a_broker() -> Result<()> {
    Setup::new().brokers(3).run_embedded(async |stage| {
        let topic = stage.topic(20)?;
        let consumer = reading(stage, &topic).await?.group("group").build()?;
        let hang_ups = stage
            .cluster()
            .inject(When::any_request().always(), Action::Close);
        let partitions = Vec::from_iter((0..20).map(|index| Partition::new(&topic, index)));
        let questions = partitions
            .iter()
            .map(|partition| consumer.committed(partition));
        assert!(timeout(seconds(10), join_all(questions)).await.is_err());

        // A search offers three versions to three brokers and three seeds, about once a second.
        assert!(hang_ups.fired() < 400, "{} dials", hang_ups.fired());
        Ok(())
    })
}
