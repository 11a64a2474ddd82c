//! A process that dies in the middle of its work.

use std::process::{Child, Command, Stdio};

use ottla_tests::Result;

use crate::support::*;

const STALL_AT: i64 = 25;

/// Kills the process if the test fails first.
struct Victim(Child);

impl Drop for Victim {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

real!(a_kill_during_processing_repeats_records_and_skips_none: classic, kip_848);
async fn a_kill_during_processing_repeats_records_and_skips_none(group: &Group<'_>) -> Result<()> {
    kill(group, "loop").await
}

real!(a_killed_worker_repeats_records_and_skips_none: classic);
async fn a_killed_worker_repeats_records_and_skips_none(group: &Group<'_>) -> Result<()> {
    kill(group, "worker").await
}

async fn kill(group: &Group<'_>, style: &str) -> Result<()> {
    let protocol = match group.mode {
        Mode::Kip848 => "group.protocol=consumer",
        _ => "session.timeout.ms=4000",
    };
    let mut command = Command::new(env!("CARGO_BIN_EXE_victim"));
    command
        .args([style, &group.topic, &STALL_AT.to_string()])
        .arg(format!(
            "bootstrap.servers={}",
            group.stage.kafka().bootstrap()
        ))
        .arg(format!("group.id={}", group.name))
        .args([protocol, "auto.commit.interval.ms=100"])
        .stdout(Stdio::piped());
    let mut victim = Victim(command.spawn()?);
    let mut stdout = victim.0.stdout.take().expect("it is piped");
    let printed = std::thread::spawn(move || std::io::read_to_string(&mut stdout));

    let traffic = Traffic::start(group, millis(10)).await?;
    eventually(
        "it has committed far beyond the stalled record elsewhere",
        || Ok(group.committed(1)? > Some(4 * STALL_AT)),
    )
    .await?;
    drop(victim);
    assert_eq!(group.committed(0)?, Some(STALL_AT));

    let ledger = Ledger::default();
    let printed = printed.join().expect("reading does not panic")?;
    ledger.entries().on_printed(printed.as_bytes())?;
    let _heir = Worker::start(group.member().await?, &ledger)?;
    ledger.wait_for_all(traffic.stop().await?).await?;
    // The victim may have printed every record, so that the heir has not even joined yet.
    let is_repeated = || Ok(ledger.entries().repeats.contains(&(0, STALL_AT + 1)));
    eventually(
        "the heir repeats what lay behind the stalled record",
        is_repeated,
    )
    .await
}
