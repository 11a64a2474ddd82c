//! An example's process.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it kills the process.
pub(crate) struct Program {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// The order service.
pub(crate) struct Service {
    pub(crate) program: Program,
    address: String,
}

impl Program {
    pub(crate) fn start(path: &str, brokers: Option<&str>, arguments: &[&str]) -> Result<Self> {
        let mut command = Command::new(path);
        command.args(arguments).kill_on_drop(true);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env_remove("OTTLA_BROKERS");
        command.envs(brokers.map(|it| ("OTTLA_BROKERS", it)));
        let mut child = command.spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        Ok(Self { child, lines })
    }

    pub(crate) async fn line(&mut self) -> Result<String> {
        let line = timeout(PATIENCE, self.lines.next_line()).await;
        match line.context("it prints nothing")?? {
            Some(line) => Ok(line),
            None => Err(self.end().await.err().context("it has ended")?),
        }
    }

    /// Reads lines such as `stored 7 orders` until they add up to `total`, and no further.
    pub(crate) async fn counts_to(&mut self, total: u32) -> Result<()> {
        let mut sum = 0;
        while sum < total {
            let line = self.line().await?;
            sum += line.split(' ').nth(1).unwrap_or_default().parse::<u32>()?;
        }
        ensure!(sum == total, "it has counted {sum} of {total}");
        Ok(())
    }

    pub(crate) fn signal(&self) -> Result<()> {
        let id = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(kill_process(id.context("it has ended")?, Signal::TERM)?)
    }

    /// Asks it to stop, which it must do without an error or another line.
    pub(crate) async fn stop(mut self) -> Result<()> {
        self.signal()?;
        self.end().await?;
        assert_eq!(self.lines.next_line().await?, None);
        Ok(())
    }

    /// Waits for its end. If it has failed, the error quotes it.
    pub(crate) async fn end(&mut self) -> Result<()> {
        let status = timeout(PATIENCE, self.child.wait())
            .await
            .context("it goes on")??;
        let (mut stderr, mut said) = (self.child.stderr.take().context("no pipe")?, String::new());
        stderr.read_to_string(&mut said).await?;
        ensure!(status.success(), "it has ended with {status}: {said}");
        Ok(())
    }
}

impl Service {
    pub(crate) async fn start(brokers: Option<&str>) -> Result<Self> {
        let mut program = Program::start(env!("CARGO_BIN_EXE_orders"), brokers, &["127.0.0.1:0"])?;
        let address = program.line().await?.replace("listening on ", "");
        Ok(Self { program, address })
    }

    pub(crate) async fn place(&self, order: &str) -> Result<u16> {
        self.status_of("POST /orders", order).await
    }

    pub(crate) async fn readiness(&self) -> Result<u16> {
        self.status_of("GET /ready", "").await
    }

    async fn status_of(&self, target: &str, body: &str) -> Result<u16> {
        let headers = format!(
            "content-type: application/json\r\ncontent-length: {}",
            body.len()
        );
        let request = format!("{target} HTTP/1.0\r\n{headers}\r\n\r\n{body}");
        let (mut socket, mut response) = (TcpStream::connect(&self.address).await?, String::new());
        socket.write_all(request.as_bytes()).await?;
        timeout(PATIENCE, socket.read_to_string(&mut response)).await??;
        Ok(response.split(' ').nth(1).context("no response")?.parse()?)
    }
}
