//! Transactions and producers.

use ottla::admin::{At, TransactionState};
use ottla::{ErrorKind, Partition};
use ottla_rig::NewRecord;
use ottla_tests::{Result, Setup, Stage, Version, seconds, settles_on};

use crate::support::{admin, assert_fails, partitions};

real!(a_partition_shows_its_open_transaction);
async fn a_partition_shows_its_open_transaction(stage: &Stage) -> Result<()> {
    let (admin, topic) = (admin(stage).await?, stage.topic(1)?);
    stage.write(&topic, 0, 0..3)?;
    let writer = stage.kafka().witness().writer(&topic);
    let transaction = writer.begin(&[NewRecord::new("a"), NewRecord::new("b")])?;
    let open = async || {
        let producers = admin
            .describe_producers(partitions(&topic, 1))
            .await
            .one()?;
        let open = producers
            .iter()
            .filter_map(|it| Some((it.open_transaction?, it.last_sequence)));
        Ok(open.collect::<Vec<_>>())
    };
    assert_eq!(open().await?, [(3, 1)]);
    transaction.commit()?;
    settles_on(Vec::new(), open).await
}

#[test]
#[ignore = "needs real Kafka"]
fn a_transaction_is_listed_and_described() -> Result<()> {
    Setup::new().run_real(async |stage| {
        let (admin, topic, id) = (admin(stage).await?, stage.topic(2)?, stage.name("billing"));
        let writer = stage.kafka().witness().writer(&topic);
        let writer = writer
            .setting("transactional.id", &id)
            .setting("transaction.timeout.ms", 200_000);
        let transaction = writer.begin(&[NewRecord::new("a").partition(1)])?;

        let results = admin.describe_transactions([&id, "nobody"]).await;
        assert_fails(
            &results["nobody"],
            ErrorKind::NotFound,
            "no such transactional id",
        );
        let open = results[&id].clone()?;
        assert_eq!(
            (open.state, open.timeout),
            (TransactionState::Ongoing, seconds(200))
        );
        assert_eq!(open.partitions, [Partition::new(&topic, 1)]);
        assert!(open.started.is_some() && open.coordinator == 1);
        let producers = admin.describe_producers(open.partitions).await.one()?;
        assert_eq!(producers[0].id, open.producer_id);

        transaction.abort()?;
        settles_on(
            Some((open.producer_id, TransactionState::CompleteAbort)),
            async || {
                let mut listed = admin.list_transactions().await.all()?.into_iter();
                Ok(listed
                    .find(|it| it.id == id)
                    .map(|it| (it.producer_id, it.state)))
            },
        )
        .await
    })
}

ottla_tests::scenario!(
    a_call_that_an_old_broker_lacks_names_the_version_it_needs,
    v2_8 = Setup::new().version(Version::V2_8)
);
async fn a_call_that_an_old_broker_lacks_names_the_version_it_needs(stage: &Stage) -> Result<()> {
    let (admin, topic) = (admin(stage).await?, stage.topic(1)?);
    let results = [
        admin.list_transactions().await.all().map(drop),
        admin
            .describe_transactions(["billing"])
            .await
            .one()
            .map(drop),
        admin
            .list_offsets(partitions(&topic, 1), At::MaxTimestamp)
            .await
            .one()
            .map(drop),
    ];
    for result in &results {
        assert_fails(result, ErrorKind::Unsupported, "Kafka 3.0 or newer");
    }
    Ok(())
}
