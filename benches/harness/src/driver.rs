//! A driver's process, and what it has cost.

use std::env;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use ottla_bench_job::{Job, PREFIX, READY, Report};
use procfs::process::Process;
use serde_json::Value;
use tempfile::NamedTempFile;

const MOST_ERROR_CHARS: usize = 200;

/// A running driver. Dropping it kills it.
#[derive(Debug)]
pub struct Driver {
    child: Child,
    lines: Receiver<String>,
    errors: NamedTempFile,
    started: Instant,
    time_limit: Duration,
    /// A report that came instead of the ready line.
    early_report: Option<String>,
}

/// What a process has used since it started.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    pub(crate) wall: Duration,
    pub(crate) peak_kib: u64,
}

impl Driver {
    /// Starts it on a job. No wait for it goes past the time limit.
    pub fn start(mut command: Command, job: &Job, time_limit: Duration) -> Result<Self> {
        let errors = NamedTempFile::new()?;
        set_job(&mut command, job)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(errors.reopen()?).env("RUST_BACKTRACE", "0");
        let program = command.get_program().display().to_string();
        let started = Instant::now();
        let child = command.spawn();
        let mut child = child.with_context(|| format!("cannot run {program}"))?;

        let output = BufReader::new(child.stdout.take().context("no pipe")?);
        let (sender, lines) = mpsc::channel();
        let mut output = output.lines().map_while(Result::ok);
        thread::spawn(move || output.try_for_each(|line| sender.send(line)));
        Ok(Self {
            child,
            lines,
            errors,
            started,
            time_limit,
            early_report: None,
        })
    }

    /// Waits until it is set up, and says whether it has taken the job on.
    pub(crate) fn ready(&mut self) -> Result<bool> {
        self.early_report = Some(self.next_line()?).filter(|line| line != READY);
        Ok(self.early_report.is_none())
    }

    /// Waits until it has done the job.
    pub fn report(&mut self) -> Result<Report> {
        let mut line = self.early_report.take();
        while line.as_deref().is_none_or(|line| line == READY) {
            line = Some(self.next_line()?);
        }
        serde_json::from_str(&line.unwrap_or_default()).context("its report cannot be read")
    }

    /// Fails if it ends or reports within this time.
    pub(crate) fn stays_silent(&mut self, time: Duration) -> Result<()> {
        match self.lines.recv_timeout(time) {
            Ok(_) => bail!("it did not stay idle"),
            Err(RecvTimeoutError::Timeout) => Ok(()),
            Err(RecvTimeoutError::Disconnected) => Err(self.last_words()),
        }
    }

    /// It is read from the live process: the peak that `wait4` gives is at least its parent's.
    pub(crate) fn usage(&self) -> Result<Usage> {
        let wall = self.started.elapsed();
        let id = self.child.id().cast_signed();
        let cpu = clock_getcpuclockid(Pid::from_raw(id))?.now()?.into();
        let peak_kib = Process::new(id)?.status()?.vmhwm.context("it has ended")?;
        Ok(Usage {
            cpu,
            wall,
            peak_kib,
        })
    }

    /// Lets it end by itself, after its report.
    pub fn dismiss(mut self) -> Result<()> {
        // Waiting closes its input.
        let status = self.child.wait()?;
        ensure!(status.success(), self.last_words());
        Ok(())
    }

    fn next_line(&mut self) -> Result<String> {
        let left = self.time_limit.saturating_sub(self.started.elapsed());
        match self.lines.recv_timeout(left) {
            Ok(line) => Ok(line),
            Err(RecvTimeoutError::Timeout) => bail!("it took over {:?}", self.time_limit),
            Err(RecvTimeoutError::Disconnected) => Err(self.last_words()),
        }
    }

    fn last_words(&self) -> anyhow::Error {
        let errors = fs::read(self.errors.path()).unwrap_or_default();
        let errors = String::from_utf8_lossy(&errors);
        let words = Vec::from_iter(errors.split_whitespace()).join(" ");
        let words: String = words.chars().take(MOST_ERROR_CHARS).collect();
        anyhow!("it has ended: {words}")
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Usage {
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            cpu: self.cpu - earlier.cpu,
            wall: self.wall - earlier.wall,
            peak_kib: self.peak_kib,
        }
    }
}

/// Puts the job into the command's environment, and nothing else with its prefix.
pub(crate) fn set_job(command: &mut Command, job: &Job) -> Result<()> {
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with(PREFIX) {
            command.env_remove(name);
        }
    }
    let fields: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(job)?)?;
    for (name, value) in fields {
        let text = plain_text(&value);
        if !text.is_empty() {
            command.env(format!("{PREFIX}{}", name.to_uppercase()), text);
        }
    }
    Ok(())
}

fn plain_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain_text)).join(","),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, time_limit: Duration) -> Result<Driver> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let records = 7;
        Driver::start(
            command,
            &Job {
                records,
                ..Job::default()
            },
            time_limit,
        )
    }

    #[test]
    fn a_driver_gets_its_job_and_is_measured_while_it_waits() -> Result<()> {
        let script = r#"echo ready; echo "{\"records\":$JOB_RECORDS}"; read _; true"#;
        let mut driver = shell(script, Duration::from_secs(60))?;
        assert_eq!(driver.report()?.records, 7);
        let usage = driver.usage()?;
        assert!(usage.cpu > Duration::ZERO && usage.peak_kib > 0);
        driver.dismiss()
    }

    #[test]
    fn a_driver_that_dies_or_hangs_fails_with_the_cause() -> Result<()> {
        let dead = shell("echo no broker >&2", Duration::from_secs(60))?.report();
        assert_eq!(dead.unwrap_err().to_string(), "it has ended: no broker");
        let hung = shell("read _", Duration::from_millis(10))?.report();
        assert_eq!(hung.unwrap_err().to_string(), "it took over 10ms");
        Ok(())
    }
}
