//! Files as Java reads them and as people save them, and the other sources.

use std::time::Duration;

use ottla::{Compression, Config};

use crate::{assert_refused, assert_same, file, ignored};

const PLAIN: &str = "bootstrap.servers=a:1,b:2\nclient.id=café\ncompression.type=lz4\n";

fn plain() -> Config {
    Config::from("a:1,b:2")
        .client_id("café")
        .compression(Compression::Lz4)
}

#[test]
fn every_form_of_a_file_gives_the_same_settings() {
    for text in [
        PLAIN.to_owned(),
        PLAIN.trim_end().to_owned(),
        PLAIN.replace('=', " = "),
        PLAIN.replace('=', ": "),
        PLAIN.replace('=', " "),
        PLAIN.replace('=', "\t"),
        PLAIN.replace('=', "\t=\t"),
        PLAIN.replace('\n', "\r\n"),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace('\n', " \t\n\n\t "),
        PLAIN.replace('\n', "\n\t# C:\\users \\\n! acks=0\n"),
        PLAIN.replace(',', ",\\\r\n\t  "),
        PLAIN.replace(':', "\\:"),
        PLAIN.replace('é', "\\u00e9"),
        PLAIN.replace("caf", "\\c\\af"),
        PLAIN.replace("lz4", "LZ4"),
        PLAIN.replace("lz4\n", "lz4\\"),
        format!("\u{feff}{PLAIN}"),
        format!("compression.type=gzip\n{PLAIN}"),
    ] {
        println!("{text:?}");
        assert_same(file(&text), plain());
        assert_eq!(file(&text).unwrap().ignored(), []);
    }
}

#[test]
fn other_encodings_are_read_or_named() {
    let marked = format!("\u{feff}{PLAIN}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_same(file(&utf16), plain());
    assert_refused(file(&utf16[2..]), &["line 1", "UTF-8"]);
    assert_same(file([b"# M\xfcller\n", PLAIN.as_bytes()].concat()), plain());
    assert_refused(file(b"acks=1\nclient.id=caf\xe9\n"), &["line 2", "UTF-8"]);
}

#[test]
fn an_error_names_the_line() {
    let above = "# one\n\nbootstrap.servers=a:1,\\\n  b:2\n\n\n";
    for end in ["\n", "\r\n"] {
        let read = |last: &str| file(format!("{above}{last}").replace('\n', end));
        assert_refused(
            read("linger.ms=soon"),
            &["line 7", "linger.ms=\"soon\"", "milliseconds"],
        );
        assert_refused(read("client.id=C:\\users"), &["line 7", "backslash"]);
        assert_refused(read("acks=all # safe"), &["line 7", "comment"]);
    }
}

#[test]
fn what_is_no_properties_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(
        Config::from_file(folder.path().join("gone")),
        &["gone", "cannot read"],
    );
    assert_refused(Config::from_file(folder.path()), &["cannot read"]);
    assert_refused(file(vec![b'#'; 5 << 20]), &["4 MiB"]);
    assert_refused(file("a=b\n".repeat(10_001)), &["10000 properties"]);
}

#[test]
fn a_later_source_overrides_an_earlier_one() {
    let read = || file("queue.buffering.max.ms=1").unwrap();
    let nine = || Config::new().linger(Duration::from_millis(9));
    assert_same(read().set("linger.ms", "9"), nine());
    assert_same(read().load_pairs([("linger.ms", "9")]), nine());
    assert_same(Ok(read().linger(Duration::from_millis(9))), nine());
    assert_same(nine().set("linger.ms", "1"), read());
}

/// The environment cannot be changed safely, so the test runs itself again in another.
#[test]
fn the_environment_is_read_under_a_prefix() {
    if std::env::var_os("BILLING_KAFKA_CLIENT_ID").is_none() {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .arg("the_environment_is_read_under_a_prefix")
            .env("BILLING_KAFKA_BOOTSTRAP_SERVERS", "a:1,b:2")
            .env("BILLING_KAFKA_CLIENT_ID", "café\n")
            .env("BILLING_KAFKA_COMPRESSION_CODEC", "lz4")
            .env("BILLING_KAFKA_HEAP_OPTS", "-Xmx1G")
            .env("BILLING_KAFKAESQUE_ACKS", "0")
            .env("MISSPELT_LINGER_MSS", "5")
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("1 passed"), "{printed}");
        return;
    }
    assert_same(Config::from_env("BILLING_KAFKA_"), plain());
    assert_eq!(
        ignored(&Config::from_env("BILLING_KAFKA").unwrap()),
        ["heap.opts"]
    );
    assert_refused(
        Config::from_env("MISSPELT"),
        &["MISSPELT_LINGER_MSS", "linger.ms?"],
    );
    assert_refused(Config::from_env(""), &["prefix"]);
}
