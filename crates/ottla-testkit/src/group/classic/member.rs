use bytes::{Buf, Bytes};
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, JoinGroupRequest, JoinGroupResponse, SyncGroupResponse,
};
use kafka_protocol::protocol::{Decodable, StrBytes};
use tokio::sync::oneshot;

use crate::ErrorCode;
use crate::ids::{Millis, TopicPartition};

/// Where the answer to a parked request goes. Nobody listens if the client has hung up.
pub(crate) type Parked<T> = oneshot::Sender<Result<T, ErrorCode>>;

#[derive(Debug)]
pub(super) struct Member {
    pub(super) client_id: String,
    pub(super) instance_id: Option<String>,
    /// Names and metadata, most preferred first.
    pub(super) protocols: Vec<(StrBytes, Bytes)>,
    pub(super) rebalance_timeout: Millis,
    pub(super) assignment: Bytes,
    pub(super) parked_join: Option<Parked<JoinGroupResponse>>,
    pub(super) parked_sync: Option<Parked<SyncGroupResponse>>,
    /// When the member is removed for not following its join with a `SyncGroup`.
    pub(super) sync_deadline: Option<Millis>,
    session_timeout: Millis,
    last_heard: Millis,
}

impl Member {
    pub(super) fn new(request: &JoinGroupRequest, client_id: &str, now: Millis) -> Self {
        let protocols = request.protocols.iter();
        // Version 0 has no rebalance time-out.
        let rebalance_timeout = match request.rebalance_timeout_ms {
            ..0 => request.session_timeout_ms,
            timeout => timeout,
        };
        Self {
            client_id: client_id.to_owned(),
            instance_id: request.group_instance_id.as_ref().map(StrBytes::to_string),
            protocols: protocols
                .map(|offer| (offer.name.clone(), offer.metadata.clone()))
                .collect(),
            rebalance_timeout: rebalance_timeout.into(),
            assignment: Bytes::new(),
            parked_join: None,
            parked_sync: None,
            sync_deadline: None,
            session_timeout: request.session_timeout_ms.into(),
            last_heard: now,
        }
    }

    pub(super) fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        let offer = self
            .protocols
            .iter()
            .find(|(name, _)| name.as_str() == protocol);
        offer.map(|(_, metadata)| metadata)
    }

    pub(super) fn renew_session(&mut self, now: Millis) {
        self.last_heard = now;
    }

    /// A member cannot send heartbeats behind a parked request, so its session does not run then.
    pub(super) fn deadline(&self) -> Option<Millis> {
        if self.parked_join.is_some() || self.parked_sync.is_some() {
            return None;
        }
        let session_end = self.last_heard + self.session_timeout;
        Some(
            self.sync_deadline
                .map_or(session_end, |deadline| deadline.min(session_end)),
        )
    }

    pub(super) fn answer_join(
        &mut self,
        answer: Result<JoinGroupResponse, ErrorCode>,
        now: Millis,
    ) {
        if let Some(parked) = self.parked_join.take() {
            let _ = parked.send(answer);
            self.renew_session(now);
        }
    }

    pub(super) fn answer_sync(
        &mut self,
        answer: Result<SyncGroupResponse, ErrorCode>,
        now: Millis,
    ) {
        if let Some(parked) = self.parked_sync.take() {
            let _ = parked.send(answer);
            self.renew_session(now);
        }
    }

    pub(super) fn fail_parked(&mut self, error: ErrorCode, now: Millis) {
        self.answer_join(Err(error), now);
        self.answer_sync(Err(error), now);
    }

    /// Empty unless the assignment is in the consumer protocol's layout.
    pub(super) fn assigned_partitions(&self) -> Vec<TopicPartition> {
        let mut bytes = self.assignment.clone();
        // Every version of the assignment starts as version 0 does.
        let decoded = bytes
            .try_get_i16()
            .map(|_| ConsumerProtocolAssignment::decode(&mut bytes, 0));
        let Ok(Ok(assignment)) = decoded else {
            return Vec::new();
        };
        let mut partitions = Vec::new();
        for entry in assignment.assigned_partitions {
            partitions.extend(
                entry
                    .partitions
                    .iter()
                    .map(|index| (entry.topic.to_string(), *index)),
            );
        }
        partitions.sort();
        partitions
    }
}
