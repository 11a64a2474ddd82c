//! One server JVM of a cluster, through all of its restarts.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};

use super::settings::Settings;
use crate::process::{Log, Process};
use crate::sync::lock;
use crate::{java, wait_for};

const START_TIMEOUT: Duration = Duration::from_secs(180);

const KRAFT_READY_MARKER: &str = "Kafka Server started";

/// What a broker on ZooKeeper dies of while the session of its killed predecessor lives on.
const STALE_SESSION_MARKER: &str = "NodeExistsException";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Role {
    ZooKeeper,
    Controller,
    Broker(i32),
}

impl Role {
    fn main_class(self) -> &'static str {
        match self {
            Self::ZooKeeper => "org.apache.zookeeper.server.ZooKeeperServerMain",
            Self::Controller | Self::Broker(_) => "kafka.Kafka",
        }
    }

    fn data_folder_key(self) -> &'static str {
        match self {
            Self::ZooKeeper => "dataDir",
            Self::Controller | Self::Broker(_) => "log.dirs",
        }
    }

    fn is_ready(self, log: &str) -> bool {
        match self {
            Self::ZooKeeper => log.contains("binding to port"),
            Self::Controller => log.contains(KRAFT_READY_MARKER),
            Self::Broker(id) => {
                log.contains(KRAFT_READY_MARKER)
                    || log.contains(&format!("[KafkaServer id={id}] started"))
            }
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ZooKeeper => formatter.write_str("zookeeper"),
            Self::Controller => formatter.write_str("controller"),
            Self::Broker(id) => write!(formatter, "broker-{id}"),
        }
    }
}

#[derive(Debug)]
pub(super) struct Node {
    role: Role,
    folder: PathBuf,
    class_path: PathBuf,
    jvm_options: Vec<String>,
    process: Mutex<Option<Process>>,
}

impl Node {
    /// Lays out the node's folder below `root`, and starts nothing.
    pub(super) fn prepare(
        role: Role,
        mut settings: Settings,
        root: &Path,
        class_path: PathBuf,
        jvm_options: Vec<String>,
    ) -> Result<Self> {
        let node = Self {
            role,
            folder: root.join(role.to_string()),
            class_path,
            jvm_options,
            process: Mutex::new(None),
        };
        settings.set(role.data_folder_key(), node.folder.join("data").display());
        fs::create_dir(&node.folder)?;
        fs::write(node.settings_file(), settings.to_string())?;
        Ok(node)
    }

    pub(super) fn settings_file(&self) -> PathBuf {
        self.folder.join("server.properties")
    }

    pub(super) fn log(&self) -> Log {
        Log(self.folder.join("server.log"))
    }

    pub(super) fn is_running(&self) -> bool {
        self.with_process(|_| Ok(())).is_ok()
    }

    pub(super) fn with_process<T>(&self, act: impl FnOnce(&mut Process) -> Result<T>) -> Result<T> {
        let mut process = lock(&self.process);
        let Some(process) = process.as_mut() else {
            bail!("{} is not running", self.role);
        };
        if let Some(status) = process.exit_status()? {
            bail!("{} has ended with {status}", self.role);
        }
        act(process)
    }

    pub(super) fn kill(&self) {
        *lock(&self.process) = None;
    }

    pub(super) fn launch(&self) -> Result<()> {
        let log = self.log().create()?;
        let mut java = java::command(&self.class_path, &self.folder);
        java.args(&self.jvm_options)
            .arg(self.role.main_class())
            .arg(self.settings_file())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        *lock(&self.process) = Some(Process::spawn(&mut java)?);
        Ok(())
    }

    pub(super) fn wait_until_ready(&self) -> Result<()> {
        let outcome = wait_for("it to serve", START_TIMEOUT, || {
            if !self.is_running() && self.log().text().contains(STALE_SESSION_MARKER) {
                self.launch()?;
            }
            self.with_process(|_| Ok(self.role.is_ready(&self.log().text()).then_some(())))
        });
        outcome.with_context(|| {
            let tail = self.log().tail();
            format!("{} did not start. Its log ends:\n{tail}", self.role)
        })
    }
}
