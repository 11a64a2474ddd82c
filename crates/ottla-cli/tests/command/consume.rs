//! `ottla consume` without a group.

use std::fs::File;

use ottla_testkit::SeedRecord;
use rustix::process::Signal;

use crate::process::Ottla;
use crate::{cluster, numbers};

#[tokio::test]
async fn values_are_printed_as_their_exact_bytes() {
    let cluster = cluster(1);
    cluster.seed("t", 0, [&b"\xff\0\x1b\r"[..], b"", b"two\nlines"]);
    let output = Ottla::on(&cluster, "consume -t t -e").run().await.bytes();
    assert_eq!(output, b"\xff\0\x1b\r\n\ntwo\nlines\n");
}

#[tokio::test]
async fn a_format_shows_every_field_and_tells_null_from_empty() {
    let cluster = cluster(2);
    let full = SeedRecord::new("paid").key("k").header("a", "1");
    let records = [
        full.null_header("n").header("a", "").timestamp(11),
        SeedRecord::new("").timestamp(12),
        SeedRecord::tombstone("").timestamp(13),
    ];
    cluster.seed("t", 1, records);
    let command = Ottla::on(&cluster, "consume -t t -e -f");
    let output = command
        .arg(r"%t %p %o %T [%k] %K [%s] %S [%h] %%\t\x41\\\n")
        .run()
        .await;
    let expected = "t 1 0 11 [k] 1 [paid] 4 [a=1,n=NULL,a=] %\tA\\\n\
                    t 1 1 12 [] -1 [] 0 [] %\tA\\\n\
                    t 1 2 13 [] 0 [] -1 [] %\tA\\\n";
    assert_eq!(output.text(), expected);
    let lengths = Ottla::on(&cluster, "consume -t t -e -f %R").run().await;
    assert_eq!(lengths.bytes(), b"\0\0\0\x04\0\0\0\0\xff\xff\xff\xff");
    let marked = Ottla::on(&cluster, "consume -t t -e -Z -D ;").run().await;
    assert_eq!(marked.text(), "paid;NULL;NULL;");
}

#[tokio::test]
async fn start_count_and_partition_choose_the_records() {
    let cluster = cluster(2);
    let timed = (0..5).map(|n| SeedRecord::new(n.to_string()).timestamp(1000 + 10 * n));
    cluster.seed("t", 0, timed);
    cluster.seed(
        "t",
        1,
        ["a", "b"].map(|it| SeedRecord::new(it).timestamp(1)),
    );
    for (flags, expected) in [
        ("-e", "01234ab"),
        ("-e -p -1 -c -1", "01234ab"),
        ("-e -c 0 -o beginning", "01234ab"),
        ("-e -p 1", "ab"),
        ("-e -o end", ""),
        ("-e -o earliest", "01234ab"),
        ("-e -o latest", ""),
        ("-e -o 1970-01-01T00:00:01.025Z", "34"),
        ("-e -o 1", "1234b"),
        ("-e -o -3", "234ab"),
        ("-e -o s@1025", "34"),
        ("-e -o s@2000", ""),
        ("-p 0 -o 1 -c 2", "12"),
        ("-e -p 1 -c 9", "ab"),
    ] {
        let command = Ottla::on(&cluster, &format!("consume -t t -f %s {flags}"));
        let mut printed = command.run().await.bytes();
        printed.sort();
        assert_eq!(printed, expected.as_bytes(), "{flags}");
    }
}

#[tokio::test]
async fn a_large_topic_is_printed_whole_and_in_order() {
    let cluster = cluster(1);
    let lines: Vec<_> = (0..30_000).map(|n| format!("{n:0200}")).collect();
    cluster.seed("t", 0, &lines);
    let output = Ottla::on(&cluster, "consume -t t -e").run().await.text();
    assert!(output.lines().eq(&lines));
}

#[tokio::test]
async fn it_follows_the_topic_through_a_restart_until_a_signal() {
    let cluster = cluster(1);
    cluster.seed("t", 0, ["first"]);
    let mut running = Ottla::on(&cluster, "consume -t t").spawn();
    running.wait_for_output("first\n").await;
    cluster.restart_broker(1);
    cluster.seed("t", 0, ["second"]);
    running.wait_for_output("second\n").await;
    running.signal(Signal::INT);
    assert_eq!(running.wait().await.text(), "first\nsecond\n");
}

#[tokio::test]
async fn a_closed_pipe_ends_it_quietly_whether_idle_or_busy() {
    for count in [1, 200_000] {
        let cluster = cluster(1);
        cluster.seed("t", 0, numbers(0..count));
        let mut running = Ottla::on(&cluster, "consume -t t").spawn();
        running.wait_for_output("0\n").await;
        running.close_output();
        running.wait().await.assert_quiet_success();
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_an_error_and_commits_no_record() {
    let cluster = cluster(1);
    cluster.seed("t", 0, ["a"]);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let ended = Ottla::on(&cluster, "consume -t t -G g")
        .stdout(full)
        .run()
        .await;
    ended.assert_failed_with(&["standard output", "No space left"]);
    assert_eq!(cluster.committed("g", "t", 0).unwrap_or(0), 0);
}

#[tokio::test]
async fn a_group_in_the_properties_is_left_alone() {
    let cluster = cluster(1);
    cluster.seed("t", 0, ["a", "b", "c"]);
    cluster.set_committed("service", "t", 0, 1);
    let properties = "-X group.id=service -X enable.auto.commit=true";
    for command in ["consume -t t -e", "perf consume -t t --num-records 3"] {
        Ottla::on(&cluster, &format!("{command} {properties}"))
            .run()
            .await
            .bytes();
        assert_eq!(cluster.committed("service", "t", 0), Some(1));
    }
}
