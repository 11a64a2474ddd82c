//! What to do about a batch that was not acknowledged: send it again, split it, or fail it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use ottla_protocol::messages::produce_response::PartitionProduceResponse;
use ottla_protocol::{Code, Failure, Kind, TopicPartition, after};

use super::Dispatcher;
use super::identity::without_idempotence;
use super::replies::Sent;

/// A leader's move costs a retry or two, and is no news.
const FAILURES_WORTH_A_WARNING: u32 = 5;

impl Dispatcher {
    pub(super) fn on_refusal(
        &mut self,
        sent: Sent,
        code: Code,
        place: &TopicPartition,
        answer: &PartitionProduceResponse,
        now: Instant,
    ) {
        let mut message = self.describe(code, sent, place, now);
        if let Some(detail) = &answer.error_message
            && !detail.is_empty()
        {
            message = format!("{message}: {detail}");
        }
        let mut failure = Failure::refused(code, message).at_broker(Some(sent.flight.broker));
        if may_follow_append(code) {
            failure = failure.unanswered();
        }
        match code {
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

    pub(super) fn fail(&mut self, sent: Sent, failure: &Failure) {
        if let Some(partition) = self.partitions.get_mut(&sent.lane) {
            partition.batches[sent.index].may_be_written |= failure.is_unanswered();
            partition.fail(sent.index, failure, &self.intake);
        }
    }

    pub(super) fn retry(&mut self, sent: Sent, failure: Failure, now: Instant) {
        let settings = &self.intake.settings;
        let Some(partition) = self.partitions.get_mut(&sent.lane) else {
            return;
        };
        self.needs_refresh = true;
        let batch = &mut partition.batches[sent.index];
        batch.may_be_written |= failure.is_unanswered();
        // A request that never left, such as one held for a SASL renewal that failed, was no try.
        let was_tried = failure.is_unanswered() || failure.code().is_some();
        batch.failures = batch.failures.saturating_add(was_tried.into());
        if batch.failures > settings.retries {
            let message = format!("gave up after {} retries (retries)", settings.retries);
            let exhausted = Failure::new(failure.kind(), message).after(Some(&failure));
            return self.fail(sent, &exhausted);
        }
        if batch.failures != FAILURES_WORTH_A_WARNING {
            tracing::debug!(%failure, "a batch will be sent again");
        } else if let Some(others) = self.warnings.permit(now) {
            tracing::warn!("a batch keeps failing, and will be sent again: {failure}{others}");
        }
        if partition.leader == Some(sent.flight.broker) {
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
        if batch.stamp.is_some() && (!sent.flight.was_oldest || batch.stamp_is_void) {
            return partition.put_back(sent.index);
        }
        // A new epoch would abandon a transaction's earlier writes, write on past records that the
        // broker has lost, or double this batch.
        let may_have_lost_records = failure.code() == Some(Code::OutOfOrderSequenceNumber);
        let leaves_gap = self.intake.settings.gapless && may_have_lost_records;
        if self.transactions.is_some()
            || leaves_gap
            || batch.may_be_written
            || batch.stamp.is_none()
        {
            return self.fail(sent, &failure);
        }
        if let Some(others) = self.warnings.permit(now) {
            tracing::warn!(
                "{failure}; the broker has forgotten this producer or lost records that it had \
                 acknowledged, so the producer goes on under a new epoch{others}"
            );
        }
        partition.void_stamp(sent.index);
        self.retry(sent, failure, now);
    }

    fn split(&mut self, sent: Sent, failure: &Failure) {
        let (Some(partition), Some(topic)) = (
            self.partitions.get_mut(&sent.lane),
            self.topics.get(&sent.lane.topic),
        ) else {
            return;
        };
        let batch = &partition.batches[sent.index];
        if batch.records.len() == 1 {
            return self.fail(sent, failure);
        }
        let max_len = topic.lanes.shrink_batches(batch.plain_len);
        let parts = batch.split(max_len, topic.lanes.compression, &self.intake.budget);
        partition.replace(sent.index, parts);
    }

    /// Fails the records that the broker named with their own errors, and the rest as bystanders.
    fn blame(&mut self, sent: Sent, failure: &Failure, answer: &PartitionProduceResponse) {
        let Some(partition) = self.partitions.get_mut(&sent.lane) else {
            return;
        };
        let batch = &mut partition.batches[sent.index];
        batch.may_be_written |= failure.is_unanswered();
        let records = batch.records.clone();
        let culprits = answer.record_errors.iter().filter_map(|error| {
            let record = records.start.checked_add_signed(error.batch_index)?;
            let detail = error.batch_index_error_message.as_deref();
            // Kafka 2.4 gives the reason only for the batch as a whole.
            let detail = detail.or(answer.error_message.as_deref());
            let detail = detail.unwrap_or("it is invalid");
            records.contains(&record).then_some((record, detail))
        });
        let message = "this record is valid, but it shared a batch with one that is not, \
                       and can be sent again";
        let bystander = Failure::new(Kind::Broker, message).after(Some(failure));

        let mut reasons: Vec<(Range<u32>, Failure)> = Vec::new();
        let mut next = records.start;
        for (record, detail) in culprits.collect::<BTreeMap<_, _>>() {
            let message = format!("the broker refused this record: {detail}");
            let code = failure.code().unwrap_or(Code::InvalidRecord);
            let culprit = Failure::refused(code, message).at_broker(failure.broker());
            reasons.push((next..record, bystander.clone()));
            reasons.push((record..record + 1, culprit));
            next = record + 1;
        }
        reasons.push((next..records.end, bystander));
        reasons.retain(|(records, _)| !records.is_empty());
        partition.fail_in_parts(sent.index, reasons, &self.intake);
    }

    fn describe(&mut self, code: Code, sent: Sent, place: &TopicPartition, now: Instant) -> String {
        let topic = &place.topic;
        match code {
            Code::NotEnoughReplicas | Code::NotEnoughReplicasAfterAppend => {
                let value = self.min_insync_replicas(sent.lane, now);
                let value = value.map(|value| format!("={value}")).unwrap_or_default();
                format!(
                    "{place} has fewer in-sync replicas than the topic's min.insync.replicas{value}"
                )
            }
            Code::MessageTooLarge => {
                format!("a record is larger than topic {topic}'s max.message.bytes")
            }
            Code::RecordListTooLarge => {
                format!("a record is larger than topic {topic}'s segment.bytes")
            }
            Code::TopicAuthorizationFailed => {
                format!("this client may not write to topic {topic}; check the topic's ACLs")
            }
            _ => format!("broker {} refused a batch for {place}", sent.flight.broker),
        }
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
