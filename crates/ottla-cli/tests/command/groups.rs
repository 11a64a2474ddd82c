//! `ottla consume -G`, which commits exactly what it has printed.

use std::io::Read;

use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};
use rustix::process::Signal;

use crate::process::{Ottla, soon};
use crate::{cluster, numbers};

/// More than a pipe holds. No record's end falls on the end of a write by chance.
fn backlog() -> Cluster {
    let cluster = cluster(1);
    cluster.seed("t", 0, (0..20_000).map(|n| format!("{n:0100}")));
    cluster
}

fn committed(cluster: &Cluster) -> usize {
    let commits = cluster.commits("g");
    commits.values().map(|it| it.offset as usize).sum()
}

fn whole_lines(output: &[u8]) -> usize {
    output.iter().filter(|byte| **byte == b'\n').count()
}

#[tokio::test]
async fn a_count_within_a_batch_commits_no_more_whatever_the_settings() {
    for flags in [
        "",
        "-X enable.auto.commit=false",
        "-X group.protocol=consumer",
        "-p 0",
    ] {
        let cluster = cluster(1);
        cluster.seed("t", 0, numbers(0..9));
        for (end, expected, offset) in [
            ("-c 3", "012", 3),
            ("-c 2 -e", "34", 5),
            ("-e", "5678", 9),
            ("-e", "", 9),
        ] {
            let command = Ottla::on(&cluster, &format!("consume -t t -G g -f %s {end} {flags}"));
            assert_eq!(command.run().await.text(), expected, "{end} {flags}");
            assert_eq!(committed(&cluster), offset, "{end} {flags}");
            assert!(cluster.members("g").is_empty());
        }
    }
}

#[tokio::test]
async fn runs_over_several_partitions_print_each_record_once() {
    let cluster = cluster(3);
    for partition in 0..3 {
        cluster.seed(
            "t",
            partition as i32,
            numbers(partition * 10..partition * 10 + 10),
        );
    }
    let mut printed: Vec<usize> = Vec::new();
    for _ in 0..5 {
        let output = Ottla::on(&cluster, "consume -t t -G g -c 7 -e")
            .run()
            .await
            .text();
        printed.extend(output.lines().map(|line| line.parse::<usize>().unwrap()));
        assert_eq!(committed(&cluster), printed.len());
    }
    printed.sort();
    assert_eq!(printed, Vec::from_iter(0..30));
}

#[tokio::test]
async fn a_start_moves_the_group() {
    let cluster = cluster(1);
    cluster.seed("t", 0, numbers(0..9));
    cluster.set_committed("g", "t", 0, 6);
    for (flags, expected, offset) in [
        ("-o beginning -c 2", "01", 2),
        ("-o 4 -c 1", "4", 5),
        ("-o -2 -c 1", "7", 8),
        ("-o s@0 -c 1", "0", 1),
        ("-o end -e", "", 9),
    ] {
        let command = Ottla::on(&cluster, &format!("consume -t t -G g -f %s {flags}"));
        assert_eq!(command.run().await.text(), expected, "{flags}");
        assert_eq!(committed(&cluster), offset, "{flags}");
    }
}

#[tokio::test]
async fn a_start_is_not_repeated_after_a_rebalance() {
    let cluster = cluster(1);
    cluster.seed("t", 0, ["old"]);
    let eager = "consume -t t -G g -X partition.assignment.strategy=range";
    let mut first = Ottla::on(
        &cluster,
        &format!("{eager} heartbeat.interval.ms=50 -o beginning"),
    )
    .spawn();
    first.wait_for_output("old\n").await;
    let second = Ottla::on(&cluster, eager).spawn();
    soon(cluster.wait_for_members("g", 2)).await;
    assert_eq!(second.terminate().await.text(), "");
    cluster.seed("t", 0, ["new"]);
    first.wait_for_output("new\n").await;
    assert_eq!(first.terminate().await.text(), "old\nnew\n");
}

#[tokio::test]
async fn a_signal_commits_and_leaves() {
    let cluster = backlog();
    let mut running = Ottla::on(&cluster, "consume -t t -G g").spawn();
    running.wait_for_output("\n").await;
    let output = running.terminate().await.bytes();
    assert!(output.ends_with(b"\n"));
    assert_eq!(committed(&cluster), whole_lines(&output));
    assert!(cluster.members("g").is_empty());
}

#[tokio::test]
async fn a_reader_that_has_stalled_does_not_keep_it_from_committing() {
    let cluster = backlog();
    let mut running = Ottla::on(&cluster, "consume -t t -G g").spawn();
    running.wait_for_output("\n").await;
    running.signal(Signal::TERM);
    running.wait_for_exit().await;
    let ended = running.wait().await;
    ended.assert_failed_with(&["standard output was full"]);
    assert_eq!(committed(&cluster), whole_lines(&ended.0.stdout));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_closed_pipe_commits_only_the_records_that_it_took_whole() {
    use std::net::Shutdown;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    // Unlike a pipe, a socket can refuse further writes and still show what it has taken.
    let (mut reader, writer) = UnixStream::pair().unwrap();
    let cluster = backlog();
    let command = Ottla::on(&cluster, "consume -t t -G g");
    let running = command.stdout(OwnedFd::from(writer)).spawn();
    let reading = tokio::task::spawn_blocking(move || {
        let mut output = vec![0; 10_000];
        reader.read_exact(&mut output).unwrap();
        reader.shutdown(Shutdown::Read).unwrap();
        reader.read_to_end(&mut output).unwrap();
        (output, reader)
    });
    running.wait().await.assert_quiet_success();
    let taken = whole_lines(&reading.await.unwrap().0);
    assert!(taken < 20_000);
    assert_eq!(committed(&cluster), taken);
}

#[tokio::test]
async fn a_pipe_without_a_reader_commits_no_record() {
    let cluster = backlog();
    let (_, writer) = std::io::pipe().unwrap();
    let command = Ottla::on(&cluster, "consume -t t -G g").stdout(writer);
    command.run().await.assert_quiet_success();
    assert_eq!(committed(&cluster), 0);
}

#[tokio::test]
async fn a_commit_that_fails_is_a_failure() {
    let cluster = cluster(1);
    cluster.seed("t", 0, ["a"]);
    let refusal = Action::Error(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    let fault = cluster.inject(When::request(Api::OffsetCommit).always(), refusal);
    let ended = Ottla::on(&cluster, "consume -t t -G g -e").run().await;
    fault.assert_fired();
    ended.assert_failed_with(&["cannot commit"]);
}
