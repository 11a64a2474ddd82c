//! What a Produce reply means for each of its batches.

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_protocol::messages::ProduceResponse;
use ottla_protocol::messages::produce_response::PartitionProduceResponse;
use ottla_protocol::{Broker, Code, Failure, Kind, Leader, TopicPartition, Uuid};

use super::batch::Flight;
use super::{Dispatcher, Output, RequestId};
use crate::intake::{Ack, LaneId, Quantity};

/// A reply's entries by topic and partition.
type Answers<'a> = BTreeMap<(TopicKey<'a>, i32), &'a PartitionProduceResponse>;

/// A topic, as the reply's version names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TopicKey<'a> {
    Id(Uuid),
    Name(&'a str),
}

/// One batch of a request that has been answered.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sent {
    pub(super) lane: LaneId,
    pub(super) index: usize,
    pub(super) flight: Flight,
}

impl Dispatcher {
    /// Takes in the answer to [`Output::Produce`]. With `acks=0` a written request has no reply.
    pub fn on_produced(
        &mut self,
        id: RequestId,
        reply: Result<Option<ProduceResponse>, Failure>,
        now: Instant,
    ) {
        let Some(request) = self.requests.remove(&id) else {
            return;
        };
        let broker = request.broker;
        if reply.is_ok() {
            let latency = now.saturating_duration_since(request.sent_at);
            self.intake
                .meters()
                .add_time(Quantity::RequestLatency, latency);
        }
        self.brokers.entry(broker).or_default().on_reply(now);
        if let (Some(transactions), Err(failure)) = (&mut self.transactions, &reply) {
            transactions.on_write_failed(failure);
        }
        let response = reply.as_ref().ok().and_then(Option::as_ref);
        let answers = response.map(index_answers).unwrap_or_default();

        for (lane, topic_id) in request.lanes {
            let Some(partition) = self.partitions.get_mut(&lane) else {
                continue;
            };
            let Some((index, flight)) = partition.land(id) else {
                continue;
            };
            let place = partition.lane.place.clone();
            let keys = [TopicKey::Id(topic_id), TopicKey::Name(place.topic.as_str())];
            let answer = keys
                .into_iter()
                .find_map(|key| answers.get(&(key, place.partition)));
            let sent = Sent {
                lane,
                index,
                flight,
            };
            match (&reply, answer) {
                (Ok(Some(response)), Some(answer)) => {
                    self.outputs.extend(leader_hint(&place, answer, response));
                    self.on_answer(sent, &place, answer, now);
                }
                (Ok(Some(_)), None) => {
                    let message = format!("broker {broker} left {place} out of its reply");
                    let failure = Failure::new(Kind::Protocol, message).unanswered();
                    self.retry(sent, failure, now);
                }
                (Ok(None), _) => self.succeed(sent, Ack::default(), now),
                (Err(failure), _) if failure.is_retriable() => {
                    self.retry(sent, failure.clone(), now)
                }
                (Err(failure), _) => self.fail(sent, failure),
            }
            self.review(lane, now);
        }
    }

    fn on_answer(
        &mut self,
        sent: Sent,
        place: &TopicPartition,
        answer: &PartitionProduceResponse,
        now: Instant,
    ) {
        let ack = Ack {
            base_offset: Some(answer.base_offset).filter(|offset| *offset >= 0),
            log_append_time: Some(answer.log_append_time_ms).filter(|time| *time >= 0),
        };
        match Code::try_from_code(answer.error_code) {
            None => self.succeed(sent, ack, now),
            Some(Code::DuplicateSequenceNumber) => self.succeed(sent, Ack::default(), now),
            Some(code) => self.on_refusal(sent, code, place, answer, now),
        }
    }

    fn succeed(&mut self, sent: Sent, ack: Ack, now: Instant) {
        if let Some(partition) = self.partitions.get_mut(&sent.lane) {
            partition.succeed(sent.index, ack, &self.intake, now);
        }
    }
}

fn index_answers(response: &ProduceResponse) -> Answers<'_> {
    let mut answers = Answers::new();
    for topic in &response.responses {
        let key = match topic.topic_id.is_nil() {
            true => TopicKey::Name(topic.name.as_str()),
            false => TopicKey::Id(topic.topic_id),
        };
        for answer in &topic.partition_responses {
            let known = answers.entry((key, answer.index)).or_insert(answer);
            // Of two answers for one partition, a success is the one not to be trusted.
            if known.error_code == 0 {
                *known = answer;
            }
        }
    }
    answers
}

fn leader_hint(
    place: &TopicPartition,
    answer: &PartitionProduceResponse,
    response: &ProduceResponse,
) -> Option<Output> {
    let leader = Leader::from_wire(
        answer.current_leader.leader_id.0,
        answer.current_leader.leader_epoch,
    );
    let id = leader.broker?;
    let node = response
        .node_endpoints
        .iter()
        .find(|node| node.node_id.0 == id);
    let at = node.and_then(|node| Broker::from_wire(&node.host, node.port, node.rack.as_deref()));
    Some(Output::Hint(place.clone(), leader, at))
}
