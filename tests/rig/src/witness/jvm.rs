//! The JVM that runs `Witness.java`, whose header describes the protocol.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Error, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::process::{Log, Process, Scratch};
use crate::sync::lock;
use crate::{Tool, Version, cache, java};

const SOURCE: &str = include_str!("Witness.java");

/// Well above the Java side's own limits, whose errors say more.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// Who waits for which call's result, which is JSON or else the text of an exception.
type Callers = Mutex<HashMap<u64, mpsc::Sender<Result<String, String>>>>;

#[derive(Debug)]
pub(super) struct Jvm {
    requests: Mutex<PipeWriter>,
    callers: Arc<Callers>,
    next_id: AtomicU64,
    log: Log,
    _process: Process,
    _scratch: Scratch,
}

#[derive(Serialize)]
struct Request<'a, Arguments> {
    id: u64,
    command: &'a str,
    bootstrap: &'a str,
    arguments: Arguments,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    error: Option<String>,
}

pub(super) fn shared() -> Result<&'static Jvm> {
    static JVM: LazyLock<Result<Jvm>> = LazyLock::new(Jvm::start);
    JVM.as_ref()
        .map_err(|error| anyhow!("cannot start the Java witness: {error:#}"))
}

impl Jvm {
    fn start() -> Result<Self> {
        let jars = java::class_path(Version::default())?;
        let class_path = env::join_paths([compile(&jars)?, jars])?;
        let scratch = Scratch::new()?;
        let log = Log(scratch.path().join("witness.log"));
        let (stdin, requests) = io::pipe()?;
        let (replies, stdout) = io::pipe()?;
        let process = Process::spawn(
            java::quiet_command(Path::new(&class_path), scratch.path())
                .arg("Witness")
                .stdin(stdin)
                .stdout(stdout)
                .stderr(log.create()?),
        )?;

        let callers = Arc::new(Callers::default());
        let waiting = Arc::clone(&callers);
        thread::spawn(move || hand_out_replies(replies, &waiting));
        Ok(Self {
            requests: Mutex::new(requests),
            callers,
            next_id: AtomicU64::new(0),
            log,
            _process: process,
            _scratch: scratch,
        })
    }

    pub(super) fn call<T: DeserializeOwned>(
        &self,
        command: &str,
        bootstrap: &str,
        arguments: impl Serialize,
    ) -> Result<T> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut line = serde_json::to_vec(&Request {
            id,
            command,
            bootstrap,
            arguments,
        })?;
        line.push(b'\n');

        let (sender, receiver) = mpsc::channel();
        lock(&self.callers).insert(id, sender);
        let silence = || {
            format!(
                "the JVM does not answer. Its log ends:\n{}",
                self.log.tail()
            )
        };
        lock(&self.requests)
            .write_all(&line)
            .with_context(silence)?;
        let result = receiver.recv_timeout(CALL_TIMEOUT).with_context(silence)?;
        Ok(serde_json::from_str(&result.map_err(Error::msg)?)?)
    }
}

fn compile(jars: &Path) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (SOURCE, jars).hash(&mut hasher);
    cache::folder(&format!("witness-{:016x}", hasher.finish()), |folder| {
        let source = folder.join("Witness.java");
        fs::write(&source, SOURCE)?;
        Tool::program("javac", java::INSTALL_ADVICE)
            .args(["--release", "25", "-proc:none", "-cp"])
            .args([jars, &source])
            .run()?;
        Ok(())
    })
}

fn hand_out_replies(replies: PipeReader, callers: &Callers) {
    let mut lines = BufReader::new(replies).lines().map_while(Result::ok);
    while let Some(line) = lines.next() {
        // The JVM prints its own warnings and crash reports to standard output.
        let Ok(status) = serde_json::from_str::<Status>(&line) else {
            continue;
        };
        let Some(result) = lines.next() else {
            break;
        };
        let outcome = status.error.map_or(Ok(result), Err);
        if let Some(caller) = lock(callers).remove(&status.id) {
            caller.send(outcome).ok();
        }
    }
    lock(callers).clear();
}
