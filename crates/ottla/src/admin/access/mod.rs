//! Who may use the cluster, for what, and how much.

pub(super) mod acl;
mod acl_calls;
pub(super) mod quotas;
#[cfg(feature = "sasl")]
pub(super) mod scram;
