//! What a person at a terminal sees.

use std::fs::File;
use std::io::Read;
use std::thread::JoinHandle;

use ottla_testkit::SeedRecord;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::Value;

use crate::process::Ottla;
use crate::{cluster, file_with};

pub(crate) struct Screen(JoinHandle<Vec<u8>>);

impl Screen {
    /// A new terminal's screen, and what writes to it.
    pub(crate) fn open() -> (Self, File) {
        let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&screen).and(unlockpt(&screen)).unwrap();
        let name = ptsname(&screen, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        let reading = std::thread::spawn(move || {
            let mut drawn = Vec::new();
            // Linux ends a terminal's output with an error.
            File::from(screen).read_to_end(&mut drawn).ok();
            drawn
        });
        (Self(reading), terminal.into())
    }

    /// Waits until nothing can write to it any more.
    pub(crate) fn text(self) -> String {
        let drawn = String::from_utf8(self.0.join().unwrap()).unwrap();
        drawn.replace("\r\n", "\n")
    }
}

#[tokio::test]
async fn no_control_character_of_a_record_reaches_it() {
    let cluster = cluster(1);
    let value = "é\x1b[2J\r\n\x7f\u{9b}";
    let record = SeedRecord::new(value).key(b"\x9b").header("\x07", "\0");
    cluster.seed("t", 0, [record]);
    let shown = async |flags: &str| {
        let (screen, terminal) = Screen::open();
        let command = Ottla::on(&cluster, &format!("consume -t t -e {flags}"));
        command.stdout(terminal).run().await.assert_quiet_success();
        screen.text()
    };

    assert_eq!(shown("").await, "é\\x1b[2J\\r\\n\\x7f\\xc2\\x9b\n");
    // What the format itself holds is the user's wish.
    let expected = "\x1b[1m\\x9b\t\\x07=\\x00\t\\x00\\x00\\x00\\x0b";
    assert_eq!(shown(r"-f \x1b[1m%k\t%h\t%R").await, expected);
    let json = shown("-J").await;
    assert!(!json.trim_end().contains(char::is_control), "{json:?}");
    assert_eq!(json.parse::<Value>().unwrap()["payload"], value);
}

#[tokio::test]
async fn no_control_character_of_a_message_reaches_it() {
    let cluster = cluster(1);
    let command = Ottla::on(&cluster, "produce -t t -J");
    let ended = command.feed(r#"{"\u001b[2J\u009b":1}"#).await;
    ended.assert_failed_with(&[r"\x1b[2J\xc2\x9b"]);

    cluster.deny_group("\x1b[2J\r");
    let command = Ottla::on(&cluster, "verifiable-consumer -t t --group-id");
    let mut running = command.arg("\x1b[2J\r").spawn();
    let warning = running.first_message().await;
    assert!(!warning.contains(char::is_control), "{warning:?}");
    assert!(warning.contains("WARN") && warning.contains(r"[2J\r"));
}

#[tokio::test]
async fn progress_is_drawn_unless_records_may_be_shown() {
    let cluster = cluster(1);
    let drawn_by = async |command: Ottla, input| {
        let (screen, terminal) = Screen::open();
        command.on_terminal(terminal).feed(input).await.bytes();
        screen.text()
    };
    let file = file_with("a\nb\nc\n");
    let produce = || Ottla::on(&cluster, "produce -t t");
    let from_file = produce().stdin(File::open(&file).unwrap());
    assert!(drawn_by(from_file, "").await.contains("6 B/6 B"));
    assert!(drawn_by(produce(), "d\n").await.contains("2 B read"));

    let consume = || Ottla::on(&cluster, "consume -t t -e");
    let into_file = consume().stdout(File::create(&file).unwrap());
    assert!(drawn_by(into_file, "").await.contains("4/4 records"));
    assert_eq!(drawn_by(consume(), "").await, "");
}
