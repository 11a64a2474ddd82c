//! Kafka's command-line tools, and kcat.

use ottla_rig::{GroupProtocol, NewTopic, Result, Tool, wait_for};

use crate::{PATIENCE, shared_kafka};

#[test]
#[ignore = "needs a JDK, Maven and kcat"]
fn java_and_kcat_read_each_other() -> Result<()> {
    let bootstrap = shared_kafka().bootstrap();
    let java = |class| Tool::java(class, &bootstrap).args(["--topic", "lines"]);
    let kcat = || Tool::kcat(&bootstrap).args(["-t", "lines"]);

    java("TopicCommand").arg("--create").run()?;
    java("ConsoleProducer").input("java\n").run()?;
    kcat().arg("-P").input("kcat\n").run()?;

    assert_eq!(kcat().args(["-C", "-e"]).run()?, b"java\nkcat\n");
    let consumer = java("consumer.ConsoleConsumer").args(["--from-beginning", "--max-messages=2"]);
    assert_eq!(consumer.run()?, b"java\nkcat\n");
    Ok(())
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn a_background_consumer_joins_and_leaves_its_group() -> Result<()> {
    let kafka = shared_kafka();
    let witness = kafka.witness();
    witness.create_topic(&NewTopic::new("watched").partitions(2))?;
    let mut consumer = Tool::java("VerifiableConsumer", &kafka.bootstrap())
        .args([
            "--topic=watched",
            "--group-id=watchers",
            "--group-protocol=consumer",
        ])
        .spawn()?;
    consumer.wait_for_output("partitions_assigned")?;

    let group = wait_for("both partitions to be assigned", PATIENCE, || {
        let group = witness.group("watchers")?;
        Ok(group.filter(|group| group.members.iter().any(|each| each.assignment.len() == 2)))
    })?;
    assert_eq!(
        (group.protocol, &*group.assignor),
        (GroupProtocol::Consumer, "uniform")
    );

    consumer.terminate()?;
    assert_eq!(
        witness.group("watchers")?.map(|group| group.members),
        Some(vec![])
    );
    Ok(())
}
