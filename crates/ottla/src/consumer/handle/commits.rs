//! Committing offsets, and reading them back.

use std::future::poll_fn;
use std::task::Poll;

use ottla_connection::now;
use ottla_fetch::{CommitId, Fetcher};
use ottla_memory::lock;
use ottla_protocol::Failure;

use super::ConsumerHandle;
use crate::consumer::not_negative;
use crate::consumer::shared::{Lifecycle, Shared};
use crate::io::stopped;
use crate::{Error, Offset, Partition, Result};

/// Lets a commit go on in the background if its future is dropped.
struct AwaitedCommit<'a> {
    shared: &'a Shared,
    id: CommitId,
}

impl ConsumerHandle {
    /// Commits each partition's unbroken prefix of done records, and waits for the coordinator.
    ///
    /// Commits that overlap are merged, and one that would change nothing sends nothing.
    ///
    /// # Errors
    ///
    /// If the member has been removed from its group, this says so, and why.
    pub async fn commit(&self) -> Result<()> {
        self.commit_awaited(Fetcher::aim_at_done).await
    }

    /// Commits as [`ConsumerHandle::commit`] does, without waiting, and at most ten times a second
    /// however often it is called. A refusal is reported by the next poll.
    pub fn commit_in_background(&self) -> Result<()> {
        let mut state = self.running()?;
        state.fetcher.aim_at_done().map_err(Error::new)?;
        state.fetcher.commit_in_background();
        Ok(())
    }

    /// Commits these offsets of assigned partitions, whatever is done.
    ///
    /// An offset below one that was committed since the last seek is ignored, so that commits from
    /// several tasks cannot move the group back. To go back, seek first.
    pub async fn commit_offsets(&self, offsets: impl IntoIterator<Item = Offset>) -> Result<()> {
        let mut positions = Vec::new();
        for offset in offsets {
            not_negative(offset.offset).map_err(Error::new)?;
            positions.push((offset.partition.0.clone(), offset.position()));
        }
        self.commit_awaited(|fetcher| fetcher.aim_at(positions))
            .await
    }

    /// What the group has committed for a partition, once no open transaction could change that.
    pub async fn committed(&self, partition: &Partition) -> Result<Option<Offset>> {
        let (group_id, limit) = self.values(|values| (values.group.clone(), values.api_timeout()));
        let (Some(coordinator), Some(group_id)) = (self.link.coordinator.clone(), group_id) else {
            return Err(Error::config(
                "a consumer without group.id has no committed offsets",
            ));
        };
        let (cluster, places) = (self.link.cluster.clone(), [partition.0.clone()]);
        let asked = async move {
            cluster
                .retry(limit, || coordinator.committed(&group_id, &places))
                .await
        };
        let mut positions = self.link.io.run(asked).await.map_err(Error::new)?;
        let position = positions.pop().flatten();
        Ok(position.map(|at| Offset::new(partition.clone(), at.offset).metadata(at.metadata)))
    }

    /// Turns automatic commits on, whatever `enable.auto.commit` says.
    pub(crate) fn always_commit(&self) {
        let config = lock(&self.link.config).clone().auto_commit(true);
        if let Some(interval) = config.commit_interval() {
            self.shared.lock().fetcher.commit_every(interval);
        }
    }

    async fn commit_awaited(
        &self,
        aim: impl FnOnce(&mut Fetcher) -> Result<(), Failure>,
    ) -> Result<()> {
        let commit = {
            let mut state = self.running()?;
            aim(&mut state.fetcher).map_err(Error::new)?;
            AwaitedCommit {
                shared: &self.shared,
                id: state.fetcher.commit(now()),
            }
        };
        let committed = poll_fn(|cx| {
            let mut state = self.shared.lock();
            state.wake_on_news(cx.waker());
            match (
                state.fetcher.take_commit_result(commit.id),
                &state.lifecycle,
            ) {
                (Some(result), _) => Poll::Ready(result),
                (None, Lifecycle::Ended(_)) => Poll::Ready(Err(stopped())),
                (None, _) => Poll::Pending,
            }
        });
        committed.await.map_err(Error::new)
    }
}

impl Drop for AwaitedCommit<'_> {
    fn drop(&mut self) {
        self.shared.lock().fetcher.forget_commit(self.id);
    }
}
