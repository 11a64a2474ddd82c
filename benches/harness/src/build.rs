//! Building the drivers, and the commands that start them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ottla_bench_job::Job;
use ottla_rig::Version;

use crate::Client;

const OTTLA_DRIVER: &str = "ottla-bench-driver";
/// It has features of ottla that would make the other driver larger and slower to build.
const SERVICES_DRIVER: &str = "ottla-bench-services";

/// The folder that the drivers are built into.
#[derive(Debug)]
pub struct Built {
    target: PathBuf,
}

impl Built {
    /// The target folder that this program was built into.
    pub fn locate() -> Result<Self> {
        let program = env::current_exe()?;
        let target = program.ancestors().nth(2).context("no target folder")?;
        let target = target.to_owned();
        Ok(Self { target })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.target
    }

    /// Brings these clients' drivers up to date. Java's comes with the steward.
    pub fn build(&self, clients: &BTreeSet<Client>) -> Result<()> {
        // Each package is built alone, or else cargo would turn on one's features in the other.
        if clients.iter().any(|client| client.is_ottla()) {
            run(&mut self.cargo(OTTLA_DRIVER))?;
        }
        let in_peers =
            |it: &&Client| matches!(it, Client::Floor | Client::Rdkafka | Client::Tokio(_));
        let binaries = clients.iter().filter(in_peers);
        let flags: Vec<_> = binaries.map(|it| format!("--bin={}", it.name())).collect();
        if !flags.is_empty() {
            run(self.cargo("ottla-bench-peers").args(flags))?;
        }
        if clients.contains(&Client::Franz) {
            let mut go = Command::new("go");
            go.args(["build", "-buildvcs=false", "-o"]);
            go.arg(self.program(Client::Franz));
            run(go.current_dir(source("peers/go")))?;
        }
        if clients.contains(&Client::Java) {
            let mut javac = Command::new("javac");
            javac.args(["-proc:none", "-cp"]).arg(kafka_jars()?);
            javac.arg("-d").arg(self.target.join("java"));
            for file in fs::read_dir(source("peers/java"))? {
                javac.arg(file?.path());
            }
            run(&mut javac)?;
        }
        Ok(())
    }

    pub(crate) fn build_services(&self) -> Result<()> {
        run(&mut self.cargo(SERVICES_DRIVER))
    }

    /// Where a driver is, unless it is Java's.
    pub fn program(&self, client: Client) -> PathBuf {
        let name = if client.is_ottla() {
            OTTLA_DRIVER
        } else {
            client.name()
        };
        self.target.join("release").join(name)
    }

    pub(crate) fn driver(&self, client: Client, job: &Job) -> Result<Command> {
        match client {
            Client::Java => self.java(&["-XX:+UseParallelGC", "-Xmx1g", "Driver"]),
            _ if job.layer.is_some() => {
                let program = self.program(client).with_file_name(SERVICES_DRIVER);
                Ok(Command::new(program))
            }
            _ => Ok(Command::new(self.program(client))),
        }
    }

    /// It has no optimising compiler, which would run beside the clients.
    pub(crate) fn steward(&self) -> Result<Command> {
        self.java(&["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "Steward"])
    }

    fn java(&self, arguments: &[&str]) -> Result<Command> {
        let classes = self.target.join("java");
        let mut java = Command::new("java");
        // A killed JVM would leave its counters and its unpacked codecs in the system's folder.
        java.arg("-XX:-UsePerfData");
        java.arg(format!("-Djava.io.tmpdir={}", classes.display()));
        java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=off");
        java.arg("-cp")
            .arg(env::join_paths([classes, kafka_jars()?])?);
        java.args(arguments);
        Ok(java)
    }

    fn cargo(&self, package: &str) -> Command {
        let mut cargo = Command::new("cargo");
        cargo.args(["build", "--release", "--package", package, "--target-dir"]);
        cargo.arg(&self.target).current_dir(source(""));
        // `cargo run` sets these, and build scripts that watch them would run again.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        cargo
    }
}

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn kafka_jars() -> Result<PathBuf> {
    ottla_rig::class_path(Version::default())
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status();
    let status = status.with_context(|| format!("cannot run {program}; is it installed?"))?;
    ensure!(status.success(), "{program} has failed with {status}");
    Ok(())
}
