//! Command-line programs: Kafka's own tools, and `kcat`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process::{Log, Process, Scratch};
use crate::{Version, java, loopback, wait_for};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// A run of a command-line client, still to be started.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tool {
    program: Program,
    bootstrap: Option<String>,
    arguments: Vec<OsString>,
    input: Vec<u8>,
    timeout: Duration,
}

#[derive(Clone, Debug)]
enum Program {
    Class {
        name: String,
        version: Version,
    },
    Installed {
        name: &'static str,
        advice: &'static str,
    },
}

impl Tool {
    /// One of the newest Kafka's tools, by its class name below `org.apache.kafka.tools`, such as
    /// `TopicCommand` or `consumer.ConsoleConsumer`. It is given `--bootstrap-server`.
    ///
    /// Each run costs seconds of CPU, so prefer the [`Witness`](crate::Witness) where it serves.
    pub fn java(class: &str, bootstrap: &str) -> Self {
        Self::class(
            &format!("org.apache.kafka.tools.{class}"),
            Version::default(),
        )
        .aimed_at("--bootstrap-server", bootstrap)
    }

    /// `kcat`, which is built on librdkafka. It is given `-b`.
    pub fn kcat(bootstrap: &str) -> Self {
        Self::program("kcat", "install kcat (on Debian: apt-get install kcat)")
            .aimed_at("-b", bootstrap)
    }

    /// A main class, or a Java source file, run with a release's jars.
    pub fn class(name: &str, version: Version) -> Self {
        let name = name.to_owned();
        Self::new(Program::Class { name, version })
    }

    pub(crate) fn program(name: &'static str, advice: &'static str) -> Self {
        Self::new(Program::Installed { name, advice })
    }

    fn new(program: Program) -> Self {
        Self {
            program,
            bootstrap: None,
            arguments: Vec::new(),
            input: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    fn aimed_at(mut self, flag: &str, bootstrap: &str) -> Self {
        self.bootstrap = Some(bootstrap.to_owned());
        self.args([flag, bootstrap])
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    /// Adds several arguments.
    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// Sets all of its standard input, which is otherwise empty.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Limits each wait for the tool. The default is two minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs it to a successful end and returns its standard output.
    pub fn run(self) -> Result<Vec<u8>> {
        self.spawn()?.finish()
    }

    /// Starts it in the background.
    pub fn spawn(self) -> Result<RunningTool> {
        if let Some(bootstrap) = &self.bootstrap {
            loopback::check_bootstrap(bootstrap)?;
        }
        let scratch = Scratch::new()?;
        let stdin = scratch.path().join("stdin");
        let stdout = Log(scratch.path().join("stdout"));
        let stderr = Log(scratch.path().join("stderr"));
        fs::write(&stdin, &self.input)?;

        let mut command = self.program.command(scratch.path())?;
        command
            .args(&self.arguments)
            .stdin(File::open(stdin)?)
            .stdout(stdout.create()?)
            .stderr(stderr.create()?);
        let (name, advice) = self.program.name_and_advice();
        let process =
            Process::spawn(&mut command).with_context(|| format!("cannot run {name}: {advice}"))?;
        Ok(RunningTool {
            name: name.to_owned(),
            timeout: self.timeout,
            process,
            stdout,
            stderr,
            _scratch: scratch,
        })
    }
}

impl Program {
    fn command(&self, scratch: &Path) -> Result<Command> {
        match self {
            Self::Installed { name, .. } => Ok(Command::new(name)),
            Self::Class { name, version } => {
                let mut java = java::quiet_command(&java::class_path(*version)?, scratch);
                java.arg(name);
                Ok(java)
            }
        }
    }

    fn name_and_advice(&self) -> (&str, &str) {
        match self {
            Self::Installed { name, advice } => (name, advice),
            Self::Class { name, .. } => (name, java::INSTALL_ADVICE),
        }
    }
}

/// A [`Tool`] in the background. Dropping it kills the tool.
#[derive(Debug)]
pub struct RunningTool {
    name: String,
    timeout: Duration,
    process: Process,
    stdout: Log,
    stderr: Log,
    _scratch: Scratch,
}

impl RunningTool {
    /// What it has written to standard output so far.
    pub fn stdout(&self) -> Vec<u8> {
        self.stdout.bytes()
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until `text` is in its standard output or standard error.
    pub fn wait_for_output(&mut self, text: &str) -> Result<()> {
        let outcome = wait_for(&format!("{text:?}"), self.timeout, || {
            // Asked first, so that what it prints just before it exits is not missed.
            let running = self.process.exit_status()?.is_none();
            let printed = self.stdout.text().contains(text) || self.stderr().contains(text);
            ensure!(printed || running, "it exited without printing {text:?}");
            Ok(printed.then_some(()))
        });
        outcome.with_context(|| self.failure())
    }

    /// Waits for it to end successfully and returns its standard output.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        let outcome = self.process.wait(self.timeout).and_then(require_success);
        outcome.with_context(|| self.failure())?;
        Ok(self.stdout())
    }

    /// Sends SIGTERM, on which a consumer leaves its group, and returns all its standard output.
    pub fn terminate(mut self) -> Result<Vec<u8>> {
        let outcome = self.process.terminate(self.timeout);
        outcome.with_context(|| self.failure())?;
        Ok(self.stdout())
    }

    fn failure(&self) -> String {
        let (stdout, stderr) = (self.stdout.tail(), self.stderr.tail());
        format!("{} failed. Its output ends:\n{stdout}\n{stderr}", self.name)
    }
}

fn require_success(status: ExitStatus) -> Result<()> {
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Tool {
        Tool::program("sh", "install a shell").args(["-c", script])
    }

    fn message(outcome: Result<Vec<u8>>) -> String {
        format!("{:#}", outcome.unwrap_err())
    }

    #[test]
    fn any_bytes_pass_through() -> Result<()> {
        assert_eq!(shell("cat").input(b"\0\xff\n").run()?, b"\0\xff\n");
        Ok(())
    }

    #[test]
    fn a_failure_shows_the_output_and_the_status() {
        let message = message(shell("echo no such topic >&2; exit 3").run());
        assert!(message.contains("no such topic"), "{message}");
        assert!(message.contains("exit status: 3"), "{message}");
    }

    #[test]
    fn a_tool_that_hangs_times_out() {
        let hanging = shell("exec sleep 60").timeout(Duration::from_millis(50));
        assert!(message(hanging.run()).contains("waited 50ms"));
    }

    #[test]
    fn a_missing_program_says_what_to_install() {
        let missing = Tool::program("ottla-no-such-program", "install it");
        assert!(message(missing.run()).contains("install it"));
    }
}
