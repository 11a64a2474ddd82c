use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_accumulator::Intake;
use ottla_cluster::Pool;
use tokio::sync::mpsc;

use super::driver::Driver;
use super::{Producer, Shared};
use crate::config::{Scope, Values};
use crate::{Advice, Client, Compression, Config, Error, Result, TransactionalProducer};

/// The settings of a producer, which start as its client's.
#[derive(Debug, Clone)]
#[must_use]
pub struct ProducerBuilder {
    client: Client,
    config: Config,
    topic_compression: BTreeMap<String, (Compression, Option<i32>)>,
}

impl ProducerBuilder {
    pub(crate) fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            config: Config::clone(&client.config),
            topic_compression: BTreeMap::new(),
        }
    }

    /// Sets a producer's property by its Kafka name.
    pub fn set(mut self, name: &str, value: impl AsRef<str>) -> Result<Self> {
        self.config
            .set_within(Scope::Producer, name, value.as_ref())?;
        Ok(self)
    }

    /// Compresses one topic with another codec or level than the rest.
    pub fn topic_compression(
        mut self,
        topic: impl Into<String>,
        compression: Compression,
        level: Option<i32>,
    ) -> Self {
        self.topic_compression
            .insert(topic.into(), (compression, level));
        self
    }

    /// Starts the producer.
    ///
    /// # Errors
    ///
    /// If settings contradict each other, or `transactional.id` is set.
    pub fn build(self) -> Result<Producer> {
        if self.config.values.transactional_id.is_some() {
            return Err(Error::config(
                "transactional.id is set, and this producer would write outside transactions; use \
                 build_transactional, or clear it with transactional.id=null",
            ));
        }
        self.start(None)
    }

    /// Starts a producer that writes only in transactions.
    ///
    /// It fences any earlier producer with this transactional id, and waits, up to `max.block.ms`,
    /// until the coordinator has ended that one's transaction.
    pub async fn transactional(self, id: impl Into<String>) -> Result<TransactionalProducer> {
        TransactionalProducer::start(self.start(Some(id.into()))?).await
    }

    /// As [`ProducerBuilder::transactional`], with the id that `transactional.id` gives.
    pub async fn build_transactional(self) -> Result<TransactionalProducer> {
        let id = self.config.values.transactional_id.clone();
        let id = id.ok_or_else(|| Error::config("transactional.id is not set"))?;
        self.transactional(id).await
    }

    /// The producer's settings that are unwise.
    pub fn advice(&self) -> Vec<Advice> {
        self.config.producer_advice()
    }

    pub(crate) fn values_mut(&mut self) -> &mut Values {
        &mut self.config.values
    }

    fn start(self, transactional_id: Option<String>) -> Result<Producer> {
        let Self {
            client,
            config,
            topic_compression,
        } = self;
        let options = config.for_connections()?;
        let settings = config.for_producer(transactional_id.clone(), &topic_compression)?;
        client.adviser.log(config.producer_advice());
        let max_block = config.values.max_block().min(settings.delivery_timeout);
        let intake = Arc::new(Intake::new(settings));
        let (commands, inbox) = mpsc::unbounded_channel();
        let may_create = config.values.allow_auto_create_topics();
        let pool = Pool::new(&client.cluster, options);
        let driver = Driver::new(pool.clone(), intake.clone(), transactional_id, may_create);
        let driver = driver.run(inbox);
        #[cfg(feature = "metrics")]
        let driver = {
            let intake = intake.clone();
            let snapshot = move || crate::ProducerMetrics::of(&intake);
            crate::insight::publishing(driver, &config, None, snapshot)
        };
        client.io.spawn(driver);

        let (partitioner, keys_refused_for) = config.choose_partitioner();
        let shared = Shared {
            intake,
            partitioner,
            keys_refused_for,
            clock: config.hooks.wall_clock,
            max_block,
            sticky_seed: client.cluster.rng().u32(..).into(),
            topics: Default::default(),
            callbacks: Default::default(),
            pool: pool.downgrade(),
            commands,
        };
        Ok(Producer {
            shared: Arc::new(shared),
        })
    }
}
