//! Deleting topics.

use std::collections::BTreeMap;

use ottla_protocol::messages::delete_topics_request::DeleteTopicState;
use ottla_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use ottla_protocol::{Code, Failure, Kind, TopicName, Uuid};

use crate::admin::engine::{Answer, Asked, Route, Session, accepted, entries, topic_names};
use crate::admin::{Admin, Call, Results};

/// Well below the 10,000 records that a KRaft controller writes for one request.
const TOPICS_PER_REQUEST: usize = 1000;

impl Admin {
    /// Deletes topics with all their records, and waits until this client no longer sees them.
    ///
    /// From Kafka 2.8 on, a retry cannot hit a new topic that has taken the name meanwhile.
    pub fn delete_topics(
        &self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<Results<String>> {
        let topics = topic_names(topics);
        self.call(async move |session| {
            let early = session.sparing();
            let ids = early.ids(topics).await;
            let deleted = early.delete(&ids).await;
            session.when_gone(&deleted, &ids).await;
            deleted.by_name()
        })
    }
}

impl Session {
    /// A topic that this broker has not heard of has no id, and the controller has the last word.
    async fn ids(&self, topics: Vec<TopicName>) -> Results<TopicName, Option<u128>> {
        self.topics("delete", topics, |_, topic| {
            Ok(topic.ok().and_then(|it| it.id))
        })
        .await
    }

    async fn delete(&self, ids: &Results<TopicName, Option<u128>>) -> Results<TopicName> {
        let items = ids.successes().map(|(name, id)| {
            let entry = DeleteTopicState::default()
                .with_name(Some(name.to_wire()))
                .with_topic_id(Uuid::from_u128(id.unwrap_or(0)));
            (name.clone(), Ok(entry))
        });
        let job = self.job("delete", items).changing(|_| Route::Controller);
        let request = |batch: &[_]| {
            DeleteTopicsRequest::default()
                .with_topics(entries(batch))
                .with_timeout_ms(self.patience_ms())
                .into()
        };
        let deleted = job.per_request(TOPICS_PER_REQUEST).run(request, read).await;
        let deleted = deleted.gone_is_done(&[Code::UnknownTopicOrPartition, Code::UnknownTopicId]);
        ids.clone().and_then(|name, _| deleted[name].clone())
    }

    /// Without an id, a topic that a producer has brought back would be waited for in vain. But
    /// such brokers use ZooKeeper, and reply only once they no longer list it.
    async fn when_gone(
        &self,
        deleted: &Results<TopicName>,
        ids: &Results<TopicName, Option<u128>>,
    ) {
        let id_of = |name: &TopicName| *ids[name].as_ref().ok()?;
        let names = deleted.successes().map(|(name, ())| name.clone());
        let names = names.filter(|name| id_of(name).is_some()).collect();
        let waited = self.topics("delete", names, |name, topic| match topic {
            Ok(topic) if topic.id == id_of(name) => Err(Failure::new(Kind::Timeout, "it lingers")),
            _ => Ok(()),
        });
        // They are deleted, however long a broker takes to hear of it.
        drop(waited.await);
    }
}

/// A refusal of an id comes without the name.
fn read(
    response: DeleteTopicsResponse,
    asked: &Asked<TopicName, DeleteTopicState>,
) -> Answer<Vec<(TopicName, Answer<()>)>> {
    let names: BTreeMap<_, _> = asked
        .items
        .iter()
        .map(|(name, it)| (it.topic_id, name))
        .collect();
    let answers = response.responses.iter().filter_map(|it| {
        let name = match names.get(&it.topic_id) {
            Some(name) if !it.topic_id.is_nil() => TopicName::clone(name),
            _ => TopicName::from_wire(it.name.as_ref()?),
        };
        Some((name, accepted(it.error_code, &it.error_message)))
    });
    Ok(answers.collect())
}
