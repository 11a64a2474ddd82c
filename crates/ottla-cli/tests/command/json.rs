//! `consume -J` and `produce -J`.

use ottla_testkit::{Cluster, SeedRecord};

use crate::process::Ottla;
use crate::{cluster, values};

fn awkward_records() -> Vec<SeedRecord> {
    let every_byte = Vec::from_iter(0..=u8::MAX);
    let headers = SeedRecord::new("v").header("a", "1").null_header("a");
    let records = [
        SeedRecord::new("größe \"7\"\r\n\\ \u{1f9a6}\u{2028}").key("\u{feff}k"),
        SeedRecord::new(&every_byte).key(b"\xed\xa0\x80"),
        SeedRecord::new("").key(""),
        SeedRecord::default(),
        SeedRecord::tombstone("gone"),
        SeedRecord::new(r#"{"base64":"AA=="}"#).key("null"),
        headers.header("a", "").header(b"\xff", b"\xfe"),
        // Its line is six times as long as the largest record.
        SeedRecord::new(vec![0; 1_000_000]),
    ];
    let times = [5, 0, -1, 1_700_000_000_000].into_iter().cycle();
    let timed = records.into_iter().zip(times);
    timed.map(|(record, time)| record.timestamp(time)).collect()
}

async fn produce(cluster: &Cluster, flags: &str, input: impl AsRef<[u8]>) {
    let command = Ottla::on(cluster, &format!("produce -t t -J {flags}"));
    command.feed(input).await.assert_quiet_success();
}

#[tokio::test]
async fn a_pipe_copies_a_topic_faithfully() {
    let (old, new) = (cluster(3), cluster(3));
    old.seed("t", 0, awkward_records());
    old.seed("t", 2, awkward_records().into_iter().rev());
    let (reader, writer) = std::io::pipe().unwrap();
    let consume = Ottla::on(&old, "consume -t t -e -J").stdout(writer);
    let produce = Ottla::on(&new, "produce -t t -J").stdin(reader);
    let (consumed, produced) = tokio::join!(consume.run(), produce.run());
    produced.assert_quiet_success();
    consumed.assert_quiet_success();
    assert_eq!(new.records("t").len(), 16);
    assert!(new.records("t") == old.records("t"));
}

#[tokio::test]
async fn text_is_printed_as_text_and_other_bytes_in_base64() {
    let cluster = cluster(1);
    let record = SeedRecord::new("größe\n").key(b"\xff").null_header("n");
    cluster.seed("t", 0, [record.header("n", "").timestamp(7)]);
    let printed = Ottla::on(&cluster, "consume -t t -e -J").run().await.text();
    let expected = r#"{"topic":"t","partition":0,"offset":0,"tstype":"create","ts":7,"headers":["n",null,"n",""],"key":{"base64":"/w=="},"payload":"größe\n"}"#;
    assert_eq!(printed, format!("{expected}\n"));
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let [a, b] = [r#"{"payload":"a"}"#, r#"{ "value": "b", "key": null }"#];
    for input in [
        format!("{a}\n{b}"),
        format!("\u{feff}{a}\r\n{b}\r\n\r\n"),
        format!("\u{feff}\n  {a}\t\n \n\u{feff}{b}\n\n"),
    ] {
        let cluster = cluster(1);
        produce(&cluster, "", &input).await;
        assert_eq!(values(&cluster), ["a", "b"], "{input:?}");
    }
}

#[tokio::test]
async fn flags_override_the_partition_and_add_headers() {
    let cluster = cluster(2);
    let line = r#"{"partition":7,"key":"k","headers":["a","1"],"payload":"v"}"#;
    let refused = Ottla::on(&cluster, "produce -t t -J").feed(line).await;
    refused.assert_failed_with(&["line 1", "only partitions 0 to 1", "-p -1"]);
    produce(&cluster, "-p -1", line).await;
    let other = 1 - cluster.records("t")[0].partition;
    produce(&cluster, &format!("-p {other} -H b=2"), line).await;
    let records = cluster.records("t");
    let moved = records.iter().find(|it| it.partition == other).unwrap();
    let expected = [("a", "1"), ("b", "2")].map(|(name, value)| (name.into(), Some(value.into())));
    assert_eq!(moved.headers, expected);
}

#[tokio::test]
async fn a_malformed_line_is_named_and_those_before_it_are_written() {
    let cases: [(&[u8], _); 13] = [
        (b"paid", "one JSON object"),
        (br#"[{"payload":"a"}]"#, "one JSON object"),
        (br#"{"payload":"cut"#, "column 15: EOF"),
        (br#"{"payload":"a"}{"payload":"b"}"#, "trailing"),
        (br#"{"key":"k"}"#, "missing field `payload`"),
        (br#"{"kye":"k","payload":"v"}"#, "unknown field `kye`"),
        (br#"{"payload":{"order":7}}"#, "expected a string, null or"),
        (
            br#"{"payload":{"base64":"AA==","n":1}}"#,
            "expected a string",
        ),
        (br#"{"payload":{"base64":"?"}}"#, "base64"),
        (br#"{"payload":"v","headers":["a"]}"#, "names and values"),
        (br#"{"payload":"v","partition":-2}"#, "negative"),
        (br#"{"payload":"v","ts":-2}"#, "negative"),
        (b"\xff\xfe{\0", "UTF-8"),
    ];
    for (line, cause) in cases {
        let cluster = cluster(1);
        let good = &b"\n{\"payload\":\"a\"}\n"[..];
        let command = Ottla::on(&cluster, "produce -t t -J");
        let ended = command.feed([good, line, good].concat()).await;
        ended.assert_failed_with(&["ottla: line 3: ", cause]);
        assert_eq!(values(&cluster), ["a"]);
    }
}
