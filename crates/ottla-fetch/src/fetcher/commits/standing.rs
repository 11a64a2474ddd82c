//! As whom a consumer commits.

use ottla_protocol::{Failure, StrBytes};

/// The consumer's place in its group.
#[derive(Debug, Clone, Default)]
pub enum Standing {
    /// It chose its partitions itself, and commits as nobody in particular.
    #[default]
    Independent,
    /// It is a member.
    Member(Committer),
    /// It has not joined yet, or was removed for this reason.
    Outside(Option<Failure>),
}

/// A member as its commits name it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Committer {
    /// The member's id.
    pub member_id: StrBytes,
    /// Its `group.instance.id`.
    pub instance_id: Option<StrBytes>,
    /// The group's generation, or the member's epoch.
    pub generation: i32,
}

impl Standing {
    pub(super) fn generation(&self) -> Option<i32> {
        match self {
            Self::Member(member) => Some(member.generation),
            Self::Independent | Self::Outside(_) => None,
        }
    }
}
