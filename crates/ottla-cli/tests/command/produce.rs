//! `ottla produce`.

use std::fs::File;
use std::io::Write;

use ottla::Compression;
use ottla_testkit::{Action, Api, ErrorCode, When};
use rustix::process::Signal;

use crate::process::{Ottla, soon};
use crate::{cluster, file_with, numbers, values};

#[tokio::test]
async fn each_line_that_is_not_empty_is_a_record_of_any_bytes() {
    let cluster = cluster(1);
    let input = b"one\n\n\xff\0\xfe\r\n \nlast";
    Ottla::on(&cluster, r"produce -t t -D \n")
        .feed(input)
        .await
        .assert_quiet_success();
    let records = cluster.records("t");
    assert!(
        records
            .iter()
            .all(|it| it.key.is_none() && it.headers.is_empty())
    );
    let values: Vec<_> = records.into_iter().filter_map(|it| it.value).collect();
    assert_eq!(values, [&b"one"[..], b"\xff\0\xfe\r", b" ", b"last"]);
}

#[tokio::test]
async fn text_from_windows_gives_the_records_of_a_clean_file() {
    for input in [
        "a:1\n\nb:\nc:\r3\n",
        "\u{feff}a:1\r\n\r\nb:\r\n\u{feff}c:\r3",
    ] {
        let cluster = cluster(1);
        let command = Ottla::on(&cluster, "produce -t t -K : -Z");
        command.feed(input).await.assert_quiet_success();
        let records = cluster.records("t").into_iter();
        let parts: Vec<_> = records.map(|it| (it.key.unwrap(), it.value)).collect();
        let expected = [("a", Some("1")), ("b", None), ("c", Some("\r3"))];
        let expected = expected.map(|(key, value)| (key.into(), value.map(Into::into)));
        assert_eq!(parts, expected, "{input:?}");
    }
}

#[tokio::test]
async fn utf_16_is_refused_before_anything_is_written() {
    let cluster = cluster(1);
    let command = Ottla::on(&cluster, "produce -t t");
    let ended = command.feed(b"\xff\xfea\0\r\0\n\0b\0").await;
    ended.assert_failed_with(&["UTF-16", "as UTF-8"]);
    assert!(cluster.records("t").is_empty());
}

#[tokio::test]
async fn a_long_input_arrives_whole_and_in_order() {
    let cluster = cluster(1);
    let mut lines: Vec<_> = numbers(0..100_000).collect();
    lines.insert(50_000, "x".repeat(900_000));
    Ottla::on(&cluster, "produce -t t")
        .feed(lines.join("\n"))
        .await
        .bytes();
    assert!(values(&cluster) == lines);
}

#[tokio::test]
async fn the_first_separator_ends_the_key() {
    let cluster = cluster(1);
    let input = "a\t|b\t|c\nno\tkey\n\t|v\nk\t|\n";
    Ottla::on(&cluster, r"produce -t t -K \t\x7c")
        .feed(input)
        .await
        .bytes();
    let records = cluster.records("t");
    let keys: Vec<_> = records.iter().map(|it| it.key.as_deref()).collect();
    assert_eq!(keys, [Some(&b"a"[..]), None, Some(b""), Some(b"k")]);
    assert_eq!(values(&cluster), ["b\t|c", "no\tkey", "v", ""]);
    assert!(records[3].value.is_some());
}

#[tokio::test]
async fn a_delimiter_ends_a_line_and_empty_parts_may_be_null() {
    let cluster = cluster(1);
    let command = Ottla::on(&cluster, r"produce -t t -D \r\n -K : -Z");
    command.feed("k:\r\n\r\n:two\nlines\r\n").await.bytes();
    let records = cluster.records("t").into_iter();
    let parts: Vec<_> = records.map(|it| (it.key, it.value)).collect();
    let expected = [(Some("k".into()), None), (None, Some("two\nlines".into()))];
    assert_eq!(parts, expected);
}

#[tokio::test]
async fn headers_keep_their_order_and_may_be_null_or_empty() {
    let cluster = cluster(1);
    let command = Ottla::on(&cluster, "produce -t t -H a=b=c -H null -H empty= -H a=2");
    command.feed("v").await.bytes();
    let expected = [
        ("a", Some("b=c")),
        ("null", None),
        ("empty", Some("")),
        ("a", Some("2")),
    ];
    let expected = expected.map(|(name, value)| (Vec::from(name), value.map(Vec::from)));
    assert_eq!(cluster.records("t")[0].headers, expected);
}

#[tokio::test]
async fn a_partition_overrides_the_key() {
    let cluster = cluster(4);
    let input: String = numbers(0..50).map(|key| key + ":v\n").collect();
    Ottla::on(&cluster, "produce -t t -K: -p 2")
        .feed(&input)
        .await
        .bytes();
    assert_eq!(cluster.offsets("t", 2), 0..50);
    Ottla::on(&cluster, "produce -t t -K: -p -1")
        .feed(&input)
        .await
        .bytes();
    assert!((0..4).all(|partition| !cluster.offsets("t", partition).is_empty()));
}

