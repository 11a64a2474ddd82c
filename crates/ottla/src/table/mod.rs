//! A compacted topic as a map.

mod follower;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use self::follower::{Follower, Goal};
use crate::io::stopped;
use crate::{
    ConsumerBuilder, ConsumerHandle, ConsumerMetrics, Decoder, Error, Health, Isolation,
    OffsetReset, Result, Start,
};

/// The latest value of each key of a topic, kept up to date by a task on the caller's runtime.
///
/// Clones share the map, and the task ends with the last of them. A tombstone removes its key.
///
/// ```
/// use ottla::Text;
///
/// # async fn look_up(client: ottla::Client) -> ottla::Result<()> {
/// let prices = client.consumer().load_table("prices", Text, Text).await?;
/// if let Some(price) = prices.get("apples")? {
///     println!("apples cost {price}");
/// }
/// # Ok(()) }
/// ```
pub struct Table<K, V>(Arc<Shared<K, V>>);

struct Shared<K, V> {
    rows: Arc<Rows<K, V>>,
    consumer: ConsumerHandle,
    /// Makes a reader that finds where the topic ends.
    surveyor: ConsumerBuilder,
    goals: mpsc::UnboundedSender<Goal>,
    _following: JoinSet<()>,
}

type Rows<K, V> = RwLock<HashMap<K, Row<V>>>;

struct Row<V> {
    /// A value that cannot be decoded must not leave the one before it standing.
    value: Result<Arc<V>>,
    partition: i32,
}

impl ConsumerBuilder {
    /// Reads all of a topic into a map, and returns once that has caught up. It joins no group and
    /// commits nothing. A record whose key is null or cannot be decoded is logged and left out.
    ///
    /// # Errors
    ///
    /// If the topic does not exist or cannot be read, or the builder has been given others to read.
    pub async fn load_table<K, V>(
        self,
        topic: &str,
        keys: impl Decoder<K> + 'static,
        values: impl Decoder<V> + 'static,
    ) -> Result<Table<K, V>>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        if !self.reads_nothing() {
            let message =
                "a table reads all of its own topic; do not subscribe or assign before it";
            return Err(Error::config(message));
        }
        let builder = self.auto_commit(false).offset_reset(OffsetReset::Earliest);
        let consumer = builder.clone().assign_topic(topic, Start::Earliest);
        let consumer = consumer.build()?;
        // Acknowledged records may lie behind an open transaction.
        let surveyor = builder.isolation(Isolation::ReadUncommitted);

        let (rows, handle) = (Arc::<Rows<K, V>>::default(), consumer.handle());
        let (goals, wanted) = mpsc::unbounded_channel();
        let mut following = JoinSet::new();
        following.spawn(Follower::new(rows.clone(), keys, values).run(consumer, wanted));
        let table = Table(Arc::new(Shared {
            rows,
            consumer: handle,
            surveyor: surveyor.assign_topic(topic, Start::Latest),
            goals,
            _following: following,
        }));
        table.catch_up().await?;
        Ok(table)
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    /// The key's latest value.
    ///
    /// # Errors
    ///
    /// If that value could not be decoded.
    pub fn get<Q>(&self, key: &Q) -> Result<Option<Arc<V>>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let rows = self.rows();
        rows.get(key).map(|row| row.value.clone()).transpose()
    }

    /// Every key with its latest value, at one moment and in no order.
    pub fn entries(&self) -> Vec<(K, Result<Arc<V>>)>
    where
        K: Clone,
    {
        let rows = self.rows();
        let entries = rows.iter().map(|(key, it)| (key.clone(), it.value.clone()));
        entries.collect()
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.rows().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Waits until the map holds everything that was written before this call. It asks the leaders
    /// on connections of its own, so it is not meant for every read.
    ///
    /// # Errors
    ///
    /// If a partition cannot be read. While the cluster is out of reach, it waits.
    pub async fn catch_up(&self) -> Result<()> {
        let mut surveyor = self.0.surveyor.clone().build_reader()?;
        while let Some(records) = surveyor.poll().await? {
            records.done();
        }
        let (reached, reaching) = oneshot::channel();
        // If the task is gone, the goal is dropped, which the receiver sees.
        let _ = self.0.goals.send(Goal::new(surveyor.assignment(), reached));
        drop(surveyor);
        let gone = |_| Err(Error::new(stopped()));
        reaching.await.unwrap_or_else(gone)
    }

    /// What keeps the table from following its topic.
    pub fn health(&self) -> Health {
        self.0.consumer.health()
    }

    /// The figures of its consumer, whose lag says how far behind the table is.
    pub fn metrics(&self) -> ConsumerMetrics {
        self.0.consumer.metrics()
    }

    fn rows(&self) -> RwLockReadGuard<'_, HashMap<K, Row<V>>> {
        self.0.rows.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}
