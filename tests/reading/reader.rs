//! The bounded reader ends where the log ended when it started.

use futures_util::StreamExt;
use ottla::{ErrorKind, Isolation, OwnedRecord, Partition, Record, Start};
use ottla_records::Codec;
use ottla_testkit::SeedRecord;
use ottla_tests::{Result, Setup, Stage, scenario};
use tokio::time::{sleep, timeout};

use crate::support::*;
use crate::transactions::{transact, transactional};

async fn all_texts(stage: &Stage, topic: &str) -> Result<Vec<String>> {
    let mut reader = reading(stage, topic).await?.build_reader()?;
    Ok(read_to_end(&mut reader).await?.iter().map(text).collect())
}

scenario!(a_reader_ends_on_an_empty_topic_and_on_an_emptied_one);
async fn a_reader_ends_on_an_empty_topic_and_on_an_emptied_one(stage: &Stage) -> Result<()> {
    let topic = stage.topic(3)?;
    assert!(all_texts(stage, &topic).await?.is_empty());
    stage.write(&topic, 1, 0..5)?;
    stage.delete_records(&topic, 1, 5)?;
    let reader = reading(stage, &topic).await?.build_reader()?;
    assert_eq!(reader.count().await, 0);
    Ok(())
}

scenario!(a_reader_leaves_out_what_is_written_after_its_start, on every version);
async fn a_reader_leaves_out_what_is_written_after_its_start(stage: &Stage) -> Result<()> {
    let (topic, partition) = numbered(stage, 0..3)?;
    let reader = stage.client().await?.consumer();
    let mut reader = reader
        .assign(partition.clone(), Start::Latest)
        .build_reader()?;
    assert!(reader.poll().await?.is_none());
    stage.write(&topic, 0, 3..6)?;
    reader.seek(&partition, Start::Earliest)?;
    assert_eq!(read_to_end(&mut reader).await?.len(), 3);
    assert!(reader.next_event().await?.is_none());
    Ok(reader.close().await?)
}

scenario!(a_reader_ends_behind_markers);
async fn a_reader_ends_behind_markers(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    let mut producer = transactional(stage).await?;
    transact(&mut producer, &topic, "kept", true).await?;
    transact(&mut producer, &topic, "void", false).await?;
    assert_eq!(all_texts(stage, &topic).await?, ["kept"]);
    Ok(())
}

scenario!(a_reader_waits_for_records_behind_an_open_transaction);
async fn a_reader_waits_for_records_behind_an_open_transaction(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    let mut producer = transactional(stage).await?;
    let handle = producer.topic(&topic);
    let open = producer.begin().await?;
    open.send(&handle, Record::new("void")).await?.await?;
    stage.write(&topic, 0, ["acknowledged"])?;

    let uncommitted = reading(stage, &topic)
        .await?
        .isolation(Isolation::ReadUncommitted);
    assert_eq!(
        read_to_end(&mut uncommitted.build_reader()?).await?.len(),
        2
    );
    let mut reader = reading(stage, &topic).await?.build_reader()?;
    assert!(timeout(seconds(1), reader.poll()).await.is_err());
    open.abort().await?;
    let texts: Vec<_> = read_to_end(&mut reader).await?.iter().map(text).collect();
    assert_eq!(texts, ["acknowledged"]);
    Ok(())
}

/// `compact` takes the log a step towards being compacted.
async fn gaps_are_crossed(stage: &Stage, compact: impl Fn(&str)) -> Result<()> {
    let topic = stage.name("topic");
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    stage.create_topic(&topic, 1, &settings)?;
    let producer = stage.client().await?.producer().build()?;
    // What stays: the middle of a batch, none of the next, all but a tail, and then everything.
    for keys in ["abc", "cd", "efg", "acdg", "z"] {
        let keyed = |key| Record::new("x").key(std::slice::from_ref(key));
        let batch: Vec<_> = keys.as_bytes().iter().map(keyed).collect();
        producer.topic(&topic).send_all(&batch).await?.await?;
        sleep(millis(150)).await;
    }
    let kept = [1, 5, 6, 8, 9, 10, 11, 12];
    while stage.read(&topic)?.len() > kept.len() {
        compact(&topic);
        sleep(millis(500)).await;
    }

    for start in [0, 2, 4, 7] {
        for limit in [1, MIB] {
            let reader = stage
                .client()
                .await?
                .consumer()
                .max_partition_fetch_bytes(limit);
            let reader = reader.assign(Partition::new(&topic, 0), Start::Offset(start));
            let taken = read_to_end(&mut reader.build_reader()?).await?;
            let offsets: Vec<_> = taken.iter().map(OwnedRecord::offset).collect();
            assert_eq!(offsets, kept[kept.partition_point(|kept| *kept < start)..]);
        }
    }
    Ok(())
}

#[test]
fn a_reader_crosses_the_gaps_of_compaction() -> Result<()> {
    Setup::new()
        .run_embedded(async |stage| gaps_are_crossed(stage, |it| stage.cluster().compact(it)).await)
}

#[test]
#[ignore = "needs real Kafka"]
fn a_reader_crosses_the_gaps_of_real_compaction() -> Result<()> {
    Setup::new().run_real(async |stage| gaps_are_crossed(stage, |_| {}).await)
}

#[test]
fn a_reader_ends_behind_a_batch_that_compaction_has_emptied() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, _) = numbered(stage, 0..1)?;
        let empty = batch_of(Codec::None, &[], |header, _| header.last_offset_delta = 4)?;
        stage.cluster().append_raw(&topic, 0, &empty, 5);
        assert_eq!(all_texts(stage, &topic).await?, ["0"]);
        Ok(())
    })
}

#[test]
fn a_reader_ends_when_its_unfinished_records_have_been_compacted_away() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, topic) = (stage.cluster(), stage.topic(1)?);
        let keyed = |key| SeedRecord::new("x").key(key);
        cluster.seed(&topic, 0, ["a", "b", "c", "d"].map(keyed));
        let mut reader = reading(stage, &topic)
            .await?
            .max_partition_fetch_bytes(1)
            .build_reader()?;
        let records = reader.poll().await?.unwrap();
        records.iter().step_by(2).for_each(|record| record.done());
        cluster.seed(&topic, 0, ["b", "c", "d"].map(keyed));
        cluster.compact(&topic);
        drop(records);

        assert_eq!(
            reader.poll().await.unwrap_err().kind(),
            ErrorKind::Unfinished
        );
        assert!(read_to_end(&mut reader).await?.is_empty());
        Ok(())
    })
}
