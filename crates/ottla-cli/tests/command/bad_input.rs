//! Each mistake gets one line that names its cause.

use std::fs::File;

use ottla_testkit::Cluster;
use tokio::net::TcpSocket;

use crate::process::Ottla;
use crate::{cluster, file_with, values};

/// Each lacks only its topic.
const COMMANDS: [&str; 5] = [
    "produce",
    "consume",
    "consume -G g",
    "perf produce --num-records 1 --record-size 1",
    "perf consume --num-records 1",
];

#[tokio::test]
async fn an_unreachable_broker_is_named() {
    // Bound but not listening, so that it refuses and nobody else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    for command in COMMANDS {
        let ended = Ottla::new(&format!("{command} -t t -b {address}"))
            .run()
            .await;
        ended.assert_failed_with(&[&address, "refused"]);
    }
}

#[tokio::test]
async fn bad_settings_and_topic_names_are_named() {
    let cluster = cluster(1);
    let file = file_with("acks=all\nlinger.ms=soon\n");
    let bad_file = format!("-t t -F {}", file.path().display());
    let missing_file = format!("{bad_file}.absent");
    for command in COMMANDS {
        for (flags, causes) in [
            ("-t t -X lingr.ms=1", ["lingr.ms", "linger.ms?"]),
            ("-t t -X acks=most", ["acks", "most"]),
            ("-t t -X acks", ["-X", "NAME=VALUE"]),
            ("-t no/slash", ["no/slash", "topic"]),
            (&bad_file, ["line 2", "linger.ms"]),
            (&missing_file, [".absent", "No such file"]),
        ] {
            let ended = Ottla::on(&cluster, &format!("{command} {flags}"))
                .run()
                .await;
            ended.assert_failed_with(&causes);
        }
        let ended = Ottla::new(&format!("{command} -t t")).run().await;
        ended.assert_failed_with(&["bootstrap.servers"]);
    }
}

#[tokio::test]
async fn a_missing_or_forbidden_topic_is_named() {
    let builder = Cluster::builder().broker_config("auto.create.topics.enable", false);
    let cluster = builder.loopback().unwrap();
    cluster.create_topic("private", 1);
    cluster.deny_topic("private");
    for command in COMMANDS {
        for topic in ["absent", "private"] {
            let flags = format!("-t {topic} -X topic.metadata.propagation.max.ms=0");
            let ended = Ottla::on(&cluster, &format!("{command} {flags}"))
                .run()
                .await;
            ended.assert_failed_with(&[topic]);
        }
    }
}

#[tokio::test]
async fn a_missing_partition_or_offset_is_named() {
    let cluster = cluster(2);
    for (command, cause) in [
        ("produce -t t -p 2", "no partition 2"),
        (
            "consume -t t -p 2 -e -X topic.metadata.propagation.max.ms=0",
            "t-2 does not exist",
        ),
        ("consume -t t -p 0 -o 77", "77"),
    ] {
        Ottla::on(&cluster, command)
            .run()
            .await
            .assert_failed_with(&[cause]);
    }
}

#[tokio::test]
async fn an_oversized_line_is_named_and_those_before_it_are_written() {
    // The first fits the limit only without its framing.
    for len in [1990, 2001] {
        let cluster = cluster(1);
        let input = format!("a\n\n{}\nb\n", "x".repeat(len));
        let command = Ottla::on(&cluster, "produce -t t -X max.request.size=2000");
        command
            .feed(input)
            .await
            .assert_failed_with(&["line 3", "max.request.size"]);
        assert_eq!(values(&cluster), ["a"]);
    }
}

#[tokio::test]
async fn a_line_without_end_is_refused() {
    let cluster = cluster(1);
    let command = Ottla::on(&cluster, "produce -t t").stdin(File::open("/dev/zero").unwrap());
    command
        .run()
        .await
        .assert_failed_with(&["line 1", "1048576", "max.request.size"]);
}

#[tokio::test]
async fn the_topics_limit_is_named_and_a_raised_one_is_honoured() {
    let cluster = cluster(1);
    let line = "x".repeat(3 << 20);
    let command = || Ottla::on(&cluster, "produce -t t -X max.request.size=4000000");
    command()
        .feed(&line)
        .await
        .assert_failed_with(&["max.message.bytes"]);
    cluster.set_topic_config("t", "max.message.bytes", "4000000");
    command().feed(&line).await.assert_quiet_success();
    assert!(values(&cluster) == [line]);
}

#[tokio::test]
async fn refused_idempotence_names_the_way_out() {
    let cluster = cluster(1);
    cluster.deny_idempotence();
    let ended = Ottla::on(&cluster, "produce -t t").feed("a\n").await;
    ended.assert_failed_with(&["enable.idempotence=false"]);
    let command = Ottla::on(&cluster, "produce -t t -X enable.idempotence=false");
    command.feed("b\n").await.assert_quiet_success();
    assert_eq!(values(&cluster), ["b"]);
}

#[tokio::test]
async fn a_mistake_in_the_flags_exits_with_2() {
    for (command, cause) in [
        ("produce", "--topic"),
        ("produce -t t -z brotli", "brotli"),
        ("produce -t t -H =v", "needs a name"),
        ("produce -t t -p -2", "-2"),
        (r"produce -t t -K \xz", "one byte"),
        ("produce -t t --key-separator=", "empty"),
        ("produce -t t -J -K :", "cannot be used with"),
        ("consume -t t -J -f %s", "cannot be used with"),
        ("dev-cluster --port 0 --brokers 0", "--brokers"),
        ("consume -t t -o soon", "s@MS"),
        ("consume -t t -o s@-1", "s@MS"),
        ("consume -t t -c many", "many"),
        ("consume -t t -f %z", "%z is none"),
        ("consume -t t -f 100%", "lone %"),
        ("perf produce -t t --num-records 1", "--record-size"),
        (
            "perf produce -t t --num-records 1 --record-size 1 --throughput 0",
            "no limit",
        ),
        ("verifiable-producer -t t --acks 2", "--acks"),
    ] {
        let ended = Ottla::new(command).run().await;
        assert_eq!(ended.0.status.code(), Some(2), "{command}");
        assert!(ended.stderr().contains(cause), "{}", ended.stderr());
    }
}
