use std::sync::Arc;

use fastrand::Rng;
use ottla_cluster::Cluster;

use crate::config::Adviser;
use crate::io::Io;
use crate::{Config, ConsumerBuilder, Error, Health, ProducerBuilder, Result};

/// A connection to a cluster, from which producers and consumers are built.
///
/// It is cheap to clone. They share its metadata and its I/O thread, and outlive it if it is dropped.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) config: Arc<Config>,
    pub(crate) cluster: Cluster,
    pub(crate) io: Io,
    pub(crate) adviser: Adviser,
}

impl Client {
    /// Connects to a cluster, given its bootstrap servers or a whole [`Config`].
    ///
    /// # Errors
    ///
    /// It fails as soon as every address has been tried once, and names the cause. To wait for a
    /// cluster that is still starting, set [`Config::wait_for_cluster`].
    pub async fn connect(config: impl Into<Config>) -> Result<Self> {
        let mut config = config.into();
        config.log_ignored();
        let (settings, io) = Self::prepare(&mut config)?;
        let seed = match config.hooks.seed {
            Some(seed) => seed,
            None => system_random()?,
        };
        let cluster = io
            .run(Cluster::connect(settings, Rng::with_seed(seed)))
            .await;
        Ok(Self {
            config: Arc::new(config),
            cluster: cluster.map_err(Error::new)?,
            io,
            adviser: Adviser::default(),
        })
    }

    /// Starts to build a producer, from the client's settings.
    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self)
    }

    /// Starts to build a consumer, from the client's settings.
    pub fn consumer(&self) -> ConsumerBuilder {
        ConsumerBuilder::new(self)
    }

    /// An admin client, with connections of its own that its clones share.
    ///
    /// It needs the `admin` feature.
    #[cfg(feature = "admin")]
    pub fn admin(&self) -> crate::admin::Admin {
        crate::admin::Admin::new(self)
    }

    /// Whether the cluster can be reached. It also asks the cluster again, in the background, so
    /// that a later call notices a change even in an idle client.
    pub fn health(&self) -> Health {
        Health::of_cluster(&self.cluster)
    }

    /// Checks the settings for connections, and finds the runtime that they will be made on.
    pub(crate) fn prepare(config: &mut Config) -> Result<(ottla_cluster::Settings, Io)> {
        config.hooks.security = config.for_security()?;
        let settings = config.for_cluster()?;
        let io = match config.hooks.runtime.clone() {
            Some(handle) => Io::on(handle),
            None => Io::start()?,
        };
        Ok((settings, io))
    }

    /// 128 bits that no other client has. They follow from the seed only if one was given.
    pub(crate) fn unique_id(&self) -> Result<u128> {
        match self.config.hooks.seed {
            Some(_) => Ok(self.cluster.rng().u128(..)),
            None => Ok(u128::from(system_random()?) << 64 | u128::from(system_random()?)),
        }
    }
}

fn system_random() -> Result<u64> {
    getrandom::u64().map_err(|error| Error::system("get random numbers", error))
}
