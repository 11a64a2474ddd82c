//! Fetching from the replica in the client's rack (KIP-392).

use ottla::{Consumer, OffsetReset};
use ottla_rig::{Afterwards, ApiKey, Fault, NewTopic, Rule};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage};
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::support::*;

fn setup() -> Setup {
    Setup::new().brokers(2).follower_fetching()
}

/// A topic that broker 1 leads, and a consumer that has read its first record from broker 2.
async fn near_the_follower(stage: &Stage) -> Result<(String, Consumer)> {
    let (topic, _) = numbered(stage, 0..1)?;
    stage.cluster().move_leader(&topic, 0, 1);
    let consumer = reading(stage, &topic).await?.rack("rack2");
    let mut consumer = consumer.offset_reset(OffsetReset::Earliest).build()?;
    expect_offsets(&mut consumer, [0]).await?;
    assert_eq!(stage.cluster().request_count_at(1, Api::Fetch), 1);
    Ok((topic, consumer))
}

#[test]
fn the_leader_is_asked_again_when_the_preference_expires() -> Result<()> {
    setup().run_embedded(async |stage| {
        let (cluster, (_, _consumer)) = (stage.cluster(), near_the_follower(stage).await?);
        sleep(seconds(290)).await;
        assert_eq!(cluster.request_count_at(1, Api::Fetch), 1);
        sleep(seconds(20)).await;
        assert_eq!(cluster.request_count_at(1, Api::Fetch), 2);
        assert_eq!(cluster.request_count_at(2, Api::ListOffsets), 0);
        Ok(())
    })
}

#[test]
fn the_leader_serves_the_same_position_while_a_follower_fails() -> Result<()> {
    for action in [Action::Error(ErrorCode::OFFSET_OUT_OF_RANGE), Action::Close] {
        setup().run_embedded(async |stage| {
            let (topic, mut consumer) = near_the_follower(stage).await?;
            let (cluster, when) = (stage.cluster(), When::request(Api::Fetch).broker(2));
            let failing = cluster.inject(when.always(), action);
            failing.wait_until_fired(1).await;
            for offset in 1..20 {
                stage.write(&topic, 0, [offset])?;
                within(seconds(2), expect_offsets(&mut consumer, [offset])).await??;
                sleep(seconds(1)).await;
            }
            assert!(failing.fired() < 10);

            failing.remove();
            sleep(seconds(10)).await;
            let at_leader = cluster.request_count_at(1, Api::Fetch);
            stage.write(&topic, 0, [20])?;
            expect_offsets(&mut consumer, [20]).await?;
            sleep(seconds(10)).await;
            assert_eq!(cluster.request_count_at(1, Api::Fetch), at_leader);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs real Kafka"]
fn a_real_follower_serves_records_that_the_leader_would_not() -> Result<()> {
    setup().proxied().exclusive().run_real(async |stage| {
        let (kafka, topic) = (stage.kafka(), stage.name("topic"));
        let placed = NewTopic::new(&topic).placement([[1, 2]]);
        block_in_place(|| kafka.witness().create_topic(&placed))?;
        stage.write(&topic, 0, 0..3)?;
        let mut consumer = reading(stage, &topic).await?.rack("rack2").build()?;
        expect_offsets(&mut consumer, 0..3).await?;

        let refusal = || Rule::every(1, ApiKey::FETCH, Fault::DropRequest(Afterwards::Close));
        let at_leader = kafka.broker(1).proxy().inject(refusal());
        stage.write(&topic, 0, 3..6)?;
        expect_offsets(&mut consumer, 3..6).await?;
        assert_eq!(at_leader.fired(), 0);
        drop(at_leader);

        let at_follower = kafka.broker(2).proxy().inject(refusal());
        block_in_place(|| at_follower.wait_until_fired(1, seconds(60)))?;
        stage.write(&topic, 0, 6..9)?;
        expect_offsets(&mut consumer, 6..9).await
    })
}
