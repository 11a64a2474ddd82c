//! Running the binary.

use std::ffi::OsStr;
use std::process::{Output, Stdio};
use std::time::Duration;

use ottla_testkit::Cluster;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};

/// A run that is still to be started.
pub(crate) struct Ottla(Command);

/// Dropping it kills the process.
pub(crate) struct Running {
    child: Child,
    input: Option<ChildStdin>,
    seen: Vec<u8>,
}

pub(crate) struct Ended(pub(crate) Output);

/// Turns a hang into a failure. It is shorter than the client's own time-outs.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(Duration::from_secs(50), work);
    limited.await.expect("the wait should have ended")
}

async fn first_line(stream: impl AsyncRead + Unpin) -> String {
    let line = soon(BufReader::new(stream).lines().next_line()).await;
    line.unwrap().expect("it should have printed a line")
}

impl Ottla {
    /// The words are split at spaces.
    pub(crate) fn new(words: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
        command.args(words.split_whitespace()).kill_on_drop(true);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command)
    }

    /// Puts `-b` before the first of the flags.
    pub(crate) fn on(cluster: &Cluster, words: &str) -> Self {
        let (names, flags) = words.split_at(words.find(" -").unwrap_or(words.len()));
        Self::new(&format!(
            "{names} -b {}{flags}",
            cluster.bootstrap_servers()
        ))
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    pub(crate) fn stdin(mut self, input: impl Into<Stdio>) -> Self {
        self.0.stdin(input);
        self
    }

    pub(crate) fn stdout(mut self, output: impl Into<Stdio>) -> Self {
        self.0.stdout(output);
        self
    }

    pub(crate) fn on_terminal(mut self, terminal: impl Into<Stdio>) -> Self {
        self.0.stderr(terminal).env("TERM", "xterm");
        self
    }

    pub(crate) fn spawn(mut self) -> Running {
        let mut child = self.0.spawn().unwrap();
        Running {
            input: child.stdin.take(),
            child,
            seen: Vec::new(),
        }
    }

    /// Runs it with an input that stays open and silent.
    pub(crate) async fn run(self) -> Ended {
        self.spawn().wait().await
    }

    /// Runs it with an input that ends, or that it stops reading.
    pub(crate) async fn feed(self, bytes: impl AsRef<[u8]>) -> Ended {
        let mut running = self.spawn();
        let Some(mut input) = running.input.take() else {
            return running.wait().await;
        };
        let feeding = async move { input.write_all(bytes.as_ref()).await };
        tokio::join!(running.wait(), feeding).0
    }
}

impl Running {
    pub(crate) async fn type_in(&mut self, text: &str) {
        let input = self.input.as_mut().unwrap();
        input.write_all(text.as_bytes()).await.unwrap();
    }

    pub(crate) async fn wait_for_output(&mut self, text: &str) {
        let output = self.child.stdout.as_mut().unwrap();
        while !String::from_utf8_lossy(&self.seen).contains(text) {
            let count = soon(output.read_buf(&mut self.seen)).await.unwrap();
            assert!(count > 0, "it ended without printing {text:?}");
        }
    }

    pub(crate) async fn first_line(&mut self) -> String {
        first_line(self.child.stdout.as_mut().unwrap()).await
    }

    /// The first line of its standard error.
    pub(crate) async fn first_message(&mut self) -> String {
        first_line(self.child.stderr.as_mut().unwrap()).await
    }

    pub(crate) fn close_output(&mut self) {
        self.child.stdout = None;
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let id = self.child.id().and_then(|id| Pid::from_raw(id as i32));
        kill_process(id.unwrap(), signal).unwrap();
    }

    /// Waits without taking anything from its output.
    pub(crate) async fn wait_for_exit(&mut self) {
        soon(self.child.wait()).await.unwrap();
    }

    pub(crate) async fn wait(self) -> Ended {
        let mut output = soon(self.child.wait_with_output()).await.unwrap();
        output.stdout.splice(..0, self.seen);
        Ended(output)
    }

    pub(crate) async fn terminate(self) -> Ended {
        self.signal(Signal::TERM);
        self.wait().await
    }
}

impl Ended {
    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    /// The output of a run that must have succeeded.
    #[track_caller]
    pub(crate) fn bytes(self) -> Vec<u8> {
        assert_eq!(self.0.status.code(), Some(0), "{}", self.stderr());
        self.0.stdout
    }

    #[track_caller]
    pub(crate) fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    #[track_caller]
    pub(crate) fn json_lines(self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap();
        self.text().lines().map(parse).collect()
    }

    #[track_caller]
    pub(crate) fn assert_quiet_success(self) {
        assert_eq!((self.0.status.code(), &*self.stderr()), (Some(0), ""));
    }

    /// Only warnings may come before the one line that names the cause.
    #[track_caller]
    pub(crate) fn assert_failed_with(&self, causes: &[&str]) {
        let stderr = self.stderr();
        assert_eq!(self.0.status.code(), Some(1), "{stderr}");
        let errors: Vec<_> = stderr.lines().filter(|it| !it.contains("WARN")).collect();
        assert!(
            errors.len() == 1 && errors[0].starts_with("ottla: "),
            "{stderr}"
        );
        for cause in causes {
            assert!(errors[0].contains(cause), "no {cause:?} in {stderr}");
        }
    }
}
