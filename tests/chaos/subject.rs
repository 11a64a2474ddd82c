//! The pipeline's process, as the test sees it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ottla_rig::{Kafka, wait_for};
use serde::Deserialize;

/// Longer than any one time-out of the pipeline's, on a slow machine.
const PATIENCE: Duration = Duration::from_secs(180);

/// It ends when its standard input closes, and so never outlives the test for long.
pub(crate) struct Subject {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
pub(crate) struct Sample {
    pub(crate) sent: u64,
    handled: u64,
    /// No fault lasts as long as a session, so no partition is lost and nothing may repeat.
    repeats: u64,
    pub(crate) resident_kib: u64,
    pub(crate) tasks: u64,
    pub(crate) descriptors: u64,
}

impl Subject {
    pub(crate) fn start(kafka: &Kafka) -> Result<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pipeline"));
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = piped.arg(kafka.bootstrap()).spawn()?;
        let answers = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        Ok(Self { process, answers })
    }

    pub(crate) fn ask(&mut self, command: &str) -> Result<Sample> {
        let input = self.process.stdin.as_mut().context("no pipe")?;
        writeln!(input, "{command}").context("the pipeline has ended")?;
        self.answer()
    }

    /// Waits until records that are sent from now on have come out at the far end.
    pub(crate) fn catch_up(&mut self) -> Result<Sample> {
        let goal = self.ask("sample")?.sent + 100;
        wait_for("the pipeline", PATIENCE, || {
            Ok(Some(self.ask("sample")?).filter(|sample| sample.handled >= goal))
        })
    }

    pub(crate) fn finish(mut self) -> Result<Sample> {
        self.process.stdin = None;
        let last = self.answer()?;
        ensure!(self.process.wait()?.success(), "the pipeline has failed");
        ensure!(last.handled == last.sent, "records are missing: {last:?}");
        ensure!(last.repeats == 0, "records repeat: {last:?}");
        Ok(last)
    }

    fn answer(&mut self) -> Result<Sample> {
        let line = self.answers.next().context("the pipeline has ended")??;
        Ok(serde_json::from_str(&line)?)
    }
}
