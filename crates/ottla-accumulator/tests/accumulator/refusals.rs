//! What becomes of a batch that a broker does not acknowledge.

use ottla_accumulator::{Idempotence, Output};
use ottla_protocol::messages::produce_response::{BatchIndexAndErrorMessage, NodeEndpoint};
use ottla_protocol::{Code, Kind, Outcome};

use crate::rig::*;

#[test]
fn a_passing_refusal_is_tried_again() {
    for code in [
        Code::ConcurrentTransactions,
        Code::BrokerNotAvailable,
        Code::UnknownServerError,
    ] {
        let mut rig = Rig::new(settings());
        let receipt = rig.send(0);
        rig.refuse(code);
        rig.wait(BACKOFF);
        rig.acknowledge();
        assert_eq!(offset_of(receipt), Some(0), "{code}");
    }
}

#[test]
fn without_idempotence_an_unexplained_error_is_not_tried_again() {
    let mut rig = rig_with(|settings| settings.idempotence = Idempotence::Off);
    let receipt = rig.send(0);
    rig.refuse(Code::UnknownServerError);
    assert_eq!(failure_of(receipt).outcome(), Some(Outcome::Unknown));
}

#[test]
fn only_an_idempotent_producer_is_told_to_do_without() {
    for (idempotence, is_told) in [(Idempotence::On, true), (Idempotence::Off, false)] {
        let mut rig = rig_with(|settings| settings.idempotence = idempotence);
        let receipt = rig.send(0);
        rig.refuse(Code::ClusterAuthorizationFailed);
        let message = failure_of(receipt).to_string();
        assert_eq!(message.contains("enable.idempotence"), is_told, "{message}");
    }
}

#[test]
fn blaming_a_record_does_not_undo_the_doubt_about_an_earlier_attempt() {
    let mut rig = Rig::new(settings());
    let receipts = rig.send_together::<2>(0);
    rig.reply(Err(connection_reset()));
    rig.wait(BACKOFF);
    let mut refusal = rig.refusal(Code::InvalidRecord);
    let answer = &mut refusal.responses[0].partition_responses[0];
    answer.error_message = Some("a key is missing".into());
    answer.record_errors = vec![BatchIndexAndErrorMessage::default().with_batch_index(1)];
    rig.reply(Ok(refusal));

    let [bystander, culprit] = receipts.map(failure_of);
    assert_eq!(culprit.kind(), Kind::InvalidRecord);
    assert_says(&bystander, "a key is missing");
    assert_eq!(bystander.outcome(), Some(Outcome::Unknown));
}

#[test]
fn of_two_answers_for_one_partition_the_error_counts() {
    for place_of_success in [0, 1] {
        let mut rig = Rig::new(settings());
        let receipt = rig.send(0);
        let mut reply = rig.refusal(Code::TopicAuthorizationFailed);
        let answers = &mut reply.responses[0].partition_responses;
        answers.insert(place_of_success, answers[0].clone().with_error_code(0));
        rig.reply(Ok(reply));
        assert_eq!(failure_of(receipt).kind(), Kind::Authorization);
    }
}

#[test]
fn a_new_leader_is_passed_on_with_its_own_address() {
    let mut rig = Rig::new(settings());
    rig.send(0);
    let node = |id: i32| {
        let node = NodeEndpoint::default().with_node_id(id.into());
        node.with_port(9090 + id)
    };
    let mut refusal = rig.refusal(Code::NotLeaderOrFollower);
    refusal.responses[0].partition_responses[0]
        .current_leader
        .leader_id = 2.into();
    rig.reply(Ok(refusal.with_node_endpoints(vec![node(1), node(2)])));
    assert!(rig.take(|it| matches!(it, Output::Hint(_, _, Some(at)) if at.endpoint.port == 9092)));
}

#[test]
fn a_batch_that_is_too_large_goes_again_in_halves() {
    let mut rig = Rig::new(settings());
    let receipts = rig.send_together::<20>(0);
    let queued = rig.intake.hurry();
    let whole = rig.in_flight[0].produce.batches[0].body.len();
    rig.refuse(Code::MessageTooLarge);

    let part = rig.in_flight[0].produce.batches[0].body.len();
    assert!((whole / 3..=whole / 2).contains(&part), "{part} of {whole}");
    rig.acknowledge();
    let unwritten = 20 - rig.logs.places().len() as u64;
    assert_eq!(rig.intake.unresolved_records(queued), unwritten);
    while !rig.in_flight.is_empty() {
        rig.acknowledge();
    }
    assert!(receipts.map(offset_of).into_iter().eq((0..20).map(Some)));
}

#[test]
fn min_insync_replicas_is_read_again_only_when_it_is_old() {
    let mut rig = Rig::new(settings());
    rig.send(0);
    let reads = [SECOND, 10 * SECOND, SECOND].map(|pause| {
        rig.refuse(Code::NotEnoughReplicas);
        rig.wait(pause);
        rig.take(|output| matches!(output, Output::ReadMinInsyncReplicas(_)))
    });
    assert_eq!(reads, [true, false, true]);
}
