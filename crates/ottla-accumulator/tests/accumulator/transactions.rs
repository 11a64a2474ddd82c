//! The rarer turns of a conversation with a transaction's coordinator.

use std::assert_matches;
use std::time::Duration;

use ottla_accumulator::{
    Idempotence, Output, Settings, TransactionEvent as Event, TransactionReply as Reply,
    TransactionRequest as Ask,
};
use ottla_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use ottla_protocol::messages::produce_response::BatchIndexAndErrorMessage;
use ottla_protocol::messages::{AddPartitionsToTxnResponse, EndTxnResponse};
use ottla_protocol::{Code, Failure, Kind, Outcome};

use crate::rig::*;

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

impl Rig {
    fn uninitialised() -> Self {
        Self::new(Settings {
            idempotence: Idempotence::Transactional {
                id: "billing".to_owned(),
                timeout: TRANSACTION_TIMEOUT,
            },
            ..settings()
        })
    }

    fn begun(is_v2: bool) -> Self {
        let mut rig = Self::uninitialised();
        rig.coordinate(Reply::Init(identity(7, 0), is_v2));
        rig.dispatcher.begin(rig.now);
        rig
    }

    /// A transaction whose one batch, of two records, is in flight.
    fn writing(is_v2: bool) -> Self {
        let mut rig = Self::begun(is_v2);
        rig.send_together::<2>(0);
        if !is_v2 {
            rig.coordinate(added(0));
        }
        rig
    }

    /// A transaction whose commit the coordinator has yet to answer.
    fn committing(is_v2: bool, limit: Duration) -> Self {
        let mut rig = Self::writing(is_v2);
        rig.acknowledge();
        rig.commit(limit);
        rig
    }

    /// The same, after a first try whose lost reply makes a new epoch prudent.
    fn committing_again() -> Self {
        let mut rig = Self::committing(false, TRANSACTION_TIMEOUT);
        assert!(rig.take(|output| matches!(output, Output::Coordinate(_))));
        let lost = Err(connection_reset());
        rig.dispatcher.on_transaction_reply(lost, rig.now);
        rig.wait(BACKOFF);
        rig
    }

    fn commit(&mut self, limit: Duration) {
        self.dispatcher.commit(Ok(Vec::new()), self.now + limit);
        self.poll();
    }

    fn coordinate(&mut self, reply: Reply) {
        assert!(self.take(|output| matches!(output, Output::Coordinate(_))));
        self.dispatcher.on_transaction_reply(Ok(reply), self.now);
        self.poll();
    }

    fn asks_for_epoch(&mut self) -> bool {
        self.take(|output| matches!(output, Output::Coordinate(Ask::Init(_))))
    }

