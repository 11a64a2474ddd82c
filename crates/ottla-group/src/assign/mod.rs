//! The assignors of the classic protocol.

mod balance;
mod custom;
mod flow;
mod job;
mod roster;
mod simple;
mod sticky;

use std::fmt;
use std::sync::Arc;

use ottla_protocol::StrBytes;

pub use self::custom::{CustomAssignor, Subscriber};
pub use self::job::{AssignmentDone, AssignmentJob};
pub(crate) use self::job::{Outcome, Round};
use crate::settings::text;
use crate::wire::UserData;

/// A way to share partitions among members. The group picks one that every member offers.
#[derive(Clone)]
pub enum Assignor {
    /// `cooperative-sticky`: like [`Assignor::Sticky`], but members keep reading during a
    /// rebalance, and a partition that moves has no owner for one round.
    CooperativeSticky,
    /// `range`: each topic is cut into runs, one for each of its subscribers.
    Range,
    /// `roundrobin`: the partitions of all topics are dealt out in turn.
    RoundRobin,
    /// `sticky`: as even as the subscriptions allow, moving as few partitions as that allows.
    Sticky,
    /// The user's own.
    Custom(Arc<dyn CustomAssignor>),
}

impl fmt::Debug for Assignor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CooperativeSticky => "CooperativeSticky",
            Self::Range => "Range",
            Self::RoundRobin => "RoundRobin",
            Self::Sticky => "Sticky",
            Self::Custom(_) => "Custom",
        })
    }
}

/// An assignor with its properties read once, so that no user code runs on the protocol task.
#[derive(Debug, Clone)]
pub(crate) struct Strategy {
    pub(crate) name: StrBytes,
    pub(crate) is_cooperative: bool,
    pub(crate) user_data: UserData,
    assignor: Assignor,
}

impl Strategy {
    pub(crate) fn new(assignor: &Assignor) -> Self {
        let (name, is_cooperative, user_data) = match assignor {
            Assignor::CooperativeSticky => ("cooperative-sticky", true, UserData::Generation),
            Assignor::Range => ("range", false, UserData::Unused),
            Assignor::RoundRobin => ("roundrobin", false, UserData::Unused),
            Assignor::Sticky => ("sticky", false, UserData::LastAssignment),
            Assignor::Custom(custom) => (custom.name(), custom.is_cooperative(), UserData::Unused),
        };
        Self {
            name: text(name),
            is_cooperative,
            user_data,
            assignor: assignor.clone(),
        }
    }
}
