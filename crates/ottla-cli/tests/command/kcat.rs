//! On real Kafka, the same flags give the same bytes as kcat's.

use std::sync::OnceLock;

use ottla_rig::{Isolation, Kafka, NewRecord, NewTopic, Result, Tool};

use crate::process::Ottla;

fn kafka() -> &'static Kafka {
    static KAFKA: OnceLock<Kafka> = OnceLock::new();
    KAFKA.get_or_init(|| Kafka::builder().start().unwrap())
}

fn kcat(flags: &str) -> Tool {
    Tool::kcat(&kafka().bootstrap()).args(flags.split_whitespace())
}

fn ottla(words: &str) -> Ottla {
    Ottla::new(words).arg("-b").arg(kafka().bootstrap())
}

fn readable(bytes: Vec<u8>) -> String {
    bytes.escape_ascii().to_string()
}

#[tokio::test]
#[ignore = "needs a JDK, Maven and kcat"]
async fn produce_writes_what_kcat_writes() -> Result<()> {
    let input = b"a\tb\tc\n\nno key\n\tv\nk\t\n\t\n\xff\0\t\xfe\r\nx::y\\qz\nlast";
    let cases = [
        r"-D \n",
        r"-D \n -K \t -z gzip",
        r"-D \n -K \x3a: -z lz4",
        r"-D \n -K \q -H a=b=c -H null -H e= -H a=2",
        r"-D \n -K \t -Z",
        r"-D \n\n",
        r"-D \x09 -K :: -Z",
    ];
    for (index, flags) in cases.into_iter().enumerate() {
        let (ours, theirs) = (format!("ottla-{index}"), format!("kcat-{index}"));
        for topic in [&ours, &theirs] {
            kafka()
                .witness()
                .create_topic(&NewTopic::new(topic).partitions(2))?;
        }
        ottla(&format!("produce -t {ours} -p 1 {flags}"))
            .feed(input)
            .await
            .bytes();
        kcat(&format!("-P -t {theirs} -p 1 {flags}"))
            .input(input)
            .run()?;

        let read = |topic| kcat(&format!(r"-C -e -t {topic} -f %p,%o,%K,%k,%S,%s,%h\n")).run();
        let written = readable(read(&ours)?);
        assert!(written.contains("last"), "{written}");
        assert_eq!(written, readable(read(&theirs)?), "{flags}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a JDK, Maven and kcat"]
async fn consume_prints_what_kcat_prints_and_produce_reads_its_json() -> Result<()> {
    let witness = kafka().witness();
    witness.create_topic(
        &NewTopic::new("read")
            .partitions(2)
            .config("retention.ms", -1),
    )?;
    let mut tombstone = NewRecord::new("").key("gone");
    tombstone.value = None;
    let records = [
        NewRecord::new("paid")
            .key("k")
            .header("a", "1")
            .header("a", ""),
        NewRecord::new("").key(""),
        tombstone,
        NewRecord::new(b"\xff\0\n"),
    ];
    let timed = records.into_iter().zip([1000, 1010, 1020, 1030]);
    let timed: Vec<_> = timed
        .map(|(it, time)| it.partition(1).timestamp(time))
        .collect();
    witness.writer("read").write(&timed)?;

    for flags in [
        "-e",
        r"-e -f %t|%p|%o|%T|%k|%K|%s|%S|%R|%h|%%\t\r\x41\65,\0101\q\\\%o\n",
        r"-e -Z -D \r\n\x1e",
        "-e -Z -f %k|%K|%s|%S|%h",
        "-e -c 0 -o beginning",
        "-e -o end",
        "-e -p 0",
        "-e -p 1 -o 2",
        "-e -o -1",
        "-e -o -9",
        "-e -o s@1015",
        "-p 1 -c 2",
    ] {
        let ours = ottla(&format!("consume -t read {flags}"))
            .run()
            .await
            .bytes();
        let theirs = kcat(&format!("-C -t read {flags}")).run()?;
        assert_eq!(readable(ours), readable(theirs), "{flags}");
    }

    // The last record is not text, and kcat prints it as broken JSON.
    let theirs = kcat("-C -t read -J -c 3").run()?;
    let ours = ottla("consume -t read -J -c 3").run().await.text();
    let without_broker = String::from_utf8_lossy(&theirs).replace(r#""broker":1,"#, "");
    assert_eq!(ours, without_broker);

    witness.create_topic(
        &NewTopic::new("copy")
            .partitions(2)
            .config("retention.ms", -1),
    )?;
    let last = ottla("consume -t read -J -p 1 -o 3 -e").run().await.bytes();
    let lines = [theirs, last].concat();
    ottla("produce -t copy -J").feed(lines).await.bytes();
    let read = |topic| witness.read(topic, Isolation::ReadCommitted);
    assert_eq!(read("copy")?, read("read")?);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a JDK, Maven and kcat"]
async fn kcat_and_ottla_go_on_where_the_other_stopped() -> Result<()> {
    kafka().witness().create_topic(&NewTopic::new("relay"))?;
    ottla("produce -t relay")
        .feed("a\nb\nc\nd\ne\n")
        .await
        .bytes();
    assert_eq!(
        ottla("consume -t relay -G relay -c 2").run().await.text(),
        "a\nb\n"
    );
    assert_eq!(kcat("-G relay -c 1 relay").run()?, b"c\n");
    assert_eq!(
        ottla("consume -t relay -G relay -e").run().await.text(),
        "d\ne\n"
    );
    Ok(())
}
