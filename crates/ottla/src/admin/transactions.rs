//! Transactions, and the producers that a partition remembers.

use std::fmt;
use std::time::Duration;

use ottla_protocol::messages::describe_producers_request::TopicRequest;
use ottla_protocol::messages::describe_producers_response::ProducerState;
use ottla_protocol::messages::{
    DescribeProducersRequest, DescribeProducersResponse, DescribeTransactionsRequest,
    ListTransactionsRequest, TransactionalId, describe_transactions_response,
};

use super::engine::{Answer, Route, accepted, by_partition, names, partition};
use super::{Admin, Call, Listing, Results};
use crate::Partition;

/// A transactional id, as the list of all shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedTransaction {
    /// The `transactional.id`.
    pub id: String,
    /// The producer id that goes with it.
    pub producer_id: i64,
    /// Where its latest transaction stands.
    pub state: TransactionState,
}

/// A transactional id and its latest transaction.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionDescription {
    /// The `transactional.id`.
    pub id: String,
    /// The producer id that goes with it.
    pub producer_id: i64,
    /// The epoch that fences earlier producers.
    pub producer_epoch: i16,
    /// Where the transaction stands.
    pub state: TransactionState,
    /// How long it may stay open before the coordinator aborts it.
    pub timeout: Duration,
    /// When it began, in milliseconds since the Unix epoch.
    pub started: Option<i64>,
    /// The partitions in which it is open, in order.
    pub partitions: Vec<Partition>,
    /// The broker that coordinates it.
    pub coordinator: i32,
}

/// Where a transaction stands. It is displayed by Kafka's name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransactionState {
    /// None has begun.
    Empty,
    /// It is open.
    Ongoing,
    /// It is committed, and its partitions are being told.
    PrepareCommit,
    /// It is aborted, and its partitions are being told.
    PrepareAbort,
    /// It is being aborted, to fence its producer.
    PrepareEpochFence,
    /// It is committed.
    CompleteCommit,
    /// It is aborted.
    CompleteAbort,
    /// The broker names a state that this version does not know.
    Unknown,
}

/// An idempotent or transactional producer that has written to a partition lately.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActiveProducer {
    /// Its producer id.
    pub id: i64,
    /// Its epoch.
    pub epoch: i16,
    /// The sequence number of its last record.
    pub last_sequence: i32,
    /// The timestamp of its last record, in milliseconds since the Unix epoch.
    pub last_timestamp: i64,
    /// The first offset of its open transaction. No `read_committed` consumer gets past it.
    pub open_transaction: Option<i64>,
}

impl Admin {
    /// Every transactional id that this client may describe, in order. It needs Kafka 3.0.
    pub fn list_transactions(&self) -> Call<Listing<ListedTransaction>> {
        self.call(async |session| {
            let (verb, request) = (
                "list the transactions of",
                ListTransactionsRequest::default(),
            );
            let listing = session.ask_every_broker(verb, Some("3.0"), request, |response| {
                accepted(response.error_code, &None)?;
                let listed = response
                    .transaction_states
                    .iter()
                    .map(|it| ListedTransaction {
                        id: it.transactional_id.to_string(),
                        producer_id: it.producer_id.0,
                        state: TransactionState::named(&it.transaction_state),
                    });
                Ok(listed.map(|it| (it.id.clone(), it)).collect())
            });
            listing.await
        })
    }

    /// Describes transactional ids. It needs Kafka 3.0.
    pub fn describe_transactions(
        &self,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<Results<String, TransactionDescription>> {
        let ids = names(ids);
        self.call(async move |session| {
            let job = session.about("describe transactional id", ids).since("3.0");
            job.to(|id| Route::TransactionCoordinator(id.clone()))
                .run(
                    |batch| {
                        let ids = batch
                            .iter()
                            .map(|(id, ())| TransactionalId(id.clone().into()));
                        let request = DescribeTransactionsRequest::default();
                        request.with_transactional_ids(ids.collect()).into()
                    },
                    |response, asked| {
                        let answers = response.transaction_states.iter().map(|it| {
                            (
                                it.transactional_id.to_string(),
                                description(it, asked.broker()),
                            )
                        });
                        Ok(answers.collect())
                    },
                )
                .await
        })
    }

    /// The producers that each partition's leader remembers, by id. It needs Kafka 2.8.
    pub fn describe_producers(
        &self,
        partitions: impl IntoIterator<Item = Partition>,
    ) -> Call<Results<Partition, Vec<ActiveProducer>>> {
        let items = partitions
            .into_iter()
            .map(|it| (it.clone(), Ok(it.index())));
        let items: Vec<_> = items.collect();
        self.call(async move |session| {
            let request = |batch: &[_]| {
                let topics = by_partition(batch, |name, indexes| {
                    let topic = TopicRequest::default().with_name(name);
                    topic.with_partition_indexes(indexes)
                });
                DescribeProducersRequest::default()
                    .with_topics(topics)
                    .into()
            };
            let job = session.job("describe the producers of", items).since("2.8");
            let job = job.to(Route::leader);
            job.run(request, |response, _| Ok(producers(response)))
                .await
        })
    }
}

impl TransactionState {
    fn named(name: &str) -> Self {
        match name {
            "Empty" => Self::Empty,
            "Ongoing" => Self::Ongoing,
            "PrepareCommit" => Self::PrepareCommit,
            "PrepareAbort" => Self::PrepareAbort,
            "PrepareEpochFence" => Self::PrepareEpochFence,
            "CompleteCommit" => Self::CompleteCommit,
            "CompleteAbort" => Self::CompleteAbort,
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for TransactionState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

fn description(
    transaction: &describe_transactions_response::TransactionState,
    coordinator: i32,
) -> Answer<TransactionDescription> {
    accepted(transaction.error_code, &None)?;
    let partitions = transaction.topics.iter().flat_map(|it| {
        let indexes = it.partitions.iter();
        indexes.map(|index| partition(&it.topic, *index))
    });
    let mut partitions: Vec<_> = partitions.collect();
    partitions.sort();
    Ok(TransactionDescription {
        id: transaction.transactional_id.to_string(),
        producer_id: transaction.producer_id.0,
        producer_epoch: transaction.producer_epoch,
        state: TransactionState::named(&transaction.transaction_state),
        timeout: Duration::from_millis(transaction.transaction_timeout_ms.try_into().unwrap_or(0)),
        started: Some(transaction.transaction_start_time_ms).filter(|millis| *millis >= 0),
        partitions,
        coordinator,
    })
}

fn producers(response: DescribeProducersResponse) -> Vec<(Partition, Answer<Vec<ActiveProducer>>)> {
    let answers = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let mut producers: Vec<_> = it.active_producers.iter().map(producer).collect();
            producers.sort_by_key(|producer| producer.id);
            let answer = accepted(it.error_code, &it.error_message).map(|()| producers);
            (partition(&topic.name, it.partition_index), answer)
        })
    });
    answers.collect()
}

fn producer(state: &ProducerState) -> ActiveProducer {
    ActiveProducer {
        id: state.producer_id.0,
        // Only this reply has it in 32 bits.
        epoch: state.producer_epoch as i16,
        last_sequence: state.last_sequence,
        last_timestamp: state.last_timestamp,
        open_transaction: Some(state.current_txn_start_offset).filter(|offset| *offset >= 0),
    }
}