    /// The one event that the application has been told.
    #[track_caller]
    fn event(&mut self) -> Event {
        let is_event = |output: &mut Output| matches!(output, Output::Transaction(_));
        let events = Vec::from_iter(self.outputs.extract_if(.., is_event));
        match <[Output; 1]>::try_from(events) {
            Ok([Output::Transaction(event)]) => event,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn failed_verdict(&mut self) -> Failure {
        match self.event() {
            Event::Decided(verdict) => verdict.unwrap_err(),
            other => panic!("{other:?}"),
        }
    }
}

fn added(error_code: i16) -> Reply {
    let partition =
        AddPartitionsToTxnPartitionResult::default().with_partition_error_code(error_code);
    let topic = AddPartitionsToTxnTopicResult::default().with_results_by_partition(vec![partition]);
    let response = AddPartitionsToTxnResponse::default();
    Reply::AddPartitions(response.with_results_by_topic_v3_and_below(vec![topic]))
}

fn ended(producer_id: i64, epoch: i16) -> Reply {
    let response = EndTxnResponse::default().with_producer_id(producer_id.into());
    Reply::End(response.with_producer_epoch(epoch))
}

fn not_ended(code: Code) -> Reply {
    Reply::End(EndTxnResponse::default().with_error_code(code.code()))
}

#[test]
fn a_producer_without_an_epoch_has_nothing_to_finish() {
    assert!(Rig::uninitialised().dispatcher.is_idle());
}

#[test]
fn a_dropped_producer_starts_no_renewal() {
    let mut rig = Rig::committing_again();
    rig.intake.shut(Failure::new(Kind::Closed, "closed"));
    rig.coordinate(ended(-1, -1));
    assert!(!rig.asks_for_epoch());
    assert!(rig.dispatcher.is_idle());
}

#[test]
fn a_renewal_on_its_way_is_finished_before_the_producer_goes() {
    let mut rig = Rig::committing_again();
    rig.coordinate(ended(-1, -1));
    assert_matches!(rig.event(), Event::Decided(Ok(())));
    assert!(!rig.dispatcher.is_idle());
    rig.coordinate(Reply::Init(identity(7, 1), false));
    assert!(rig.dispatcher.is_idle());
}

#[test]
fn a_writes_version_tells_the_broker_which_protocol_it_follows() {
    let versions = |is_v2| Rig::writing(is_v2).in_flight[0].produce.spoken();
    assert_eq!([false, true].map(versions), [3..=11, 12..=13]);
}

#[test]
fn a_partition_that_the_coordinator_leaves_out_is_not_written_to() {
    let mut rig = Rig::begun(false);
    rig.send(0);
    rig.coordinate(Reply::AddPartitions(AddPartitionsToTxnResponse::default()));
    rig.wait(BACKOFF);
    assert!(rig.in_flight.is_empty());
    rig.coordinate(added(0));
    assert_eq!(rig.in_flight.len(), 1);
}

#[test]
fn a_forbidden_transactional_id_stops_the_producer_and_fails_its_commit() {
    let mut rig = Rig::begun(false);
    rig.send(0);
    rig.coordinate(added(Code::TransactionalIdAuthorizationFailed.code()));
    assert!(rig.dispatcher.may_begin().is_err());
    rig.commit(SECOND);
    assert_eq!(rig.failed_verdict().kind(), Kind::Authorization);
    assert!(rig.dispatcher.may_begin().is_err());
}

#[test]
fn an_abort_has_one_verdict() {
    let mut rig = Rig::writing(true);
    rig.acknowledge();
    rig.dispatcher.abort(Failure::new(Kind::Aborted, "dropped"));
    rig.poll();
    rig.coordinate(ended(7, 1));
    assert_eq!(rig.failed_verdict().outcome(), Some(Outcome::NotWritten));
}

#[test]
fn an_invalid_record_fails_the_commit_by_that_name_whatever_its_place_in_the_batch() {
    let mut rig = Rig::writing(true);
    let mut refusal = rig.refusal(Code::InvalidRecord);
    let second = BatchIndexAndErrorMessage::default().with_batch_index(1);
    refusal.responses[0].partition_responses[0].record_errors = vec![second];
    rig.reply(Ok(refusal));
    rig.commit(SECOND);
    rig.coordinate(ended(7, 1));
    assert_eq!(rig.failed_verdict().kind(), Kind::InvalidRecord);
}

#[test]
fn a_commit_that_is_unanswered_when_a_closed_producer_gives_up_is_unknown() {
    let mut rig = Rig::committing(true, 2 * TRANSACTION_TIMEOUT);
    rig.intake.shut(Failure::new(Kind::Closed, "closed"));
    rig.poll();
    rig.wait(TRANSACTION_TIMEOUT);
    assert_eq!(rig.failed_verdict().outcome(), Some(Outcome::Unknown));
}

#[test]
fn a_refused_commit_has_failed_even_if_its_abort_is_slow() {
    let mut rig = Rig::committing(true, SECOND);
    rig.coordinate(not_ended(Code::TransactionAbortable));
    rig.wait(SECOND);
    assert_eq!(rig.failed_verdict().outcome(), Some(Outcome::NotWritten));
}

#[test]
fn a_commit_that_was_once_unanswered_is_in_doubt_until_its_abort_is_granted() {
    let mut rig = Rig::committing(true, SECOND);
    rig.coordinate(not_ended(Code::RequestTimedOut));
    rig.wait(BACKOFF);
    rig.coordinate(not_ended(Code::InvalidTxnState));
    rig.wait(SECOND);
    assert_matches!(rig.event(), Event::InDoubt(_));
    rig.coordinate(ended(7, 1));
    assert_eq!(rig.failed_verdict().outcome(), Some(Outcome::NotWritten));
}

#[test]
fn a_commit_that_may_still_arrive_is_shut_out_by_a_new_epoch() {
    for (code, is_renewed) in [(Code::RequestTimedOut, true), (Code::NotCoordinator, false)] {
        let mut rig = Rig::committing(false, SECOND);
        rig.coordinate(not_ended(code));
        rig.wait(BACKOFF);
        rig.coordinate(ended(-1, -1));
        assert_eq!(rig.asks_for_epoch(), is_renewed, "{code}");
    }
}

#[test]
fn a_write_that_may_still_arrive_is_shut_out_by_a_new_epoch() {
    let never_left = connection_reset().before_sending();
    for (failure, is_renewed) in [(connection_reset(), true), (never_left, false)] {
        let mut rig = Rig::writing(false);
        rig.reply(Err(failure));
        rig.wait(BACKOFF);
        rig.acknowledge();
        rig.commit(SECOND);
        rig.coordinate(ended(-1, -1));
        assert_eq!(rig.asks_for_epoch(), is_renewed);
        assert_eq!(rig.dispatcher.is_idle(), !is_renewed);
    }
}

#[test]
fn an_end_that_names_no_next_epoch_is_followed_by_a_request_for_one() {
    for (reply, is_renewed) in [(ended(7, -1), true), (ended(7, 1), false)] {
        let mut rig = Rig::committing(true, SECOND);
        rig.coordinate(reply);
        assert_eq!(rig.asks_for_epoch(), is_renewed);
    }
}
