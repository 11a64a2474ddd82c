//! Removing groups, and members from them.

use ottla_protocol::messages::leave_group_request::MemberIdentity;
use ottla_protocol::messages::{
    DeleteGroupsRequest, GroupId, LeaveGroupRequest, LeaveGroupResponse,
};
use ottla_protocol::{Code, Failure, Kind, Versioned};

use super::describe::group_ids;
use crate::admin::engine::{Answer, Key, Route, accepted, entries, names, text};
use crate::admin::{Admin, Call, GroupMember, Results};

/// The first version of LeaveGroup that can name several members, and static ones.
const MEMBERS_VERSION: i16 = 3;

/// Names a member of a group.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum MemberId {
    /// By the id that it has until it leaves.
    Dynamic(String),
    /// By its `group.instance.id`.
    Static(String),
}

impl Admin {
    /// Deletes groups that have no members, with their offsets.
    pub fn delete_groups(
        &self,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<Results<String>> {
        let groups = names(groups);
        self.call(async move |session| {
            let job = session.about("delete group", groups).changing(Route::group);
            let deleted = job.run(
                |batch| {
                    DeleteGroupsRequest::default()
                        .with_groups_names(group_ids(batch))
                        .into()
                },
                |response, _| {
                    let answers = response.results.iter().map(|it| {
                        let answer = accepted(it.error_code, &it.error_message);
                        (it.group_id.to_string(), answer)
                    });
                    Ok(answers.collect())
                },
            );
            deleted.await.gone_is_done(&[Code::GroupIdNotFound])
        })
    }

    /// Removes members, so that their partitions move on without waiting for their sessions to end.
    /// A member that still runs joins again.
    pub fn remove_members(
        &self,
        group: impl Into<String>,
        members: impl IntoIterator<Item = impl Into<MemberId>>,
    ) -> Call<Results<MemberId>> {
        let group = group.into();
        let members = members.into_iter().map(Into::<MemberId>::into);
        let items: Vec<_> = members.map(|it| (it.clone(), it.to_wire())).collect();
        self.call(async move |session| {
            let request = |batch: &[_]| {
                let request = LeaveGroupRequest::default()
                    .with_group_id(GroupId(group.clone().into()))
                    .with_members(entries(batch));
                Versioned::from(request).at_least(MEMBERS_VERSION)
            };
            let job = session.job(format!("remove from group {group}"), items);
            let job = job.changing(|_| Route::group(&group));
            let removed = job.run(request, |response, _| removed(response)).await;
            removed.gone_is_done(&[Code::UnknownMemberId])
        })
    }
}

fn removed(response: LeaveGroupResponse) -> Answer<Vec<(MemberId, Answer<()>)>> {
    let has_left = |code| match Code::try_from_code(code) {
        Some(code @ Code::UnknownMemberId) => {
            Err(Failure::refused(code, "there is no such member").of_kind(Kind::NotFound))
        }
        _ => accepted(code, &None),
    };
    has_left(response.error_code)?;
    let answers = response.members.iter().map(|it| {
        let member = match &it.group_instance_id {
            Some(instance) => MemberId::Static(instance.to_string()),
            None => MemberId::Dynamic(it.member_id.to_string()),
        };
        (member, has_left(it.error_code))
    });
    Ok(answers.collect())
}

impl MemberId {
    fn to_wire(&self) -> Answer<MemberIdentity> {
        Ok(match self {
            Self::Dynamic(id) => MemberIdentity::default().with_member_id(text(id)?),
            Self::Static(id) => MemberIdentity::default().with_group_instance_id(Some(text(id)?)),
        })
    }
}

impl From<&GroupMember> for MemberId {
    fn from(member: &GroupMember) -> Self {
        match &member.instance_id {
            Some(instance) => Self::Static(instance.clone()),
            None => Self::Dynamic(member.id.clone()),
        }
    }
}

impl Key for MemberId {
    fn label(&self) -> String {
        match self {
            Self::Dynamic(id) => format!("member {id}"),
            Self::Static(id) => format!("instance {id}"),
        }
    }
}
