//! A steady flow of records into every partition.

use std::time::Duration;

use ottla::Record;
use ottla_tests::Result;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Group, PARTITIONS};

/// Each value is its record's partition and offset, as in `2 17`.
#[derive(Debug)]
pub(crate) struct Traffic {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<i64>>,
}

impl Traffic {
    pub(crate) async fn start(group: &Group<'_>, interval: Duration) -> Result<Self> {
        Self::start_at(group, interval, 0).await
    }

    /// For partitions that have `offset` records already.
    pub(crate) async fn start_at(
        group: &Group<'_>,
        interval: Duration,
        mut offset: i64,
    ) -> Result<Self> {
        let producer = group.stage.client().await?.producer().build()?;
        let topic = producer.topic(&group.topic);
        let (stop, mut stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            while timeout(interval, &mut stopped).await.is_err() {
                for partition in 0..PARTITIONS as i32 {
                    let value = format!("{partition} {offset}");
                    topic.send(Record::new(&value).partition(partition)).await?;
                }
                offset += 1;
            }
            producer.close().await?;
            Ok(offset)
        });
        Ok(Self { stop, task })
    }

    /// Gives how many records each partition has.
    pub(crate) async fn stop(self) -> Result<i64> {
        drop(self.stop);
        self.task.await?
    }
}
