//! Finding offsets in partitions, and deleting the records before one.

use ottla_protocol::Versioned;
use ottla_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use ottla_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ottla_protocol::messages::{
    DeleteRecordsRequest, DeleteRecordsResponse, ListOffsetsRequest, ListOffsetsResponse,
};

use crate::admin::engine::{Answer, Route, Session, accepted, by_partition, partition};
use crate::admin::{Admin, Call, Results};
use crate::consumer::not_negative;
use crate::{Isolation, Partition};

/// The version of ListOffsets that Kafka 3.0 added for [`At::MaxTimestamp`].
const MAX_TIMESTAMP_VERSION: i16 = 7;

/// A place in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum At {
    /// The first record that is still kept.
    Earliest,
    /// The end.
    Latest,
    /// The first record at or after this time, in milliseconds since the Unix epoch; or the end, if
    /// none is that recent.
    Time(i64),
    /// The record with the highest timestamp; or the end, if there is none. It needs Kafka 3.0.
    MaxTimestamp,
}

/// The offset of a place in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoundOffset {
    /// The offset.
    pub offset: i64,
    /// The timestamp of the record there, if one was sought by its time and found.
    pub timestamp: Option<i64>,
}

impl Admin {
    /// Asks each partition's leader for the offset of a place.
    pub fn list_offsets(
        &self,
        partitions: impl IntoIterator<Item = Partition>,
        at: At,
    ) -> Call<Results<Partition, FoundOffset>, Isolation> {
        let partitions: Vec<_> = partitions.into_iter().collect();
        self.call_with(
            Isolation::ReadUncommitted,
            async move |session, isolation| {
                if matches!(at, At::Earliest | At::Latest) {
                    return session.offsets(partitions, at, isolation).await;
                }
                // The end comes first, or a record written between the two questions would be skipped.
                let early = session.sparing();
                let ends = early.offsets(partitions, At::Latest, isolation).await;
                let partitions = ends.successes().map(|(it, _)| it.clone()).collect();
                let records = session.offsets(partitions, at, isolation).await;
                ends.and_then(|partition, end| {
                    let record = records[partition].clone()?;
                    Ok(if record.offset < 0 { end } else { record })
                })
            },
        )
    }

    /// Deletes each partition's records before an offset, and gives its new earliest offset.
    pub fn delete_records(
        &self,
        before: impl IntoIterator<Item = (Partition, i64)>,
    ) -> Call<Results<Partition, i64>> {
        // To a broker, -1 means all of them.
        let items = before.into_iter().map(|(partition, offset)| {
            let entry = DeleteRecordsPartition::default().with_partition_index(partition.index());
            let entry = not_negative(offset).map(|offset| entry.with_offset(offset));
            (partition, entry)
        });
        let items: Vec<_> = items.collect();
        self.call(async move |session| {
            let request = |batch: &[_]| {
                let topics = by_partition(batch, |name, partitions| {
                    let topic = DeleteRecordsTopic::default().with_name(name);
                    topic.with_partitions(partitions)
                });
                let request = DeleteRecordsRequest::default().with_topics(topics);
                request.with_timeout_ms(session.patience_ms()).into()
            };
            let job = session.job("delete records of", items);
            let job = job.changing(Route::leader);
            job.run(request, |response, _| Ok(new_starts(response)))
                .await
        })
    }
}

impl Session {
    /// The offset is negative where no record has the time that is sought.
    pub(in crate::admin) async fn offsets(
        &self,
        partitions: Vec<Partition>,
        at: At,
        isolation: Isolation,
    ) -> Results<Partition, FoundOffset> {
        let (timestamp, version) = match at {
            At::Latest => (-1, 0),
            At::Earliest => (-2, 0),
            At::MaxTimestamp => (-3, MAX_TIMESTAMP_VERSION),
            At::Time(millis) => (millis.max(0), 0),
        };
        let items = partitions.into_iter().map(|partition| {
            let entry = ListOffsetsPartition::default().with_partition_index(partition.index());
            (partition, Ok(entry.with_timestamp(timestamp)))
        });
        let request = |batch: &[_]| {
            let topics = by_partition(batch, |name, partitions| {
                let topic = ListOffsetsTopic::default().with_name(name);
                topic.with_partitions(partitions)
            });
            let request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_isolation_level((isolation == Isolation::ReadCommitted).into())
                .with_topics(topics);
            Versioned::from(request).at_least(version)
        };
        let job = self.job("find the offsets of", items).to(Route::leader);
        job.since("3.0")
            .run(request, |response, _| Ok(found(response)))
            .await
    }
}

fn found(response: ListOffsetsResponse) -> Vec<(Partition, Answer<FoundOffset>)> {
    let answers = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let answer = accepted(it.error_code, &None).map(|()| FoundOffset {
                offset: it.offset,
                timestamp: Some(it.timestamp).filter(|millis| *millis >= 0),
            });
            (partition(&topic.name, it.partition_index), answer)
        })
    });
    answers.collect()
}

fn new_starts(response: DeleteRecordsResponse) -> Vec<(Partition, Answer<i64>)> {
    let answers = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let answer = accepted(it.error_code, &None).map(|()| it.low_watermark);
            (partition(&topic.name, it.partition_index), answer)
        })
    });
    answers.collect()
}
