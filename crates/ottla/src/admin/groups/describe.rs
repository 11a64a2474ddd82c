//! Which groups there are, and who is in them.

use std::collections::BTreeMap;
use std::fmt;

use ottla_group::read_assignment;
use ottla_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest,
    consumer_group_describe_response, describe_groups_response, list_groups_response,
};
use ottla_protocol::{Code, Failure, Kind, StrBytes, Versioned};

use crate::admin::engine::{Answer, Route, Session, accepted, names, partition, refusal};
use crate::admin::results::is_of_kind;
use crate::admin::{Admin, Call, Listing, Results};
use crate::{ErrorKind, GroupProtocol, Partition};

const CONSUMER: &str = "consumer";
/// So that groups with many members do not make a reply too large.
const GROUPS_PER_REQUEST: usize = 200;
/// The first version of ListGroups that can ask for groups by their type.
const GROUP_TYPES_VERSION: i16 = 5;

/// A group, as the list of all shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedGroup {
    /// Its `group.id`.
    pub id: String,
    /// What its members are, such as `consumer`, `connect` or `share`. It is empty for a group that
    /// only keeps offsets.
    pub kind: String,
    /// `None` for the share groups and streams groups of Kafka 4, which follow neither.
    pub protocol: Option<GroupProtocol>,
    /// What it is doing. Brokers before 2.6 do not say.
    pub state: GroupState,
}

/// A group and its members.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its `group.id`.
    pub id: String,
    /// As in [`ListedGroup::kind`].
    pub kind: String,
    /// How its members share out partitions.
    pub protocol: GroupProtocol,
    /// What it is doing.
    pub state: GroupState,
    /// The name of its assignor, once one is chosen.
    pub assignor: Option<String>,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// Its members, by id.
    pub members: Vec<GroupMember>,
}

/// A member of a group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMember {
    /// The id that it has until it leaves.
    pub id: String,
    /// Its `group.instance.id`, if it is static.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// The address that it connects from.
    pub host: String,
    /// The partitions that it holds, in order. A classic group shows them only while it is stable.
    pub assignment: Vec<Partition>,
}

/// What a group is doing. It is displayed by Kafka's name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupState {
    /// It has no members.
    Empty,
    /// A classic group waits for its members to join again.
    PreparingRebalance,
    /// A classic group waits for its leader's assignment.
    CompletingRebalance,
    /// The coordinator is computing an assignment.
    Assigning,
    /// The members are moving to that assignment.
    Reconciling,
    /// Every member has its partitions.
    Stable,
    /// It is being removed.
    Dead,
    /// The broker does not say, or names a state that this version does not know.
    Unknown,
}

impl Admin {
    /// Every group that this client may describe, by id.
    pub fn list_groups(&self) -> Call<Listing<ListedGroup>> {
        self.call(async |session| {
            let request = ListGroupsRequest::default();
            let listing =
                session.ask_every_broker("list the groups of", None, request, |response| {
                    accepted(response.error_code, &None)?;
                    let groups = response.groups.iter().map(listed);
                    Ok(groups.map(|group| (group.id.clone(), group)).collect())
                });
            listing.await
        })
    }

    /// Describes groups of either protocol. One that does not exist is [`ErrorKind::NotFound`],
    /// and a share group or a streams group is [`ErrorKind::InvalidState`].
    pub fn describe_groups(
        &self,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<Results<String, GroupDescription>> {
        let groups = names(groups);
        self.call(async move |session| session.groups(groups).await)
    }
}

impl Session {
    /// Each protocol has a request of its own, to which all other groups do not exist.
    pub(super) async fn groups(&self, ids: Vec<String>) -> Results<String, GroupDescription> {
        let mut groups = self.sparing().classic_groups(ids).await;
        let missing = groups.failed_with(ErrorKind::NotFound);
        groups.correct_with(self.sparing().consumer_groups(missing).await);
        let missing = groups.failed_with(ErrorKind::NotFound);
        groups.correct_with(self.foreign_groups(missing).await);
        groups
    }

    async fn classic_groups(&self, ids: Vec<String>) -> Results<String, GroupDescription> {
        let job = self.about("describe group", ids).to(Route::group);
        job.per_request(GROUPS_PER_REQUEST)
            .run(
                |batch| {
                    DescribeGroupsRequest::default()
                        .with_groups(group_ids(batch))
                        .into()
                },
                |response, asked| {
                    let groups = response.groups.into_iter();
                    let answer = |it| classic_group(it, asked.broker());
                    Ok(groups
                        .map(|it| (it.group_id.to_string(), answer(it)))
                        .collect())
                },
            )
            .await
    }

    async fn consumer_groups(&self, ids: Vec<String>) -> Results<String, GroupDescription> {
        let job = self.about("describe group", ids).to(Route::group);
        job.per_request(GROUPS_PER_REQUEST)
            .run(
                |batch| {
                    ConsumerGroupDescribeRequest::default()
                        .with_group_ids(group_ids(batch))
                        .into()
                },
                |response, asked| {
                    let groups = response.groups.into_iter();
                    let answer = |it| consumer_group(it, asked.broker());
                    Ok(groups
                        .map(|it| (it.group_id.to_string(), answer(it)))
                        .collect())
                },
            )
            .await
    }

