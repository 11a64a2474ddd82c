//! The producer id of an idempotent producer without transactions.

use std::time::Instant;

use ottla_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use ottla_protocol::{Code, Failure, Kind};
use ottla_records::Stamp;

#[derive(Debug, Default)]
pub(super) struct Identity {
    state: State,
    failures: u32,
    pub(super) trouble: Option<Failure>,
}

#[derive(Debug, Default, Clone, Copy)]
enum State {
    /// Not needed yet.
    #[default]
    Absent,
    Needed {
        not_before: Option<Instant>,
    },
    Requested,
    /// With a sequence of 0.
    Known(Stamp),
}

impl Identity {
    /// Notes that records are on their way.
    pub(super) fn need(&mut self) {
        if let State::Absent = self.state {
            self.state = State::Needed { not_before: None };
        }
    }

    /// Notes that no record is waiting, so that an idle producer does not ask for ever.
    pub(super) fn stop_asking(&mut self) {
        if let State::Needed { .. } = self.state {
            self.state = State::Absent;
        }
    }

    /// The first stamp for a partition that may not use `spent` again. Brokers keep the epoch by
    /// partition, so it rises here without a request, and other partitions go on as they are
    /// (KIP-360).
    pub(super) fn other_than(&mut self, spent: Option<Stamp>) -> Option<Stamp> {
        if let (State::Known(current), Some(spent)) = (self.state, spent)
            && (current.producer_id, current.epoch) == (spent.producer_id, spent.epoch)
        {
            self.advance();
        }
        self.need();
        match self.state {
            State::Known(current) => Some(current),
            _ => None,
        }
    }

    /// Moves to an epoch that no partition has used, or to a new producer id when they run out.
    pub(super) fn advance(&mut self) {
        if let State::Known(current) = self.state {
            self.state = match current.epoch.checked_add(1) {
                Some(epoch) => State::Known(Stamp { epoch, ..current }),
                None => State::Absent,
            };
        }
    }

    pub(super) fn poll(&mut self, now: Instant) -> Option<InitProducerIdRequest> {
        let State::Needed { not_before } = self.state else {
            return None;
        };
        if not_before.is_some_and(|at| now < at) {
            return None;
        }
        self.state = State::Requested;
        let request = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_transaction_timeout_ms(i32::MAX);
        Some(request)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Needed { not_before } => not_before,
            _ => None,
        }
    }

    /// Fails if the broker refuses idempotence. The next record asks again, in case that was mended.
    pub(super) fn on_reply(
        &mut self,
        reply: Result<InitProducerIdResponse, Failure>,
        retry_at: impl FnOnce(u32) -> Instant,
    ) -> Result<(), Failure> {
        match reply.and_then(|response| read_identity(&response)) {
            Ok(stamp) => {
                *self = Self::default();
                self.state = State::Known(stamp);
            }
            Err(failure)
                if failure.is_retriable() || failure.code() == Some(Code::UnknownServerError) =>
            {
                self.failures += 1;
                let not_before = Some(retry_at(self.failures));
                self.state = State::Needed { not_before };
                self.trouble = Some(without_idempotence(&failure));
            }
            Err(failure) => {
                *self = Self::default();
                return Err(without_idempotence(&failure));
            }
        }
        Ok(())
    }
}

pub(crate) fn read_identity(response: &InitProducerIdResponse) -> Result<Stamp, Failure> {
    let refused = |code| Failure::refused(code, "the broker gave no producer id");
    if let Some(code) = Code::try_from_code(response.error_code) {
        return Err(refused(code));
    }
    Stamp::first(response.producer_id.0, response.producer_epoch)
        .ok_or_else(|| refused(Code::UnknownServerError))
}

/// Adds the way out to a broker's refusal of idempotence. A broker that is out of reach, or that
/// does not know the client, has not refused that.
pub(super) fn without_idempotence(cause: &Failure) -> Failure {
    if cause.is_retriable() || matches!(cause.kind(), Kind::Authentication | Kind::Config) {
        return cause.clone();
    }
    let message = "the broker refuses idempotent writes; allow them, or set enable.idempotence=false \
                   and accept that a retry may write a record twice";
    Failure::new(cause.kind(), message).after(Some(cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(epoch: i16) -> Identity {
        let mut identity = Identity::default();
        let response = InitProducerIdResponse::default()
            .with_producer_id(7.into())
            .with_producer_epoch(epoch);
        identity.on_reply(Ok(response), |_| Instant::now()).unwrap();
        identity
    }

    #[test]
    fn a_spent_epoch_is_never_given_again() {
        let mut identity = known(0);
        let first = identity.other_than(None).unwrap();
        let second = identity.other_than(Some(first.advanced(9))).unwrap();
        assert_eq!((second.epoch, second.sequence), (1, 0));
        assert_eq!(identity.other_than(Some(first)), Some(second));
    }

    #[test]
    fn the_last_epoch_is_followed_by_a_new_producer_id() {
        let mut identity = known(i16::MAX);
        let last = identity.other_than(None);
        assert_eq!(identity.other_than(last), None);
        assert!(identity.poll(Instant::now()).is_some());
    }
}
