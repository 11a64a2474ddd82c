//! Asking where partitions stand.

use std::future::poll_fn;
use std::task::Poll;

use ottla_protocol::{Failure, Kind, Landmark};
use tokio::time::timeout;

use super::ConsumerHandle;
use crate::config::Values;
use crate::{Error, Isolation, Partition, PartitionStatus, Result, Watermarks};

impl ConsumerHandle {
    /// The assigned partitions, with their positions and lags.
    pub fn assignment(&self) -> Vec<PartitionStatus> {
        let state = self.shared.lock();
        let statuses = state.fetcher.statuses().map(|status| PartitionStatus {
            partition: Partition(status.place),
            position: status.position,
            lag: status.lag,
            is_paused: status.is_paused,
        });
        statuses.collect()
    }

    /// The offset of an assigned partition's next record. After a seek by time or to an end, this
    /// waits until the leader has answered.
    pub async fn position(&self, partition: &Partition) -> Result<i64> {
        let limit = self.values(Values::api_timeout);
        let known = poll_fn(|cx| {
            let mut state = self.running()?;
            state.wake_on_news(cx.waker());
            let status = state.fetcher.status(&partition.0).map_err(Error::new)?;
            status
                .position
                .map_or(Poll::Pending, |position| Poll::Ready(Ok(position)))
        });
        timeout(limit, known).await.unwrap_or_else(|_| {
            let message = format!(
                "the position of {partition} is not known after {limit:?} (default.api.timeout.ms)"
            );
            let cause = self.shared.lock().fetcher.trouble(&partition.0);
            Err(Error::new(
                Failure::new(Kind::Timeout, message)
                    .in_partition(&partition.0)
                    .after(cause.as_ref()),
            ))
        })
    }

    /// Asks the leader of any partition where its log starts and ends.
    pub async fn watermarks(&self, partition: &Partition) -> Result<Watermarks> {
        let find = async |landmark| Ok(self.find(partition, landmark).await?.unwrap_or_default());
        let (earliest, latest) =
            tokio::try_join!(biased; find(Landmark::Earliest), find(Landmark::Latest))?;
        Ok(Watermarks { earliest, latest })
    }

    /// Asks for the offset of the first record at or after a time, in milliseconds since the Unix
    /// epoch. `None` if no record is that recent.
    pub async fn offset_at(&self, partition: &Partition, millis: i64) -> Result<Option<i64>> {
        self.find(partition, Landmark::Time(millis)).await
    }

    /// Asks how many offsets lie between an assigned partition's position and its readable end.
    pub async fn lag(&self, partition: &Partition) -> Result<u64> {
        let latest = self
            .find(partition, Landmark::Latest)
            .await?
            .unwrap_or_default();
        Ok(u64::try_from(latest - self.position(partition).await?).unwrap_or(0))
    }

    pub(crate) fn known_position(&self, partition: &Partition) -> Option<i64> {
        self.shared
            .lock()
            .fetcher
            .status(&partition.0)
            .ok()?
            .position
    }

    async fn find(&self, partition: &Partition, landmark: Landmark) -> Result<Option<i64>> {
        drop(self.running()?);
        let (isolation, limit) = self.values(|values| (values.isolation(), values.api_timeout()));
        let (cluster, pool) = (self.link.cluster.clone(), self.link.lookups.clone());
        let place = partition.0.clone();
        let read_committed = isolation == Isolation::ReadCommitted;
        let asked = async move {
            cluster
                .find_offset(&pool, &place, landmark, read_committed, limit)
                .await
        };
        let position = self.link.io.run(asked).await.map_err(Error::new)?;
        Ok(position.map(|position| position.offset))
    }
}
