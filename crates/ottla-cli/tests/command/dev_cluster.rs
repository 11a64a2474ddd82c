//! `ottla dev-cluster`, and Java's and librdkafka's clients against it.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use ottla_rig::{
    Codec, Isolation, NewRecord, NewTopic, Result, RunningTool, Tool, Witness, wait_for,
};
use rustix::process::Signal;

use crate::numbers;
use crate::process::{Ottla, Running};

const PATIENCE: Duration = Duration::from_secs(120);
const PARTITIONS: i32 = 4;

struct DevCluster {
    running: Running,
    servers: String,
}

impl DevCluster {
    async fn start() -> Self {
        let mut running = Ottla::new("dev-cluster --brokers 3 --port 0").spawn();
        let servers = running.first_line().await;
        Self { running, servers }
    }

    /// Java's client, which has created these topics.
    fn witness(&self, topics: &[&str]) -> Result<Witness> {
        let witness = Witness::new(&self.servers)?;
        for topic in topics {
            witness.create_topic(&NewTopic::new(topic).partitions(PARTITIONS))?;
        }
        Ok(witness)
    }

    fn kcat(&self, flags: &str) -> Tool {
        Tool::kcat(&self.servers).args(flags.split_whitespace())
    }

    fn java(&self, class: &str, flags: &str) -> Tool {
        Tool::java(class, &self.servers).args(flags.split_whitespace())
    }
}

/// Writes rising numbers to every partition of topic `t`.
struct Traffic {
    witness: Witness,
    written: usize,
}

impl Traffic {
    fn write(&mut self) -> Result<()> {
        let wave = numbers(self.written..self.written + 100).zip((0..PARTITIONS).cycle());
        let wave = Vec::from_iter(wave.map(|(it, index)| NewRecord::new(it).partition(index)));
        self.written += self.witness.writer("t").write(&wave)?.len();
        Ok(())
    }

    fn write_until_read_by(&mut self, member: &RunningTool) -> Result<()> {
        wait_for("a member to read", PATIENCE, || {
            self.write()?;
            Ok((!member.stdout().is_empty()).then_some(()))
        })
    }

    fn wait_until_all_are_in(&self, output: impl Fn() -> Vec<u8>) -> Result<()> {
        wait_for("every record to be read", PATIENCE, || {
            let lines = output().into_iter().filter(|byte| *byte == b'\n');
            Ok((lines.count() >= self.written).then_some(()))
        })
    }
}

/// A second member joins while records flow, and later takes over all of the first's partitions.
fn assert_two_members_read_each_record_once(cluster: &DevCluster, member: Tool) -> Result<()> {
    let mut traffic = Traffic {
        witness: cluster.witness(&["t"])?,
        written: 0,
    };
    let first = member.clone().spawn()?;
    traffic.write_until_read_by(&first)?;
    let second = member.spawn()?;
    traffic.write_until_read_by(&second)?;
    traffic.wait_until_all_are_in(|| [first.stdout(), second.stdout()].concat())?;

    let first = first.terminate()?;
    traffic.write()?;
    traffic.wait_until_all_are_in(|| [first.clone(), second.stdout()].concat())?;
    let output = String::from_utf8([first, second.terminate()?].concat())?;
    let mut read: Vec<usize> = output.lines().map(str::parse).collect::<Result<_, _>>()?;
    read.sort();
    assert!(read.into_iter().eq(0..traffic.written));
    Ok(())
}

fn sorted_values(witness: &Witness, topic: &str, isolation: Isolation) -> Result<String> {
    let records = witness.read(topic, isolation)?.into_iter();
    let mut letters = Vec::from_iter(records.filter_map(|it| it.value).flatten());
    letters.sort();
    Ok(String::from_utf8(letters)?)
}

#[tokio::test]
async fn it_serves_on_loopback_until_a_signal() {
    let DevCluster { running, servers } = DevCluster::start().await;
    let addresses: Vec<_> = servers.split(',').collect();
    assert_eq!(addresses.len(), 3);
    assert!(addresses.iter().all(|it| it.starts_with("127.0.0.1:")));
    let produce = Ottla::new("produce -t new -b").arg(addresses[0]);
    produce.feed("paid\n").await.assert_quiet_success();
    let consume = Ottla::new("consume -t new -G g -e -b").arg(addresses[2]);
    assert_eq!(consume.run().await.text(), "paid\n");

    let _still_connected = TcpStream::connect(addresses[1]).unwrap();
    running.signal(Signal::INT);
    let ended = running.wait().await;
    assert!(ended.stderr().contains("for tests, and keeps nothing"));
    assert_eq!(ended.0.status.code(), Some(0));
}

