//! Moving leaders and replicas between brokers.

use ottla_protocol::Code;
use ottla_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use ottla_protocol::messages::elect_leaders_request::TopicPartitions;
use ottla_protocol::messages::{
    AlterPartitionReassignmentsRequest, ElectLeadersRequest, ElectLeadersResponse,
    ListPartitionReassignmentsRequest,
};

use super::engine::{
    Answer, Route, Session, accepted, broker_ids, by_partition, partition, wire_brokers,
};
use super::{Admin, Call, Results};
use crate::{Partition, Result};

/// Well below the 10,000 records that a KRaft controller writes for one request.
const PARTITIONS_PER_REQUEST: usize = 1000;

/// The options of [`Admin::elect_leaders`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Election {
    is_unclean: bool,
}

/// A partition that is moving.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    /// The partition.
    pub partition: Partition,
    /// Its replicas meanwhile: the old and the new.
    pub replicas: Vec<i32>,
    /// Those that are catching up.
    pub adding: Vec<i32>,
    /// Those that go when they have.
    pub removing: Vec<i32>,
}

impl<T> Call<T, Election> {
    /// Gives each partition that has no leader any live replica, even one that is out of sync.
    /// The records that it lacks are lost.
    pub fn unclean(mut self) -> Self {
        self.options().is_unclean = true;
        self
    }
}

impl Admin {
    /// Makes each partition's first replica its leader. `false` means that no election was needed.
    pub fn elect_leaders(
        &self,
        partitions: impl IntoIterator<Item = Partition>,
    ) -> Call<Results<Partition, bool>, Election> {
        let items = partitions
            .into_iter()
            .map(|it| (it.clone(), Ok(it.index())));
        let items: Vec<_> = items.collect();
        self.call_with(Election::default(), async move |session, election| {
            let request = |batch: &[_]| {
                let topics = by_partition(batch, |name, indexes| {
                    let topic = TopicPartitions::default().with_topic(name);
                    topic.with_partitions(indexes)
                });
                ElectLeadersRequest::default()
                    .with_election_type(election.is_unclean.into())
                    .with_topic_partitions(Some(topics))
                    .with_timeout_ms(session.patience_ms())
                    .into()
            };
            let job = session.job("elect a leader for", items);
            let job = job.changing(|_| Route::Controller);
            let job = job.per_request(PARTITIONS_PER_REQUEST);
            job.run(request, |response, _| elected(response)).await
        })
    }

    /// Starts to move each partition to these brokers, of which the first is its preferred leader.
    /// [`Admin::list_reassignments`] shows it until it has arrived.
    pub fn reassign_partitions(
        &self,
        moves: impl IntoIterator<Item = (Partition, impl Into<Vec<i32>>)>,
    ) -> Call<Results<Partition>> {
        let moves = moves.into_iter().map(|(it, to)| (it, Some(to.into())));
        let moves = moves.collect();
        self.call(async move |session| session.reassign("reassign", moves).await)
    }

    /// Returns moving partitions to the replicas that they had.
    pub fn cancel_reassignments(
        &self,
        partitions: impl IntoIterator<Item = Partition>,
    ) -> Call<Results<Partition>> {
        let moves = partitions.into_iter().map(|it| (it, None)).collect();
        self.call(async move |session| {
            let cancelled = session.reassign("cancel the reassignment of", moves).await;
            cancelled.gone_is_done(&[Code::NoReassignmentInProgress])
        })
    }

    /// The partitions that are moving, in order.
    pub fn list_reassignments(&self) -> Call<Result<Vec<Reassignment>>> {
        self.call(async |session| {
            let request = ListPartitionReassignmentsRequest::default()
                .with_topics(None)
                .with_timeout_ms(session.patience_ms());
            let job = session.about("list", vec!["the reassignments"]);
            let listed = job.to(|_| Route::Controller).once(request, |response| {
                accepted(response.error_code, &response.error_message)?;
                let moving = response.topics.iter().flat_map(|topic| {
                    topic.partitions.iter().map(|it| Reassignment {
                        partition: partition(&topic.name, it.partition_index),
                        replicas: broker_ids(&it.replicas),
                        adding: broker_ids(&it.adding_replicas),
                        removing: broker_ids(&it.removing_replicas),
                    })
                });
                Ok(moving.collect::<Vec<_>>())
            });
            let mut moving = listed.await?;
            moving.sort_by(|a, b| a.partition.cmp(&b.partition));
            Ok(moving)
        })
    }
}

impl Session {
    async fn reassign(
        &self,
        verb: &str,
        moves: Vec<(Partition, Option<Vec<i32>>)>,
    ) -> Results<Partition> {
        let items = moves.into_iter().map(|(partition, brokers)| {
            let entry = ReassignablePartition::default()
                .with_partition_index(partition.index())
                .with_replicas(brokers.as_deref().map(wire_brokers));
            (partition, Ok(entry))
        });
        let job = self.job(verb, items).changing(|_| Route::Controller);
        job.per_request(PARTITIONS_PER_REQUEST)
            .run(
                |batch| {
                    let topics = by_partition(batch, |name, partitions| {
                        let topic = ReassignableTopic::default().with_name(name);
                        topic.with_partitions(partitions)
                    });
                    let request = AlterPartitionReassignmentsRequest::default().with_topics(topics);
                    request.with_timeout_ms(self.patience_ms()).into()
                },
                |response, _| {
                    accepted(response.error_code, &response.error_message)?;
                    let answers = response.responses.iter().flat_map(|topic| {
                        topic.partitions.iter().map(|it| {
                            let answer = accepted(it.error_code, &it.error_message);
                            (partition(&topic.name, it.partition_index), answer)
                        })
                    });
                    Ok(answers.collect())
                },
            )
            .await
    }
}

fn elected(response: ElectLeadersResponse) -> Answer<Vec<(Partition, Answer<bool>)>> {
    accepted(response.error_code, &None)?;
    let answers = response.replica_election_results.iter().flat_map(|topic| {
        topic.partition_result.iter().map(|it| {
            let answer = match Code::try_from_code(it.error_code) {
                Some(Code::ElectionNotNeeded) => Ok(false),
                _ => accepted(it.error_code, &it.error_message).map(|()| true),
            };
            (partition(&topic.topic, it.partition_id), answer)
        })
    });
    Ok(answers.collect())
}
