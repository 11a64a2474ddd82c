//! One broker's incremental fetch sessions (KIP-227).

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::PartitionData;

use crate::ErrorCode;
use crate::ids::{Ids, TopicRef};

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

#[derive(Debug, Default)]
pub(crate) struct Sessions(BTreeMap<i32, Session>);

#[derive(Debug)]
struct Session {
    next_epoch: i32,
    uses_topic_ids: bool,
    /// In the order in which they are served.
    wanted: Vec<Wanted>,
    /// The high watermark and log start that the client last heard for each partition.
    told: BTreeMap<(TopicRef, i32), (i64, i64)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub(crate) topic: TopicRef,
    pub(crate) ask: FetchPartition,
}

impl Wanted {
    fn key(&self) -> (TopicRef, i32) {
        (self.topic.clone(), self.ask.partition)
    }
}

/// All that one fetch asks for, with what its session adds.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) session_id: i32,
    pub(crate) wanted: Vec<Wanted>,
}

impl Sessions {
    /// What the request would ask for. It changes nothing.
    pub(crate) fn preview(&self, request: &FetchRequest) -> Vec<Wanted> {
        let session = self
            .0
            .get(&request.session_id)
            .filter(|_| !is_full(request));
        merge(session.map_or(&[], |session| &session.wanted), request)
    }

    pub(crate) fn begin(
        &mut self,
        request: &FetchRequest,
        uses_topic_ids: bool,
        capacity: usize,
        ids: &mut Ids,
    ) -> Result<Plan, ErrorCode> {
        let wanted = self.preview(request);
        if is_full(request) {
            self.0.remove(&request.session_id);
            if request.session_epoch == CLOSING_EPOCH || self.0.len() >= capacity {
                return Ok(Plan {
                    session_id: NO_SESSION,
                    wanted,
                });
            }
            let session_id = ids.session_id();
            let told = BTreeMap::new();
            let session = Session {
                next_epoch: 1,
                uses_topic_ids,
                wanted: wanted.clone(),
                told,
            };
            self.0.insert(session_id, session);
            return Ok(Plan { session_id, wanted });
        }

        let session_id = request.session_id;
        let session = self
            .0
            .get_mut(&session_id)
            .ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if request.session_epoch != session.next_epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if uses_topic_ids != session.uses_topic_ids {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        if wanted.is_empty() {
            self.0.remove(&session_id);
            return Ok(Plan {
                session_id: NO_SESSION,
                wanted,
            });
        }
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        session.wanted = wanted.clone();
        for key in forgotten(request) {
            session.told.remove(&key);
        }
        Ok(Plan { session_id, wanted })
    }

    /// Drops the answers that hold no news, and sends the partitions that got records to the back,
    /// so that a byte limit starves none.
    pub(crate) fn finish(&mut self, session_id: i32, answers: &mut Vec<(TopicRef, PartitionData)>) {
        let Some(session) = self.0.get_mut(&session_id) else {
            return;
        };
        let mut served = BTreeSet::new();
        answers.retain(|(topic, data)| {
            let key = (topic.clone(), data.partition_index);
            let has_records = data
                .records
                .as_ref()
                .is_some_and(|records| !records.is_empty());
            if has_records {
                served.insert(key.clone());
            }
            let bounds = (data.high_watermark, data.log_start_offset);
            let has_moved = session.told.insert(key, bounds) != Some(bounds);
            has_records || has_moved || is_urgent(data)
        });
        session
            .wanted
            .sort_by_cached_key(|wanted| served.contains(&wanted.key()));
    }
}

/// Whether the answer sends the client elsewhere, and so must not wait for records.
pub(crate) fn is_urgent(data: &PartitionData) -> bool {
    data.error_code != 0
        || data.preferred_read_replica.0 >= 0
        || data.diverging_epoch.end_offset >= 0
}

fn is_full(request: &FetchRequest) -> bool {
    matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH)
}

fn merge(known: &[Wanted], request: &FetchRequest) -> Vec<Wanted> {
    let mut wanted = known.to_vec();
    let mut places: BTreeMap<_, usize> = known.iter().map(Wanted::key).zip(0..).collect();
    for topic in &request.topics {
        for ask in &topic.partitions {
            let new = Wanted {
                topic: TopicRef::new(&topic.topic, topic.topic_id),
                ask: ask.clone(),
            };
            let place = *places.entry(new.key()).or_insert(wanted.len());
            match wanted.get_mut(place) {
                Some(old) => *old = new,
                None => wanted.push(new),
            }
        }
    }
    let forgotten = forgotten(request);
    wanted.retain(|wanted| !forgotten.contains(&wanted.key()));
    wanted
}

fn forgotten(request: &FetchRequest) -> BTreeSet<(TopicRef, i32)> {
    let mut keys = BTreeSet::new();
    for entry in &request.forgotten_topics_data {
        let topic = TopicRef::new(&entry.topic, entry.topic_id);
        keys.extend(entry.partitions.iter().map(|index| (topic.clone(), *index)));
    }
    keys
}
