//! What a Produce reply means for each of its batches.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use ottla_protocol::messages::ProduceResponse;
use ottla_protocol::messages::produce_response::PartitionProduceResponse;
use ottla_protocol::{Broker, BrokerId, Code, Failure, Kind, Leader, TopicPartition, Uuid, after};

use super::batch::Stage;
use super::identity::without_idempotence;
use super::{Dispatcher, Output, RequestId};
use crate::intake::{Ack, LaneId};

/// A reply's entries by topic name, topic id and partition. Each version leaves one of the first two
/// empty.
type Answers<'a> = BTreeMap<(&'a str, Uuid, i32), &'a PartitionProduceResponse>;

/// One batch of a request that has been answered.
#[derive(Debug, Clone, Copy)]
struct Sent {
    lane: LaneId,
    index: usize,
    broker: BrokerId,
    was_oldest: bool,
}

impl Dispatcher {
    /// Takes in the answer to [`Output::Produce`]. With `acks=0` a written request has no reply.
    pub fn on_produced(
        &mut self,
        id: RequestId,
        reply: Result<Option<ProduceResponse>, Failure>,
        now: Instant,
    ) {
        let Some((broker, lanes)) = self.requests.remove(&id) else {
            return;
        };
        self.brokers.entry(broker).or_default().on_reply(now);
        if let (Some(transactions), Err(failure)) = (&mut self.transactions, &reply) {
            transactions.on_write_failed(failure);
        }
        let response = reply.as_ref().ok().and_then(Option::as_ref);
        let answers = response.map(index_answers).unwrap_or_default();

        for (lane, topic_id) in lanes {
            let Some(sent) = self.land(id, lane) else {
                continue;
            };
            let place = self.partitions[&lane].lane.place.clone();
            let by_name = answers.get(&(place.topic.as_str(), Uuid::nil(), place.partition));
            match (
                &reply,
                by_name.or(answers.get(&("", topic_id, place.partition))),
            ) {
                (Ok(Some(response)), Some(answer)) => {
                    self.outputs.extend(leader_hint(&place, answer, response));
                    self.on_answer(sent, &place, answer, now);
                }
                (Ok(Some(_)), None) => {
                    let message = format!("broker {broker} left {place} out of its reply");
                    self.retry(
                        sent,
                        Failure::new(Kind::Protocol, message).unanswered(),
                        now,
                    );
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

    /// Takes a request's batch out of flight, unless it has expired or been recalled since.
    fn land(&mut self, id: RequestId, lane: LaneId) -> Option<Sent> {
        let partition = self.partitions.get_mut(&lane)?;
        let index = partition.sent_in(id)?;
        let stage = std::mem::replace(&mut partition.batches[index].stage, Stage::Waiting);
        let Stage::InFlight {
            broker, was_oldest, ..
        } = stage
        else {
            return None;
        };
        Some(Sent {
            lane,
            index,
            broker,
            was_oldest,
        })
    }

    fn on_answer(
        &mut self,
        sent: Sent,
        place: &TopicPartition,
        answer: &PartitionProduceResponse,
        now: Instant,
    ) {
        let Some(code) = Code::try_from_code(answer.error_code) else {
            let ack = Ack {
                base_offset: Some(answer.base_offset).filter(|offset| *offset >= 0),
                log_append_time: Some(answer.log_append_time_ms).filter(|time| *time >= 0),
            };
            return self.succeed(sent, ack, now);
        };
        let mut failure = self.describe(code, sent, place, answer);
        if may_follow_append(code) {
            failure = failure.unanswered();
        }
        match code {
            Code::DuplicateSequenceNumber => self.succeed(sent, Ack::default(), now),
            Code::OutOfOrderSequenceNumber | Code::UnknownProducerId => {
                self.on_sequence_refused(sent, failure, now)
            }
            Code::MessageTooLarge | Code::RecordListTooLarge => self.split(sent, &failure),
            Code::ClusterAuthorizationFailed | Code::UnsupportedForMessageFormat
                if self.is_idempotent() =>
            {
                self.fail(sent, &without_idempotence(&failure));
            }
            _ if !answer.record_errors.is_empty() => self.blame(sent, &failure, answer),
            Code::ConcurrentTransactions | Code::BrokerNotAvailable => {
                self.retry(sent, failure, now)
            }
            // Sending again is harmless only if the broker would recognise the batch.
            Code::UnknownServerError if self.is_idempotent() => self.retry(sent, failure, now),
            _ if code.is_retriable() => self.retry(sent, failure, now),
            _ => self.fail(sent, &failure),
        }
    }

    fn describe(
        &mut self,
        code: Code,
        sent: Sent,
        place: &TopicPartition,
        answer: &PartitionProduceResponse,
    ) -> Failure {
        let mut message = match code {
            Code::NotEnoughReplicas | Code::NotEnoughReplicasAfterAppend => {
                self.ask_for_min_insync_replicas(sent.lane);
                format!("{place} has fewer in-sync replicas than the topic's min.insync.replicas")
            }
            Code::MessageTooLarge => format!(
                "a record is larger than topic {}'s max.message.bytes",
                place.topic
            ),
            Code::RecordListTooLarge => format!(
                "a record is larger than topic {}'s segment.bytes",
                place.topic
            ),
            Code::TopicAuthorizationFailed => {
                format!(
                    "this client may not write to topic {}; check the topic's ACLs",
                    place.topic
                )
            }
            _ => format!("broker {} refused a batch for {place}", sent.broker),
        };
        if let Some(detail) = answer
            .error_message
            .as_ref()
            .filter(|detail| !detail.is_empty())
        {
            message = format!("{message}: {detail}");
        }
        Failure::refused(code, message).at_broker(Some(sent.broker))
    }

    fn succeed(&mut self, sent: Sent, ack: Ack, now: Instant) {
        if let Some(partition) = self.partitions.get_mut(&sent.lane) {
            partition.succeed(sent.index, ack, &self.intake, now);
        }
    }

    fn fail(&mut self, sent: Sent, failure: &Failure) {
        if let Some(partition) = self.partitions.get_mut(&sent.lane) {
            partition.batches[sent.index].may_be_written |= failure.is_unanswered();
            partition.fail(sent.index, failure, &self.intake);
        }
    }

    fn retry(&mut self, sent: Sent, failure: Failure, now: Instant) {
        let settings = &self.intake.settings;
        let Some(partition) = self.partitions.get_mut(&sent.lane) else {
            return;
        };
        self.needs_refresh = true;
        let batch = &mut partition.batches[sent.index];
        batch.may_be_written |= failure.is_unanswered();
        batch.failures = batch.failures.saturating_add(1);
        if batch.failures > settings.retries {
            let message = format!("gave up after {} retries (retries)", settings.retries);
            return self.fail(
                sent,
                &Failure::new(failure.kind(), message).after(Some(&failure)),
            );
        }
        tracing::debug!(%failure, "a batch will be sent again");
        if partition.leader == Some(sent.broker) {
            let until = after(now, settings.retry.delay(batch.failures, &mut self.rng));
            partition.backoff_until.get_or_insert(until);
        }
        partition.lane.set_trouble(Some(failure));
        partition.put_back(sent.index);
    }

    fn on_sequence_refused(&mut self, sent: Sent, failure: Failure, now: Instant) {
        let Some(partition) = self.partitions.get_mut(&sent.lane) else {
            return;
        };
        let batch = &partition.batches[sent.index];
        if batch.stamp.is_some() && (!sent.was_oldest || batch.stamp_is_void) {
            return partition.put_back(sent.index);
        }
        // A new epoch would abandon the transaction's earlier writes, or double this batch.
        if self.transactions.is_some() || batch.may_be_written || batch.stamp.is_none() {
            return self.fail(sent, &failure);
        }
        tracing::warn!(
            "{failure}; the broker has forgotten this producer or lost records that it had \
             acknowledged, so the producer goes on under a new epoch"
        );
        partition.void_stamp(sent.index);
        self.retry(sent, failure, now);
    }

    fn split(&mut self, sent: Sent, failure: &Failure) {
        let (Some(partition), Some(topic)) = (
            self.partitions.get_mut(&sent.lane),
            self.topics.get(&sent.lane.0),
        ) else {
            return;
        };
        let batch = &partition.batches[sent.index];
        if batch.records.len() == 1 {
            return self.fail(sent, failure);
        }
        let max_len = topic.lanes.shrink_batches(batch.plain_len);
        let parts = batch.split(max_len, topic.lanes.compression, &self.intake.budget);
        let behind = partition.batches.split_off(sent.index).into_iter().skip(1);
        partition.batches.extend(parts.into_iter().chain(behind));
        partition.put_back(sent.index);
    }

    /// Fails the records that the broker named with their own errors, and the rest as bystanders.
    fn blame(&mut self, sent: Sent, failure: &Failure, answer: &PartitionProduceResponse) {
        let Some(partition) = self.partitions.get_mut(&sent.lane) else {
            return;
        };
        let records = partition.batches[sent.index].records.clone();
        let culprits = answer.record_errors.iter().filter_map(|error| {
            let record = records.start.checked_add_signed(error.batch_index)?;
            let detail = error.batch_index_error_message.as_deref();
            records
                .contains(&record)
                .then_some((record, detail.unwrap_or("it is invalid")))
        });
        let message = "this record is valid, but it shared a batch with one that is not, and can be sent again";
        let bystander = Failure::new(Kind::Broker, message).after(Some(failure));

        let mut reasons: Vec<(Range<u32>, Failure)> = Vec::new();
        let mut next = records.start;
        for (record, detail) in culprits.collect::<BTreeMap<_, _>>() {
            let message = format!("the broker refused this record: {detail}");
            let code = failure.code().unwrap_or(Code::InvalidRecord);
            reasons.push((next..record, bystander.clone()));
            reasons.push((
                record..record + 1,
                Failure::refused(code, message).at_broker(failure.broker()),
            ));
            next = record + 1;
        }
        reasons.push((next..records.end, bystander));
        reasons.retain(|(records, _)| !records.is_empty());
        partition.fail_in_parts(sent.index, reasons, &self.intake);
    }
}

/// Whether a broker can give this error for a batch that it has already appended.
fn may_follow_append(code: Code) -> bool {
    matches!(
        code,
        Code::RequestTimedOut
            | Code::NotEnoughReplicasAfterAppend
            | Code::NotLeaderOrFollower
            | Code::KafkaStorageError
            | Code::NetworkException
            | Code::UnknownServerError
            | Code::Unknown(_)
    )
}

fn index_answers(response: &ProduceResponse) -> Answers<'_> {
    let mut answers = Answers::new();
    for topic in &response.responses {
        for answer in &topic.partition_responses {
            let known = answers
                .entry((topic.name.as_str(), topic.topic_id, answer.index))
                .or_insert(answer);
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