    /// Tells groups that follow neither protocol from those that do not exist. Both are errors.
    async fn foreign_groups(&self, ids: Vec<String>) -> Results<String, GroupDescription> {
        let types = ["share", "streams"].map(StrBytes::from_static_str);
        let request = ListGroupsRequest::default().with_types_filter(types.into());
        let job = self.about("describe group", ids).to(Route::group);
        job.run(
            |_| Versioned::from(request.clone()).at_least(GROUP_TYPES_VERSION),
            |response, asked| {
                accepted(response.error_code, &None)?;
                let groups = response.groups.iter();
                let types = BTreeMap::from_iter(groups.map(|it| (&**it.group_id, &it.group_type)));
                let why = |id: &str| match types.get(id) {
                    Some(name) => foreign(&name.to_ascii_lowercase()),
                    None => refusal(Code::GroupIdNotFound),
                };
                asked.in_order(asked.items.iter().map(|(id, ())| Err(why(id))))
            },
        )
        .await
    }
}

impl Results<String, GroupDescription> {
    /// A broker that is too old for a question has no groups of that sort.
    fn correct_with(&mut self, later: Self) {
        let later = later.into_iter();
        let answered = later.filter(|(_, group)| !is_of_kind(group, ErrorKind::Unsupported));
        self.0.extend(answered);
    }
}

impl ListedGroup {
    /// Whether it is a group of consumers, or only keeps their offsets.
    pub fn is_for_consumers(&self) -> bool {
        self.protocol.is_some() && (self.kind == CONSUMER || self.kind.is_empty())
    }
}

impl GroupState {
    fn named(name: &str) -> Self {
        match name {
            "Empty" => Self::Empty,
            "PreparingRebalance" => Self::PreparingRebalance,
            "CompletingRebalance" => Self::CompletingRebalance,
            "Assigning" => Self::Assigning,
            "Reconciling" => Self::Reconciling,
            "Stable" => Self::Stable,
            "Dead" => Self::Dead,
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for GroupState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub(super) fn group_ids(batch: &[(String, ())]) -> Vec<GroupId> {
    let ids = batch.iter().map(|(id, ())| GroupId(id.clone().into()));
    ids.collect()
}

fn listed(group: &list_groups_response::ListedGroup) -> ListedGroup {
    ListedGroup {
        id: group.group_id.to_string(),
        kind: group.protocol_type.to_string(),
        protocol: match group.group_type.to_ascii_lowercase().as_str() {
            "" | "classic" => Some(GroupProtocol::Classic),
            CONSUMER => Some(GroupProtocol::Consumer),
            _ => None,
        },
        state: GroupState::named(&group.group_state),
    }
}

fn classic_group(
    mut group: describe_groups_response::DescribedGroup,
    coordinator: i32,
) -> Answer<GroupDescription> {
    accepted(group.error_code, &group.error_message)?;
    let state = GroupState::named(&group.group_state);
    // Before Kafka 4.0, this is how a broker says that it has no such group.
    if state == GroupState::Dead {
        return Err(refusal(Code::GroupIdNotFound));
    }
    group.members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
    let members = group.members.iter().map(|member| {
        // Only consumers' assignments are partitions, and the broker passes on whatever it is given.
        let bytes = (group.protocol_type.as_str() == CONSUMER).then_some(&member.member_assignment);
        let assignment = bytes.and_then(|bytes| read_assignment(bytes.clone()).ok());
        GroupMember {
            id: member.member_id.to_string(),
            instance_id: member.group_instance_id.as_ref().map(StrBytes::to_string),
            client_id: member.client_id.to_string(),
            host: host(&member.client_host),
            assignment: assignment.into_iter().flatten().map(Partition).collect(),
        }
    });
    Ok(GroupDescription {
        id: group.group_id.to_string(),
        kind: group.protocol_type.to_string(),
        protocol: GroupProtocol::Classic,
        state,
        assignor: Some(group.protocol_data.to_string()).filter(|name| !name.is_empty()),
        coordinator,
        members: members.collect(),
    })
}

fn consumer_group(
    mut group: consumer_group_describe_response::DescribedGroup,
    coordinator: i32,
) -> Answer<GroupDescription> {
    accepted(group.error_code, &group.error_message)?;
    group.members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
    let members = group.members.iter().map(|member| {
        let held = member.assignment.topic_partitions.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter();
            indexes.map(|index| partition(&topic.topic_name, *index))
        });
        let mut assignment: Vec<_> = held.collect();
        assignment.sort();
        GroupMember {
            id: member.member_id.to_string(),
            instance_id: member.instance_id.as_ref().map(StrBytes::to_string),
            client_id: member.client_id.to_string(),
            host: host(&member.client_host),
            assignment,
        }
    });
    Ok(GroupDescription {
        id: group.group_id.to_string(),
        kind: CONSUMER.to_owned(),
        protocol: GroupProtocol::Consumer,
        state: GroupState::named(&group.group_state),
        assignor: Some(group.assignor_name.to_string()).filter(|name| !name.is_empty()),
        coordinator,
        members: members.collect(),
    })
}

fn foreign(group_type: &str) -> Failure {
    let message = format!(
        "it is a {group_type} group, not a consumer group; use kafka-{group_type}-groups.sh"
    );
    Failure::new(Kind::InvalidState, message)
}

/// Brokers write it as Java does, with a slash in front.
fn host(address: &str) -> String {
    address.trim_start_matches('/').to_owned()
}
