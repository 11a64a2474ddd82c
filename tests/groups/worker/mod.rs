//! The concurrent worker.

mod failures;
mod handover;
mod scheduling;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ottla::{BoxError, OwnedRecord, Record};
use ottla_tests::Result;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::support::*;

/// What the handlers of any number of workers have seen.
#[derive(Debug, Clone, Default)]
struct Journal(Arc<Mutex<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    /// How often each partition and offset was handled to the end.
    finished: BTreeMap<(i32, i64), usize>,
    running: usize,
    most_running: usize,
    busy_keys: BTreeSet<(i32, Vec<u8>)>,
    last_of_key: BTreeMap<(i32, Vec<u8>), i64>,
    /// The records that started beside, or after, a later one of their key.
    disorder: Vec<(i32, i64)>,
}

/// A worker on a task.
struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<ottla::Result<()>>,
}

impl Journal {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap()
    }

    fn count(&self) -> usize {
        self.entries().finished.len()
    }

    async fn wait_for(&self, count: usize) -> Result<()> {
        let what = format!("{count} records are handled");
        eventually(&what, || Ok(self.count() >= count)).await
    }

    async fn handle(&self, record: &OwnedRecord, time: Duration) {
        let place = (record.partition(), record.offset());
        let key = (place.0, record.key().unwrap_or_default().to_vec());
        self.entries().start(place, &key);
        sleep(time).await;
        let mut entries = self.entries();
        entries.running -= 1;
        entries.busy_keys.remove(&key);
        *entries.finished.entry(place).or_default() += 1;
    }

    /// Runs a worker whose handler takes as long as `time` says.
    fn start(
        &self,
        worker: ottla::Worker,
        time: impl Fn(&OwnedRecord) -> Duration + Send + Sync + 'static,
    ) -> Running {
        let (stop, stopped) = oneshot::channel();
        let journal = self.clone();
        let handler = move |record: OwnedRecord| {
            let (journal, time) = (journal.clone(), time(&record));
            async move {
                journal.handle(&record, time).await;
                Ok::<(), BoxError>(())
            }
        };
        let worker = worker.until(async { drop(stopped.await) });
        let task = tokio::spawn(worker.run(handler));
        Running { stop, task }
    }

    #[track_caller]
    fn assert_each_once_in_key_order(&self, count: usize) {
        let entries = self.entries();
        let repeats = entries.finished.iter().filter(|(_, times)| **times > 1);
        assert_eq!(Vec::from_iter(repeats), [], "repeats");
        assert_eq!(entries.disorder, [], "out of order");
        assert_eq!(entries.finished.len(), count);
    }
}

impl Entries {
    fn start(&mut self, place: (i32, i64), key: &(i32, Vec<u8>)) {
        self.running += 1;
        self.most_running = self.most_running.max(self.running);
        let is_alone = self.busy_keys.insert(key.clone());
        let is_next = self.last_of_key.insert(key.clone(), place.1) < Some(place.1);
        if !is_alone || !is_next {
            self.disorder.push(place);
        }
    }
}

impl Running {
    async fn stop(self) -> Result<()> {
        drop(self.stop);
        Ok(self.task.await??)
    }
}

/// Writes one record for each key to a partition. The value is its number.
async fn write_keys(
    group: &Group<'_>,
    partition: i32,
    keys: impl IntoIterator<Item = impl ToString>,
) -> Result<()> {
    let producer = group.stage.client().await?.producer().build()?;
    let topic = producer.topic(&group.topic);
    for (number, key) in keys.into_iter().enumerate() {
        let (key, value) = (key.to_string(), number.to_string());
        let record = Record::new(&value).key(&key).partition(partition);
        topic.send(record).await?;
    }
    Ok(producer.close().await?)
}

async fn worker(group: &Group<'_>) -> Result<ottla::Worker> {
    Ok(group.member().await?.build()?.worker())
}

fn is_hot(record: &OwnedRecord) -> bool {
    record.key() == Some(b"hot")
}

/// Every `period`th key is `hot`, and the others are all different.
fn with_hot_key(count: usize, period: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |number| match number % period {
        0 => "hot".to_owned(),
        _ => number.to_string(),
    })
}
