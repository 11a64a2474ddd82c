//! Saying which topics matter, and hearing of each refresh.

use std::collections::BTreeSet;
use std::sync::Arc;

use ottla_protocol::{Metadata, TopicName};
use tokio::sync::Notify;

use crate::Cluster;
use crate::cluster::Urgency;

/// The metadata that one owner needs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Interest {
    /// The topics in use.
    pub topics: BTreeSet<TopicName>,
    /// Whether the broker may create those that are missing.
    pub create: bool,
    /// Whether every topic is needed, as for a pattern.
    pub all_topics: bool,
}

#[derive(Debug)]
pub(crate) struct Watcher {
    pub(crate) interest: Interest,
    pub(crate) news: Arc<Notify>,
}

/// One owner's interest in metadata, which lasts until this is dropped.
#[derive(Debug)]
pub struct Watch {
    cluster: Cluster,
    id: u64,
    news: Arc<Notify>,
}

impl Cluster {
    /// Starts a watch, with an interest in no topic.
    pub fn watch(&self) -> Watch {
        let news = Arc::new(Notify::new());
        let mut state = self.state();
        let id = state.next_watcher;
        state.next_watcher += 1;
        let watcher = Watcher {
            interest: Interest::default(),
            news: news.clone(),
        };
        state.watchers.insert(id, watcher);
        Watch {
            cluster: self.clone(),
            id,
            news,
        }
    }
}

impl Watch {
    /// Changes the interest. If `change` says that it added something, a refresh follows at once.
    pub fn change(&self, change: impl FnOnce(&mut Interest) -> bool) {
        let mut state = self.cluster.state();
        let watcher = state.watchers.get_mut(&self.id);
        let has_grown = watcher.is_some_and(|watcher| change(&mut watcher.interest));
        drop(state);
        if has_grown {
            self.cluster.refresh_by(Urgency::Now);
        }
    }

    /// Replaces the topics of interest.
    pub fn set_topics(&self, topics: BTreeSet<TopicName>) {
        self.change(|interest| {
            let has_grown = !topics.is_subset(&interest.topics);
            interest.topics = topics;
            has_grown
        });
    }

    /// Adds topics of interest, and asks for them alone. With a refresh for each, meeting a thousand
    /// topics one by one would fetch the metadata of half a million.
    pub fn look_up(&self, topics: BTreeSet<TopicName>) -> impl Future<Output = ()> + use<> {
        self.change(|interest| {
            interest.topics.extend(topics.iter().cloned());
            false
        });
        let cluster = self.cluster.clone();
        async move { cluster.load_topics(&topics).await }
    }

    /// Waits for the end of a refresh, even one that failed or changed nothing, or for a hint.
    /// Dropping the future loses nothing.
    pub async fn next(&self) -> Arc<Metadata> {
        self.news.notified().await;
        self.cluster.metadata()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.cluster.state().watchers.remove(&self.id);
    }
}
