//! Committing after each poll without waiting, so that a coordinator that is down holds up no
//! records. One commit is on its way at a time, and the next covers all the polls since.

use std::collections::BTreeMap;
use std::mem::take;
use std::pin::Pin;
use std::time::Duration;

use anyhow::Result;
use ottla::{ConsumerHandle, Lost, Partition};
use tokio::time::timeout;

use super::events::{Event, Position, Summary};

type Offsets = BTreeMap<Partition, i64>;

pub(super) struct Commits {
    handle: ConsumerHandle,
    /// Where the polls ended that no commit covers yet.
    waiting: Offsets,
    current: Option<Commit>,
}

struct Commit {
    offsets: Offsets,
    result: Pin<Box<dyn Future<Output = ottla::Result<()>>>>,
}

impl Commits {
    pub(super) fn new(handle: ConsumerHandle) -> Self {
        Self {
            handle,
            waiting: Offsets::new(),
            current: None,
        }
    }

    pub(super) fn add(&mut self, poll: &[Summary<'_>]) {
        for summary in poll {
            let partition = Partition::new(summary.topic, summary.partition);
            self.waiting.insert(partition, summary.max_offset + 1);
        }
    }

    /// Waits for the next commit's result, and prints it. Dropping the future loses nothing.
    pub(super) async fn advance(&mut self) -> Result<()> {
        if self.current.is_none() && self.waiting.is_empty() {
            return std::future::pending().await;
        }
        let commit = self.current.get_or_insert_with(|| {
            let handle = self.handle.clone();
            Commit {
                offsets: take(&mut self.waiting),
                result: Box::pin(async move { handle.commit().await }),
            }
        });
        let error = commit.result.as_mut().await.err();
        let offsets = take(&mut commit.offsets);
        self.current = None;
        print(&offsets, error.map(|error| error.to_string()))
    }

    /// Commits all that is left, and prints that it failed if it takes longer than `limit`.
    pub(super) async fn finish(&mut self, limit: Duration) -> Result<()> {
        self.recall();
        if self.waiting.is_empty() {
            return Ok(());
        }
        if let Ok(printed) = timeout(limit, self.advance()).await {
            return printed;
        }
        self.recall();
        let error = format!("the coordinator did not confirm the commit within {limit:?}");
        print(&take(&mut self.waiting), Some(error))
    }

    /// Prints that the lost partitions' commits have failed.
    pub(super) fn give_up(&mut self, lost: &Lost) -> Result<()> {
        self.recall();
        let failed = lost.iter().filter_map(|it| self.waiting.remove_entry(it));
        print(&failed.collect(), Some(lost.cause().to_string()))
    }

    /// Stops waiting for the current commit, and leaves its offsets to the next.
    fn recall(&mut self) {
        if let Some(mut commit) = self.current.take() {
            commit.offsets.append(&mut self.waiting);
            self.waiting = commit.offsets;
        }
    }
}

fn print(offsets: &Offsets, error: Option<String>) -> Result<()> {
    if offsets.is_empty() {
        return Ok(());
    }
    let positions = offsets.iter().map(|(partition, offset)| Position {
        topic: partition.topic(),
        partition: partition.index(),
        offset: *offset,
    });
    let committed = Event::OffsetsCommitted {
        offsets: positions.collect(),
        success: error.is_none(),
        error,
    };
    committed.print()
}
