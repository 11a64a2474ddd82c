use std::time::Duration;

use super::frame::RequestHeader;

/// The number of a kind of request in Kafka's protocol.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ApiKey(pub i16);

impl ApiKey {
    /// Produce.
    pub const PRODUCE: Self = Self(0);
    /// Fetch.
    pub const FETCH: Self = Self(1);
    /// OffsetCommit.
    pub const OFFSET_COMMIT: Self = Self(8);
    /// Heartbeat.
    pub const HEARTBEAT: Self = Self(12);
    /// AddPartitionsToTxn.
    pub const ADD_PARTITIONS_TO_TXN: Self = Self(24);
    /// EndTxn.
    pub const END_TXN: Self = Self(26);
    /// TxnOffsetCommit.
    pub const TXN_OFFSET_COMMIT: Self = Self(28);
}

/// What happens to a request that a [`Rule`] picks, or to its reply.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fault {
    /// The broker never sees the request.
    DropRequest(Afterwards),
    /// The broker acts on the request, and the client never sees the reply.
    DropReply(Afterwards),
    /// The broker gets the first half of the request, and the connection closes.
    CutRequest,
    /// The client gets the first half of the reply, and the connection closes.
    CutReply,
    /// The request is held, with those behind it. It arrives even if the client has hung up.
    DelayRequest(Duration),
    /// The reply is held, with those behind it.
    DelayReply(Duration),
}

/// What becomes of a connection once a frame was dropped. It cannot go on, because Kafka answers
/// strictly in order.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Afterwards {
    /// It closes at once.
    Close,
    /// It stays open, and all later frames in the same direction are dropped too.
    Silence,
}

/// A fault, and the requests that suffer it. Requests are counted from 1, over all connections,
/// from the moment that the rule is injected.
#[derive(Clone, Debug, Eq, PartialEq)]
#[must_use]
pub struct Rule {
    pub(super) schedule: Schedule,
    pub(super) fault: Fault,
    api: ApiKey,
    client_id: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Schedule {
    Nth(u64),
    Every(u64),
}

impl Rule {
    /// Fires once, on the `n`-th request of this kind. If that request's connection ends before
    /// the fault could strike, the next request takes its place.
    ///
    /// # Panics
    /// If `n` is 0.
    pub fn nth(n: u64, api: ApiKey, fault: Fault) -> Self {
        Self::new(Schedule::Nth(n), api, fault)
    }

    /// Fires on every `n`-th request of this kind.
    ///
    /// # Panics
    /// If `n` is 0.
    pub fn every(n: u64, api: ApiKey, fault: Fault) -> Self {
        Self::new(Schedule::Every(n), api, fault)
    }

    /// Sees only requests with this `client.id`, so that tests can share a cluster.
    pub fn client_id(mut self, client_id: &str) -> Self {
        self.client_id = Some(client_id.to_owned());
        self
    }

    fn new(schedule: Schedule, api: ApiKey, fault: Fault) -> Self {
        let (Schedule::Nth(n) | Schedule::Every(n)) = schedule;
        assert!(n > 0, "requests are counted from 1");
        Self {
            schedule,
            fault,
            api,
            client_id: None,
        }
    }

    pub(super) fn concerns(&self, request: &RequestHeader<'_>) -> bool {
        let client_id = self.client_id.as_ref().map(String::as_bytes);
        self.api == request.api && client_id.is_none_or(|wanted| wanted == request.client_id)
    }
}
