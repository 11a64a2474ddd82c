//! Whether, and as whom, offsets may be committed.

use ottla_protocol::{Committer, Failure};

/// A member's place in its group.
#[derive(Debug, Clone)]
pub enum Standing {
    /// In the group. During a rejoin this is the last generation, until SyncGroup has ended.
    Member(Committer),
    /// Not joined, or removed and why. Two reasons are equal if their kinds and codes are.
    Outside(Option<Failure>),
}

impl PartialEq for Standing {
    fn eq(&self, other: &Self) -> bool {
        let gist = |failure: &Failure| (failure.kind(), failure.code());
        match (self, other) {
            (Self::Member(ours), Self::Member(theirs)) => ours == theirs,
            (Self::Outside(ours), Self::Outside(theirs)) => {
                ours.as_ref().map(gist) == theirs.as_ref().map(gist)
            }
            _ => false,
        }
    }
}
