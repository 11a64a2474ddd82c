//! Topics, offsets and log sizes, through Kafka's own admin client.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use ottla_bench_job::Job;

use crate::Built;
use crate::driver::set_job;

/// A JVM that runs `Steward.java`. It deletes its topics when this process ends, however it ends.
pub(crate) struct Steward {
    child: Child,
    answers: BufReader<ChildStdout>,
    prefix: String,
    names_made: usize,
}

impl Steward {
    pub(crate) fn start(built: &Built, connection: &Job) -> Result<Self> {
        let mut command = built.steward()?;
        set_job(&mut command, connection)?;
        // In our own group, Ctrl-C would end it before it had deleted anything.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot run java")?;
        let mut steward = Self {
            answers: BufReader::new(child.stdout.take().context("no pipe")?),
            child,
            prefix: format!("ottla-bench-{:08x}", fastrand::u32(..)),
            names_made: 0,
        };
        steward.check_reach()?;
        Ok(steward)
    }

    pub(crate) fn check_reach(&mut self) -> Result<()> {
        self.ask("brokers", &[]).context("cannot reach Kafka")?;
        Ok(())
    }

    /// A name that nothing else on the cluster has.
    pub(crate) fn new_name(&mut self) -> String {
        self.names_made += 1;
        format!("{}-{}", self.prefix, self.names_made)
    }

    pub(crate) fn create(&mut self, count: usize, partitions: i32) -> Result<Vec<String>> {
        let topics: Vec<_> = (0..count).map(|_| self.new_name()).collect();
        let created = self.ask(&format!("create {partitions}"), &topics);
        created.context("cannot create topics")?;
        Ok(topics)
    }

    pub(crate) fn delete(&mut self, topics: &[String]) -> Result<()> {
        if !topics.is_empty() {
            self.ask("delete", topics).context("cannot delete topics")?;
        }
        Ok(())
    }

    /// The sum of all partitions' end offsets.
    pub(crate) fn end_offsets(&mut self, topics: &[String]) -> Result<usize> {
        self.ask("ends", topics)
    }

    /// The size of the logs, counting one replica of each.
    pub(crate) fn stored_bytes(&mut self, topics: &[String]) -> Result<usize> {
        self.ask("stored", topics)
    }

    /// The sum of a group's committed offsets.
    pub(crate) fn committed(&mut self, group: &str) -> Result<usize> {
        self.ask("committed", &[group.to_owned()])
    }

    fn ask(&mut self, command: &str, names: &[String]) -> Result<usize> {
        let input = self.child.stdin.as_mut().context("no pipe")?;
        input.write_all(format!("{command} {}\n", names.join(" ")).as_bytes())?;
        let mut answer = String::new();
        let len = self.answers.read_line(&mut answer)?;
        ensure!(len > 0, "the admin client has ended");
        let answer = answer.trim();
        answer.parse().map_err(|_| anyhow!("{answer}"))
    }
}

impl Drop for Steward {
    fn drop(&mut self) {
        // Waiting closes its input.
        self.child.wait().ok();
    }
}
