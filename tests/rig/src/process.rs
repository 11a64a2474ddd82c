//! Child processes and temporary folders that cannot outlive this process.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use crate::wait_for;

const LOG_TAIL_LINES: usize = 40;

/// A child that is killed when this is dropped, or when this process ends.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    _watchdog: Watchdog,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        // The child joins the group of a watchdog that is already there, so it is never unwatched
        // and the watchdog never signals a process id that has been reused.
        let watchdog = Watchdog::start("kill -s KILL 0", None)?;
        let group = watchdog.shell.id().cast_signed();
        Ok(Self {
            child: command.process_group(group).spawn()?,
            _watchdog: watchdog,
        })
    }

    pub(crate) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub(crate) fn wait(&mut self, timeout: Duration) -> Result<ExitStatus> {
        wait_for("the process to exit", timeout, || self.exit_status())
    }

    pub(crate) fn terminate(&mut self, timeout: Duration) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        // A frozen process would never get to handle the signal.
        self.thaw()?;
        self.wait(timeout)
    }

    pub(crate) fn freeze(&mut self) -> Result<()> {
        self.signal(Signal::STOP)?;
        // Its threads can still answer a request until the last of them has stopped.
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), stopped)?;
        Ok(())
    }

    pub(crate) fn thaw(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // The id of a child that has been reaped may be somebody else's by now.
        if self.exit_status()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        kill_and_reap(&mut self.child);
    }
}

/// A temporary folder that is deleted when this is dropped, or when this process ends.
#[derive(Debug)]
pub(crate) struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        Self::under(&std::env::temp_dir())
    }

    pub(crate) fn under(parent: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix_in("ottla-rig-", parent)?;
        // Without the pause, a process that is still being killed could create files again.
        let watchdog = Watchdog::start(r#"sleep 1; rm -rf -- "$1""#, Some(folder.path()))?;
        Ok(Self {
            folder,
            _watchdog: watchdog,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A file that a child writes its output to. Unlike a pipe, it never fills up and stalls the child.
#[derive(Debug)]
pub(crate) struct Log(pub(crate) PathBuf);

impl Log {
    pub(crate) fn create(&self) -> io::Result<File> {
        File::create(&self.0)
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        fs::read(&self.0).unwrap_or_default()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    pub(crate) fn tail(&self) -> String {
        let text = self.text();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }
}

/// A shell that runs a script if this process ends without dropping it.
///
/// It waits for a pipe to close. A `static` is never dropped, a killed process runs no handler,
/// and `PR_SET_PDEATHSIG` would fire as soon as the spawning test's thread ends.
#[derive(Debug)]
struct Watchdog {
    shell: Child,
}

impl Watchdog {
    fn start(script: &str, argument: Option<&Path>) -> io::Result<Self> {
        let (mut ready, ready_writer) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .arg("-c")
            // The kernel sends SIGHUP to an orphaned group that has a frozen member.
            .arg(format!("trap '' HUP; echo; read -r _; {script}"))
            .arg("ottla-rig-watchdog")
            .args(argument)
            // In our own group, Ctrl-C would end it before it had done its work.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(ready_writer)
            .stderr(Stdio::null())
            .spawn()?;
        ready.read_exact(&mut [0])?;
        Ok(Self { shell })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        kill_and_reap(&mut self.shell);
    }
}

fn kill_and_reap(child: &mut Child) {
    if child.kill().is_ok() {
        child.wait().ok();
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::{env, thread};

    use anyhow::Context;

    use super::*;

    const TEST_NAME: &str = "process::tests::a_killed_owner_leaves_no_frozen_child_and_no_folder";
    const OWNER_ROLE: &str = "OTTLA_RIG_TEST_OWNER";
    const PATIENCE: Duration = Duration::from_secs(20);

    #[test]
    fn a_killed_owner_leaves_no_frozen_child_and_no_folder() -> Result<()> {
        if env::var_os(OWNER_ROLE).is_some() {
            return own_a_frozen_child();
        }
        let mut owner = Command::new(env::current_exe()?)
            .args(["--exact", TEST_NAME, "--nocapture"])
            .env(OWNER_ROLE, "1")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut inherited = BufReader::new(owner.stderr.take().context("no pipe")?).lines();
        let folder = PathBuf::from(inherited.next().context("the owner said nothing")??);
        assert!(folder.exists());

        kill_and_reap(&mut owner);

        let child_holds_pipe = thread::spawn(|| inherited.count());
        wait_for("the child and the folder to go", PATIENCE, || {
            Ok((child_holds_pipe.is_finished() && !folder.exists()).then_some(()))
        })
    }

    fn own_a_frozen_child() -> Result<()> {
        let scratch = Scratch::new()?;
        let (mut ready, ready_writer) = io::pipe()?;
        let mut stubborn = Command::new("/bin/sh");
        stubborn.args(["-c", "trap '' HUP TERM; echo; exec sleep 60"]);
        let mut child = Process::spawn(stubborn.stdout(ready_writer))?;
        ready.read_exact(&mut [0])?;
        child.freeze()?;
        eprintln!("{}", scratch.path().display());
        thread::sleep(PATIENCE);
        Ok(())
    }
}
