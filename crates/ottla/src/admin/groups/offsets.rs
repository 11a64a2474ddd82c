//! Reading and changing what groups have committed.

use ottla_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ottla_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use ottla_protocol::messages::{
    GroupId, OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse,
    OffsetFetchResponse,
};
use ottla_protocol::{Code, Failure, Kind, offset_fetch};

use crate::admin::engine::{
    Answer, Route, Session, accepted, by_partition, left_out, names, partition, text,
};
use crate::admin::{Admin, Call, Results};
use crate::consumer::not_negative;
use crate::{Offset, Partition};

/// A coordinator writes a request's offsets as one batch, which must fit `message.max.bytes`.
const OFFSETS_PER_REQUEST: usize = 1000;

impl Admin {
    /// What each group has committed, by partition. A group that does not exist has nothing.
    pub fn committed_offsets(
        &self,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<Results<String, Vec<Offset>>> {
        let groups = names(groups);
        self.call(async move |session| session.committed(groups).await)
    }

    /// Commits offsets for a group that has no members, and creates the group if need be.
    pub fn set_offsets(
        &self,
        group: impl Into<String>,
        offsets: impl IntoIterator<Item = Offset>,
    ) -> Call<Results<Partition>> {
        let group = group.into();
        let offsets = offsets.into_iter();
        let items: Vec<_> = offsets
            .map(|it| (it.partition.clone(), commit(&it)))
            .collect();
        self.call(async move |session| {
            let request = |batch: &[_]| {
                let topics = by_partition(batch, |name, partitions| {
                    let topic = OffsetCommitRequestTopic::default().with_name(name);
                    topic.with_partitions(partitions)
                });
                OffsetCommitRequest::default()
                    .with_group_id(GroupId(group.clone().into()))
                    .with_generation_id_or_member_epoch(-1)
                    .with_topics(topics)
                    .into()
            };
            let job = session.job(format!("set the offset of group {group} in"), items);
            let job = job.changing(|_| Route::group(&group));
            let job = job.per_request(OFFSETS_PER_REQUEST);
            job.run(request, |response, _| Ok(stored(response))).await
        })
    }

    /// Deletes a group's offsets in topics that none of its members reads.
    pub fn delete_offsets(
        &self,
        group: impl Into<String>,
        partitions: impl IntoIterator<Item = Partition>,
    ) -> Call<Results<Partition>> {
        let group = group.into();
        let items = partitions.into_iter().map(|partition| {
            let entry = OffsetDeleteRequestPartition::default();
            let entry = entry.with_partition_index(partition.index());
            (partition, Ok(entry))
        });
        let items: Vec<_> = items.collect();
        self.call(async move |session| {
            let request = |batch: &[_]| {
                let topics = by_partition(batch, |name, partitions| {
                    let topic = OffsetDeleteRequestTopic::default().with_name(name);
                    topic.with_partitions(partitions)
                });
                OffsetDeleteRequest::default()
                    .with_group_id(GroupId(group.clone().into()))
                    .with_topics(topics)
                    .into()
            };
            let job = session.job(format!("delete the offset of group {group} in"), items);
            let job = job.changing(|_| Route::group(&group));
            let job = job.per_request(OFFSETS_PER_REQUEST);
            let deleted = job.run(request, |response, _| deleted(response)).await;
            // A group goes with its last offset.
            deleted.gone_is_done(&[Code::GroupIdNotFound])
        })
    }
}

impl Session {
    pub(super) async fn committed(&self, groups: Vec<String>) -> Results<String, Vec<Offset>> {
        let request = |group: &String, (): &()| {
            // An open transaction must not hold up whoever watches the group.
            let mut request = offset_fetch(group, &[]).with_require_stable(false);
            request.groups.iter_mut().for_each(|it| it.topics = None);
            request
        };
        let job = self.about("read the offsets of group", groups);
        job.to(Route::group).singly(request, committed).await
    }
}

fn commit(offset: &Offset) -> Answer<OffsetCommitRequestPartition> {
    Ok(OffsetCommitRequestPartition::default()
        .with_partition_index(offset.partition.index())
        .with_committed_offset(not_negative(offset.offset)?)
        .with_committed_metadata(Some(text(&offset.metadata)?)))
}

fn committed(response: OffsetFetchResponse) -> Answer<Vec<Offset>> {
    let group = response.groups.first().ok_or_else(left_out)?;
    accepted(group.error_code, &None)?;
    let mut offsets = Vec::new();
    for topic in &group.topics {
        for it in &topic.partitions {
            accepted(it.error_code, &None)?;
            let offset = Offset::new(
                partition(&topic.name, it.partition_index),
                it.committed_offset,
            );
            offsets.push(offset.metadata(it.metadata.as_deref().unwrap_or_default()));
        }
    }
    offsets.retain(|it| it.offset >= 0);
    offsets.sort_by(|a, b| a.partition.cmp(&b.partition));
    Ok(offsets)
}

fn stored(response: OffsetCommitResponse) -> Vec<(Partition, Answer<()>)> {
    let answers = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let answer = accepted(it.error_code, &None).map_err(|failure| match failure.code() {
                Some(code) if failure.kind() == Kind::Membership => {
                    Failure::refused(code, "the group has members; stop them first")
                        .of_kind(Kind::InvalidState)
                }
                _ => failure,
            });
            (partition(&topic.name, it.partition_index), answer)
        })
    });
    answers.collect()
}

fn deleted(response: OffsetDeleteResponse) -> Answer<Vec<(Partition, Answer<()>)>> {
    accepted(response.error_code, &None)?;
    let answers = response.topics.iter().flat_map(|topic| {
        let partitions = topic.partitions.iter();
        partitions.map(|it| {
            (
                partition(&topic.name, it.partition_index),
                accepted(it.error_code, &None),
            )
        })
    });
    Ok(answers.collect())
}
