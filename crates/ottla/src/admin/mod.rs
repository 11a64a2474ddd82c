//! The admin client: topics, settings, groups, the cluster, and who may use it.
//!
//! ```
//! use ottla::admin::NewTopic;
//!
//! # async fn manage(client: ottla::Client) -> ottla::Result<()> {
//! let admin = client.admin();
//! admin.ensure_topics([NewTopic::new("orders").partitions(12)]).await.all()?;
//!
//! for (group, lag) in admin.lag(["billing", "shipping"]).await {
//!     match lag.and_then(|lag| lag.total()) {
//!         Ok(total) => println!("{group} is {total} behind"),
//!         Err(error) => eprintln!("{error}"),
//!     }
//! }
//! # Ok(()) }
//! ```

mod access;
mod call;
mod cluster;
mod configs;
mod engine;
mod groups;
mod replicas;
mod results;
mod topics;
mod transactions;

use ottla_cluster::Pool;

pub use self::access::acl::{
    Acl, AclFilter, AclOperation, AclPattern, AclPermission, AclResource, AclResourceKind,
};
pub use self::access::quotas::{QuotaChange, QuotaEntity, Quotas};
#[cfg(feature = "sasl")]
pub use self::access::scram::{NewScramCredential, ScramCredential, ScramMechanism};
pub use self::call::{Call, Validation};
pub use self::cluster::{Broker, ClusterDescription, Feature, LogDir, StoredReplica};
pub use self::configs::{ConfigChange, ConfigEntry, ConfigResource, ConfigSource, Configs};
pub use self::groups::describe::{GroupDescription, GroupMember, GroupState, ListedGroup};
pub use self::groups::lag::{GroupLag, PartitionLag};
pub use self::groups::remove::MemberId;
pub use self::replicas::{Election, Reassignment};
pub use self::results::{Listing, Results};
pub use self::topics::create::NewTopic;
pub use self::topics::describe::{PartitionDescription, TopicDescription};
pub use self::topics::grow::NewPartitions;
pub use self::topics::offsets::{At, FoundOffset};
pub use self::transactions::{
    ActiveProducer, ListedTransaction, TransactionDescription, TransactionState,
};
use crate::Client;

/// Inspects and changes a cluster. It comes from [`Client::admin`], and is cheap to clone.
///
/// Each method gives a [`Call`], which finds the brokers that can answer, and tries again through
/// elections and broken connections until its deadline. A call about several things gives
/// [`Results`], in which each succeeds or fails by itself.
///
/// If a change fails after an attempt that was never answered, the error's
/// [`outcome`](crate::Error::outcome) is unknown. A removal that then finds nothing left succeeds.
#[derive(Debug, Clone)]
pub struct Admin {
    client: Client,
    pool: Pool,
    /// For changes, so that one that waits for other brokers holds up no question.
    parking_pool: Pool,
}

impl Admin {
    pub(crate) fn new(client: &Client) -> Self {
        let options = client.cluster.connection_options().clone();
        Self {
            client: client.clone(),
            pool: Pool::new(&client.cluster, options.clone()),
            parking_pool: Pool::new(&client.cluster, options),
        }
    }
}
