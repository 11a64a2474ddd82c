//! What an ACL says, and filters that select ACLs. The enums are numbered as on the wire.

use std::fmt;

/// Allows or denies a principal one operation on some resources.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Acl {
    /// What it is about.
    pub resource: AclResource,
    /// Whom it is about, such as `User:alice`, or `User:*` for everyone.
    pub principal: String,
    /// The address that they connect from, or `*` for any.
    pub host: String,
    /// What they do.
    pub operation: AclOperation,
    /// Whether they may.
    pub permission: AclPermission,
}

/// The resources that an ACL is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct AclResource {
    /// What they are.
    pub kind: AclResourceKind,
    /// Their name, or the start of it. A literal `*` stands for all.
    pub name: String,
    /// Which of the two it is.
    pub pattern: AclPattern,
}

/// A kind of resource that ACLs guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AclResourceKind {
    /// One that this version does not know.
    Unknown = 0,
    /// A topic.
    Topic = 2,
    /// A group.
    Group = 3,
    /// The cluster itself.
    Cluster = 4,
    /// A transactional id.
    TransactionalId = 5,
    /// A delegation token.
    DelegationToken = 6,
    /// A user, for whom delegation tokens are made.
    User = 7,
}

/// How an ACL's name is compared with a resource's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AclPattern {
    /// In a way that this version does not know.
    Unknown = 0,
    /// It is the whole name.
    Literal = 3,
    /// It is the start of the name.
    Prefixed = 4,
}

/// Something that a client does to a resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AclOperation {
    /// One that this version does not know.
    Unknown = 0,
    /// Every operation.
    All = 2,
    /// Consuming from a topic, or being in a group.
    Read = 3,
    /// Producing to a topic, or under a transactional id.
    Write = 4,
    /// Creating a topic.
    Create = 5,
    /// Deleting a topic, its records, or a group.
    Delete = 6,
    /// Adding partitions, or changing ACLs, users and replicas.
    Alter = 7,
    /// Seeing that it exists, and its state.
    Describe = 8,
    /// What brokers ask of each other.
    ClusterAction = 9,
    /// Reading its settings.
    DescribeConfigs = 10,
    /// Changing its settings.
    AlterConfigs = 11,
    /// Producing with idempotence, before Kafka 2.8.
    IdempotentWrite = 12,
    /// Making delegation tokens for a user.
    CreateTokens = 13,
    /// Seeing a user's delegation tokens.
    DescribeTokens = 14,
    /// Taking part in a two-phase commit (KIP-939).
    TwoPhaseCommit = 15,
}

/// Whether an ACL allows or denies. A denial wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AclPermission {
    /// Something that this version does not know.
    Unknown = 0,
    /// It denies.
    Deny = 2,
    /// It allows.
    Allow = 3,
}

/// Selects the ACLs that meet all its conditions. One made from an [`Acl`] selects that alone.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct AclFilter {
    pub(super) kind: Option<AclResourceKind>,
    pub(super) name: Option<String>,
    /// With a name and no pattern, it selects whatever applies to the resource of that name.
    pub(super) pattern: Option<AclPattern>,
    pub(super) principal: Option<String>,
    pub(super) host: Option<String>,
    pub(super) operation: Option<AclOperation>,
    pub(super) permission: Option<AclPermission>,
}

impl Acl {
    /// Allows `principal` an operation, from any host.
    pub fn allow(principal: impl Into<String>, operation: AclOperation, on: AclResource) -> Self {
        Self {
            resource: on,
            principal: principal.into(),
            host: "*".to_owned(),
            operation,
            permission: AclPermission::Allow,
        }
    }

    /// Denies `principal` an operation, from any host.
    pub fn deny(principal: impl Into<String>, operation: AclOperation, on: AclResource) -> Self {
        Self {
            permission: AclPermission::Deny,
            ..Self::allow(principal, operation, on)
        }
    }

    /// Applies only to connections from this IP address.
    #[must_use]
    pub fn host(mut self, address: impl Into<String>) -> Self {
        self.host = address.into();
        self
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AclResource {
            kind,
            name,
            pattern,
        } = &self.resource;
        write!(
            f,
            "{:?} {} from {} ",
            self.permission, self.principal, self.host
        )?;
        write!(f, "to {:?} {kind:?} {name} ({pattern:?})", self.operation)
    }
}

impl AclResource {
    /// The resource of this kind and name.
    pub fn new(kind: AclResourceKind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            pattern: AclPattern::Literal,
        }
    }

    /// A topic.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::new(AclResourceKind::Topic, name)
    }

    /// A group.
    pub fn group(id: impl Into<String>) -> Self {
        Self::new(AclResourceKind::Group, id)
    }

    /// A transactional id.
    pub fn transactional_id(id: impl Into<String>) -> Self {
        Self::new(AclResourceKind::TransactionalId, id)
    }

    /// The cluster itself.
    pub fn cluster() -> Self {
        Self::new(AclResourceKind::Cluster, "kafka-cluster")
    }

    /// Every resource of its kind whose name starts with this one's.
    #[must_use]
    pub fn prefixed(mut self) -> Self {
        self.pattern = AclPattern::Prefixed;
        self
    }
}

impl AclFilter {
    /// Every ACL.
    pub fn all() -> Self {
        Self {
            kind: None,
            name: None,
            pattern: None,
            principal: None,
            host: None,
            operation: None,
            permission: None,
        }
    }

    /// Those about resources of this kind.
    pub fn kind(mut self, kind: AclResourceKind) -> Self {
        self.kind = Some(kind);
        self
    }

    /// Those that were written for just this name and pattern.
    pub fn resource(self, resource: AclResource) -> Self {
        Self {
            pattern: Some(resource.pattern),
            ..self.affecting(resource)
        }
    }

    /// Those that apply to this resource: by its name, by a prefix of it, or by `*`.
    pub fn affecting(mut self, resource: AclResource) -> Self {
        (self.name, self.pattern) = (Some(resource.name), None);
        self.kind(resource.kind)
    }

    /// Those that name this principal.
    pub fn principal(mut self, principal: impl Into<String>) -> Self {
        self.principal = Some(principal.into());
        self
    }

    /// Those that name this host.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.host = Some(host.into());
        self
    }

    /// Those that name this operation.
    pub fn operation(mut self, operation: AclOperation) -> Self {
        self.operation = Some(operation);
        self
    }

    /// Those that allow, or those that deny.
    pub fn permission(mut self, permission: AclPermission) -> Self {
        self.permission = Some(permission);
        self
    }
}

impl From<Acl> for AclFilter {
    fn from(acl: Acl) -> Self {
        Self::all()
            .resource(acl.resource)
            .principal(acl.principal)
            .host(acl.host)
            .operation(acl.operation)
            .permission(acl.permission)
    }
}
