//! As whom a consumer commits.

use ottla_protocol::{Committer, Failure};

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

impl Standing {
    pub(super) fn generation(&self) -> Option<i32> {
        match self {
            Self::Member(member) => Some(member.generation),
            Self::Independent | Self::Outside(_) => None,
        }
    }
}