#[tokio::test]
async fn each_codec_is_used() {
    let cluster = cluster(1);
    for name in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let command = Ottla::on(&cluster, "produce -t t -z").arg(name);
        command.feed("z".repeat(1000)).await.bytes();
    }
    let used: Vec<_> = cluster
        .batches("t", 0)
        .iter()
        .map(|it| it.compression)
        .collect();
    assert_eq!(
        used,
        [
            Compression::None,
            Compression::Gzip,
            Compression::Snappy,
            Compression::Lz4,
            Compression::Zstd
        ]
    );
}

#[tokio::test]
async fn a_slow_pipe_holds_no_line_back() {
    let cluster = cluster(1);
    let mut running = Ottla::on(&cluster, "produce -t t").spawn();
    running.type_in("first\nsec").await;
    soon(cluster.wait_for_records("t", 1)).await;
    running.type_in("ond\n").await;
    soon(cluster.wait_for_records("t", 2)).await;
    assert_eq!(values(&cluster), ["first", "second"]);
}

#[tokio::test]
async fn a_signal_flushes_what_lingers() {
    for signal in [Signal::INT, Signal::TERM] {
        let cluster = cluster(1);
        let command = "produce -t t -X linger.ms=60000 batch.num.messages=2";
        let mut running = Ottla::on(&cluster, command).spawn();
        running.type_in("a\nb\nc\n").await;
        soon(cluster.wait_for_records("t", 2)).await;
        assert_eq!(values(&cluster), ["a", "b"]);
        running.signal(signal);
        running.wait().await.assert_quiet_success();
        assert_eq!(values(&cluster), ["a", "b", "c"]);
    }
}

/// Its writer may have counted those lines as delivered, as `consume -G` does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_signal_leaves_nothing_in_the_pipe() {
    let cluster = cluster(1);
    let mut running = Ottla::on(&cluster, "produce -t t -X buffer.memory=50000").spawn();
    running.type_in("first\n").await;
    soon(cluster.wait_for_records("t", 1)).await;
    cluster.freeze_broker(1);
    soon(running.type_in(&format!("{}\n", "x".repeat(99)).repeat(10_000))).await;
    running.signal(Signal::INT);
    cluster.thaw_broker(1);
    running.wait().await.assert_quiet_success();
    assert_eq!(cluster.offsets("t", 0).end, 10_001);
}

#[tokio::test]
async fn a_signal_ends_it_although_the_pipe_never_runs_dry() {
    let cluster = cluster(1);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let line = format!("{}\n", "x".repeat(9999));
    std::thread::spawn(move || while writer.write_all(line.as_bytes()).is_ok() {});
    let command = Ottla::on(&cluster, "produce -t t -X buffer.memory=100000");
    let running = command.stdin(reader).spawn();
    soon(cluster.wait_for_records("t", 1)).await;
    let ended = running.terminate().await;
    let next = cluster.offsets("t", 0).end + 1;
    ended.assert_failed_with(&[&format!("line {next} and any after it")]);
}

#[tokio::test]
async fn a_signal_within_a_line_is_a_failure_and_sends_no_half() {
    let cluster = cluster(1);
    let mut running = Ottla::on(&cluster, "produce -t t").spawn();
    running.type_in("whole\nhal").await;
    soon(cluster.wait_for_records("t", 1)).await;
    running
        .terminate()
        .await
        .assert_failed_with(&["interrupted", "line 2"]);
    assert_eq!(values(&cluster), ["whole"]);
}

#[tokio::test]
async fn a_signal_before_the_end_of_a_file_says_where_to_go_on() {
    let cluster = cluster(1);
    let file = file_with(&format!("{}\n", "x".repeat(99)).repeat(200_000));
    let command = Ottla::on(&cluster, "produce -t t -X buffer.memory=50000");
    let running = command.stdin(File::open(&file).unwrap()).spawn();
    soon(cluster.wait_for_records("t", 1)).await;
    let ended = running.terminate().await;
    let next = cluster.offsets("t", 0).end + 1;
    ended.assert_failed_with(&[&format!("line {next} and any after it")]);
}

#[tokio::test]
async fn a_second_signal_does_not_wait_for_a_silent_broker() {
    let cluster = cluster(1);
    let silence = cluster.inject(When::request(Api::Produce).always(), Action::Drop);
    let mut running = Ottla::on(&cluster, "produce -t t").spawn();
    running.type_in("a\n").await;
    soon(silence.wait_until_fired(1)).await;
    running.signal(Signal::INT);
    assert_eq!(running.terminate().await.0.status.code(), Some(130));
}

#[tokio::test]
async fn a_failed_record_ends_it_while_the_input_is_open() {
    let cluster = cluster(1);
    let refusal = Action::Error(ErrorCode::INVALID_RECORD);
    let fault = cluster.inject(When::request(Api::Produce).always(), refusal);
    let mut running = Ottla::on(&cluster, "produce -t t").spawn();
    running.type_in("a\n").await;
    let ended = running.wait().await;
    fault.assert_fired();
    ended.assert_failed_with(&["not written: 1", "InvalidRecord"]);
    assert!(
        ended.stderr().contains("WARN"),
        "the library's warning is missing"
    );
}
