//! New epochs, and the new producer id that follows the last of them.

use std::collections::BTreeSet;

use ottla_testkit::{Action, Api, When};
use ottla_tests::{Result, Stage};

use crate::support::*;

const LAST_EPOCH: i16 = i16::MAX - 1;

/// The producer id, epoch and sequence of each batch of records.
fn stamps(stage: &Stage, writer: &Writer) -> Vec<(i64, i16, i32)> {
    let batches = stage.cluster().batches(writer.topic.name(), 0).into_iter();
    batches
        .filter(|batch| !batch.is_marker)
        .map(|batch| (batch.producer_id, batch.producer_epoch, batch.base_sequence))
        .collect()
}

#[test]
fn version_2_starts_each_transaction_at_a_new_epoch_and_goes_past_the_last() -> Result<()> {
    let setup = version_2().first_producer_epoch(LAST_EPOCH - 1);
    setup.run_embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        for value in ["a", "b", "c", "d"] {
            writer.commit(value).await?;
        }
        let stamps = stamps(stage, &writer);
        let (old, new) = (stamps[0].0, stamps[3].0);
        assert_ne!(old, new);
        let expected = [
            (old, LAST_EPOCH - 1, 0),
            (old, LAST_EPOCH, 0),
            (new, 0, 0),
            (new, 1, 0),
        ];
        assert_eq!(stamps, expected);
        assert_eq!(stage.cluster().request_count(Api::InitProducerId), 1);
        writer.expect(stage, &["a", "b", "c", "d"]).await
    })
}

#[test]
fn replies_that_are_lost_at_the_last_epoch_do_not_lose_the_new_producer_id() -> Result<()> {
    for setup in [version_1(), version_2()] {
        let setup = setup.first_producer_epoch(LAST_EPOCH);
        setup.run_embedded(async |stage| {
            let (mut writer, cluster) = (Writer::new(stage).await?, stage.cluster());
            for api in [Api::EndTxn, Api::InitProducerId] {
                cluster.inject(When::request(api), Action::CloseAfterEffect);
            }
            writer.commit("a").await?;
            writer.commit("b").await?;
            let ids: BTreeSet<_> = stamps(stage, &writer).iter().map(|stamp| stamp.0).collect();
            assert_eq!(ids.len(), 2);
            writer.expect(stage, &["a", "b"]).await
        })?;
    }
    Ok(())
}

#[test]
fn version_1_keeps_its_epoch_and_sequence_while_every_request_is_answered() -> Result<()> {
    version_1().brokers(2).run_embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        for broker in [1, 2, 1] {
            let cluster = stage.cluster();
            cluster.move_transaction_coordinator(&writer.id, broker);
            assert_eq!(cluster.transaction_coordinator(&writer.id), Some(broker));
            writer.write("a").await?.abort().await?;
        }
        let stamps = stamps(stage, &writer);
        assert_eq!(stamps, [0, 1, 2].map(|sequence| (stamps[0].0, 0, sequence)));
        Ok(())
    })
}