#[tokio::test]
async fn a_port_that_cannot_be_had_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let ended = Ottla::new(&format!("dev-cluster --port {port}"))
        .run()
        .await;
    ended.assert_failed_with(&["--port", &format!("port {port}: Address already in use")]);
}

#[tokio::test]
#[ignore = "needs a JDK, Maven and kcat"]
async fn java_and_kcat_read_what_either_writes_in_every_codec() -> Result<()> {
    let cluster = DevCluster::start().await;
    let witness = cluster.witness(&[])?;
    let value = "compressible".repeat(50);
    for codec in Codec::ALL {
        let (topic, record) = (codec.name(), NewRecord::new(&*value).key("java"));
        let writer = witness.writer(topic).codec(codec);
        writer.write(&[record.header("by", "java")])?;
        let flags = format!("-P -t {topic} -z {topic} -K: -H by=kcat -X enable.idempotence=true");
        cluster.kcat(&flags).input(format!("kcat:{value}")).run()?;

        let printed = cluster.kcat(&format!("-C -e -t {topic} -f %o,%k,%h,%s;"));
        let expected = format!("0,java,by=java,{value};1,kcat,by=kcat,{value};");
        assert_eq!(String::from_utf8(printed.run()?)?, expected);
        let read = witness.read(topic, Isolation::ReadCommitted)?;
        let read = Vec::from_iter(read.into_iter().map(|it| (it.key, it.value)));
        let expected = ["java", "kcat"].map(|key| (Some(key.into()), Some(value.clone().into())));
        assert_eq!(read, expected);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a JDK, Maven and kcat"]
async fn two_kcat_members_read_each_record_once() -> Result<()> {
    let cluster = DevCluster::start().await;
    let member =
        cluster.kcat("-u -X auto.offset.reset=earliest -X heartbeat.interval.ms=300 -G g t");
    assert_two_members_read_each_record_once(&cluster, member)
}

#[tokio::test]
#[ignore = "needs a JDK and Maven"]
async fn two_java_members_read_each_record_once_in_either_protocol() -> Result<()> {
    for property in ["heartbeat.interval.ms=300", "group.protocol=consumer"] {
        let cluster = DevCluster::start().await;
        let flags = "--topic t --group g --from-beginning --command-property";
        let member = cluster
            .java("consumer.ConsoleConsumer", flags)
            .arg(property);
        assert_two_members_read_each_record_once(&cluster, member)?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a JDK, Maven and kcat"]
async fn transactions_of_java_and_kcat_hide_what_is_open_or_aborted() -> Result<()> {
    let cluster = DevCluster::start().await;
    let witness = cluster.witness(&["t", "copy"])?;
    let begin = |value| {
        witness
            .writer("t")
            .begin(&[NewRecord::new(value).partition(0)])
    };
    begin("a")?.commit()?;
    begin("x")?.abort()?;
    let transactional = cluster.kcat("-P -t t -p 0 -X transactional.id=kcat");
    transactional.input("b").run()?;
    let open = begin("c")?;
    assert_eq!(
        sorted_values(&witness, "t", Isolation::ReadCommitted)?,
        "ab"
    );
    assert_eq!(
        sorted_values(&witness, "t", Isolation::ReadUncommitted)?,
        "abcx"
    );
    assert_eq!(cluster.kcat("-C -t t -e -f %s").run()?, b"ab");
    open.commit()?;

    // It commits its offsets inside its transactions.
    let copier = Tool::class(
        "org.apache.kafka.tools.TransactionalMessageCopier",
        <_>::default(),
    );
    let flags = "--input-topic t --input-partition 0 --output-topic copy --consumer-group g \
                 --transactional-id copier --transaction-size 1 --max-messages 3 --broker-list";
    copier
        .args(flags.split_whitespace())
        .arg(&cluster.servers)
        .run()?;
    assert_eq!(
        sorted_values(&witness, "copy", Isolation::ReadCommitted)?,
        "abc"
    );
    assert_eq!(witness.committed_offsets("g")?[0].offset, 7);
    Ok(())
}
