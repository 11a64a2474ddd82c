//! Everything that the witness does, on every version.

use ottla_rig::Isolation::{ReadCommitted, ReadUncommitted};
use ottla_rig::{
    Codec, GroupProtocol, Header, Kafka, NewRecord, NewTopic, Result, Tool, Version, Witness,
    wait_for,
};

use crate::{PATIENCE, read_values, records, shared_kafka};

#[test]
#[ignore = "needs a JDK, Maven and kcat"]
fn works_with_kafka_2_4() -> Result<()> {
    check_everything(&Kafka::builder().version(Version::V2_4).start()?)
}

#[test]
#[ignore = "needs a JDK, Maven and kcat"]
fn works_with_kafka_2_8() -> Result<()> {
    check_everything(&Kafka::builder().version(Version::V2_8).start()?)
}

#[test]
#[ignore = "needs a JDK, Maven and kcat"]
fn works_with_kafka_3_9() -> Result<()> {
    check_everything(&Kafka::builder().version(Version::V3_9).start()?)
}

#[test]
#[ignore = "needs a JDK, Maven and kcat"]
fn works_with_kafka_4_4() -> Result<()> {
    check_everything(shared_kafka())
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn carries_200_000_records() -> Result<()> {
    let witness = shared_kafka().witness();
    let values: Vec<_> = (0..200_000).map(|index| format!("{index:0100}")).collect();
    let records: Vec<_> = values.iter().cloned().map(NewRecord::new).collect();
    witness.create_topic(&NewTopic::new("many"))?;
    witness.writer("many").write(&records)?;
    assert!(read_values(&witness, "many", ReadCommitted)? == values);
    Ok(())
}

fn check_everything(kafka: &Kafka) -> Result<()> {
    let witness = kafka.witness();
    check_records(&witness)?;
    check_transactions(&witness)?;
    check_topics(&witness)?;
    check_groups(&witness, &kafka.direct_bootstrap())
}

fn check_records(witness: &Witness) -> Result<()> {
    let mut tombstone = NewRecord::default().key("").partition(1).timestamp(4_000);
    tombstone.headers.push(Header {
        key: "null".to_owned(),
        value: None,
    });
    let binary = NewRecord::new(b"\0\xff\n")
        .header("twice", "a")
        .header("twice", "");
    let sent = [binary.partition(0).timestamp(3_000), tombstone];

    for codec in Codec::ALL {
        let topic = codec.name();
        witness.create_topic(
            &NewTopic::new(topic)
                .partitions(2)
                .config("retention.ms", -1),
        )?;
        let positions = witness.writer(topic).codec(codec).write(&sent)?;
        let read = witness.read(topic, ReadCommitted)?;
        assert_eq!(read.len(), sent.len());
        for ((read, sent), position) in read.into_iter().zip(&sent).zip(positions) {
            assert_eq!(
                (read.partition, read.offset),
                (position.partition, position.offset)
            );
            let echoed = NewRecord {
                partition: Some(read.partition),
                timestamp: Some(read.timestamp),
                key: read.key,
                value: read.value,
                headers: read.headers,
            };
            assert_eq!(&echoed, sent);
        }
    }
    Ok(())
}

fn check_transactions(witness: &Witness) -> Result<()> {
    witness.create_topic(&NewTopic::new("ledger"))?;
    let read = |isolation| read_values(witness, "ledger", isolation);
    let writer = witness.writer("ledger");
    writer.begin(&records(&["aborted"]))?.abort()?;
    writer.begin(&records(&["committed"]))?.commit()?;
    drop(writer.begin(&records(&["open"]))?);
    writer.write(&records(&["behind"]))?;

    assert_eq!(read(ReadCommitted)?, ["committed"]);
    assert_eq!(
        read(ReadUncommitted)?,
        ["aborted", "committed", "open", "behind"]
    );
    Ok(())
}

fn check_topics(witness: &Witness) -> Result<()> {
    let topic = "changing";
    witness.create_topic(&NewTopic::new(topic))?;
    assert_eq!(witness.read(topic, ReadCommitted)?, []);
    let again = witness.create_topic(&NewTopic::new(topic)).unwrap_err();
    assert!(format!("{again:#}").contains("TopicExists"), "{again:#}");

    witness.writer(topic).write(&records(&["old", "new"]))?;
    witness.delete_records(topic, 0, 1)?;
    assert_eq!(read_values(witness, topic, ReadCommitted)?, ["new"]);

    witness.add_partitions(topic, 3)?;
    let partitions = witness.partitions(topic)?;
    let leaders: Vec<_> = partitions.iter().map(|each| each.leader).collect();
    assert_eq!(leaders, [Some(1); 3]);

    witness.set_topic_config(topic, "max.message.bytes", 100)?;
    let too_large = witness
        .writer(topic)
        .write(&[NewRecord::new([0; 200])])
        .unwrap_err();
    assert!(
        format!("{too_large:#}").contains("RecordTooLarge"),
        "{too_large:#}"
    );

    witness.delete_topic(topic)?;
    let missing = witness.read(topic, ReadCommitted).unwrap_err();
    assert!(
        format!("{missing:#}").contains("does not exist"),
        "{missing:#}"
    );
    Ok(())
}

fn check_groups(witness: &Witness, bootstrap: &str) -> Result<()> {
    witness.create_topic(&NewTopic::new("jobs"))?;
    witness.writer("jobs").write(&records(&["first", "last"]))?;
    assert_eq!(witness.group("workers")?, None);

    let mut member = Tool::kcat(bootstrap)
        .args([
            "-u",
            "-X",
            "auto.offset.reset=earliest",
            "-X",
            "client.id=worker",
        ])
        .args(["-G", "workers", "jobs"])
        .spawn()?;
    member.wait_for_output("last\n")?;
    let group = wait_for("the group", PATIENCE, || witness.group("workers"))?;
    assert_eq!(
        (group.coordinator, group.protocol),
        (1, GroupProtocol::Classic)
    );
    assert_eq!((&*group.state, &*group.assignor), ("Stable", "range"));
    assert_eq!(group.members[0].client_id, "worker");
    assert_eq!(group.members[0].assignment[0].topic, "jobs");

    assert_eq!(member.terminate()?, b"first\nlast\n");
    let committed = witness.committed_offsets("workers")?;
    assert_eq!((&*committed[0].topic, committed[0].offset), ("jobs", 2));
    Ok(())
}
