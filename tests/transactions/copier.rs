//! A service that copies a topic exactly once, and the check that it did.

use std::ops::Range;
use std::time::Duration;

use ottla::{Client, Config, Error, ErrorKind, Record};
use ottla_testkit::{Action, When};
use ottla_tests::{Result, Stage, millis, seconds};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::support::{Ownership, settles_on};

// The names are fixed, since they choose the coordinators and a seed must repeat.
const INPUT: &str = "input";
pub(crate) const OUTPUT: &str = "output";
pub(crate) const GROUP: &str = "copiers";
pub(crate) const PARTITIONS: i32 = 4;
/// Longer than the linger, so that a transaction is mostly open at the brokers.
const WORK: Duration = Duration::from_millis(15);
const ABORT_EVERY: usize = 7;

/// How the input is read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Job {
    pub(crate) ownership: Ownership,
    pub(crate) records_per_poll: usize,
}

/// A copier that runs in this process, on the embedded cluster.
pub(crate) struct Task {
    client_id: String,
    task: JoinHandle<Error>,
}

impl Job {
    pub(crate) fn create_topics(&self, stage: &Stage) -> Result<()> {
        stage.create_topic(INPUT, PARTITIONS, &[])?;
        stage.create_topic(OUTPUT, PARTITIONS, &[])
    }

    /// Deals these numbers out to the input's partitions.
    pub(crate) fn feed(&self, stage: &Stage, numbers: Range<i32>) -> Result<()> {
        for partition in 0..PARTITIONS {
            let share = numbers.clone().filter(|n| n % PARTITIONS == partition);
            stage.write(INPUT, partition, share)?;
        }
        Ok(())
    }

    /// Waits until the group's offsets count at least this many records.
    pub(crate) async fn wait_for(&self, stage: &Stage, count: i32) -> Result<()> {
        let committed = || stage.committed(GROUP, INPUT);
        while committed()?.values().sum::<i64>() < count.into() {
            sleep(millis(50)).await;
        }
        Ok(())
    }

    /// Asserts that the output has each number below `count` once, in its partition and in order.
    pub(crate) async fn check(&self, stage: &Stage, count: i32) -> Result<()> {
        let mut expected: Vec<_> = (0..count).collect();
        expected.sort_by_key(|number| number % PARTITIONS);
        let compare = async || {
            let values = stage.values(OUTPUT)?;
            let mut pairs = values.iter().cloned().zip(expected.iter().copied());
            let first_difference = pairs.find(|(value, number)| *value != number.to_string());
            Ok((values.len(), first_difference))
        };
        settles_on((expected.len(), None), compare).await
    }

    /// Copies, and starts again after the errors that faults may cause. It gives any other.
    pub(crate) async fn run(self, config: Config, id: String) -> Error {
        loop {
            let Err(error) = self.copy(config.clone(), &id).await;
            match error.kind() {
                ErrorKind::Fenced | ErrorKind::Timeout | ErrorKind::Network => {
                    eprintln!("{id} starts again: {error}");
                    sleep(seconds(1)).await;
                }
                _ => return error,
            }
        }
    }

    async fn copy(&self, config: Config, id: &str) -> ottla::Result<std::convert::Infallible> {
        let client = Client::connect(config).await?;
        let mut consumer = self
            .ownership
            .consumer(&client, GROUP, INPUT)
            .session_timeout(seconds(6))
            .heartbeat_interval(seconds(2))
            .fetch_max_wait(seconds(10))
            .max_poll_records(self.records_per_poll)
            .build()?;
        let mut transactional = client.producer().transactional(id).await?;
        let output = transactional.topic(OUTPUT);
        let mut rounds = 0;
        loop {
            let records = consumer.poll().await?;
            let mut transaction = transactional.begin().await?;
            for record in &records {
                let copy = Record::from_parts(None, record.value()).partition(record.partition());
                transaction.send(&output, copy).await?;
            }
            transaction.consume(records);
            sleep(WORK).await;
            rounds += 1;
            if rounds % ABORT_EVERY == 0 {
                continue;
            }
            match transaction.commit().await {
                Err(error) if error.aborted() => continue,
                other => other?,
            }
        }
    }
}

impl Task {
    pub(crate) fn start(stage: &Stage, job: &Job, id: &str, instance: i32) -> Self {
        let client_id = format!("{id}-{instance}");
        let config = stage.config().client_id(&client_id);
        let task = tokio::spawn(job.run(config, id.to_owned()));
        Self { client_id, task }
    }

    /// Ends it as a crash would: nothing that it does in the background reaches a broker.
    pub(crate) async fn kill(self, stage: &Stage) -> Result<()> {
        let everything = When::any_request().client_id(&self.client_id).always();
        stage.cluster().inject(everything, Action::Close);
        self.task.abort();
        self.task.await.map_or(Ok(()), |error| Err(error.into()))
    }
}
