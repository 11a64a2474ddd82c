//! Groups with members, in both protocols.

use std::assert_matches;

use ottla::admin::{Admin, GroupDescription, GroupState, MemberId};
use ottla::{Consumer, ErrorKind, GroupProtocol, Offset, Partition};
use ottla_tests::{Result, Stage, settles_on};
use tokio::task::JoinSet;

use crate::support::{admin, assert_fails, partitions};

/// A classic group on every version, and a KIP-848 group.
macro_rules! in_both_protocols {
    ($name:ident) => {
        mod $name {
            use ottla::GroupProtocol::{Classic, Consumer};
            use ottla_tests::{Result, Stage, scenario};

            scenario!(classic, on every version);
            async fn classic(stage: &Stage) -> Result<()> {
                super::$name(super::Group::join(stage, Classic).await?).await
            }

            scenario!(kip_848);
            async fn kip_848(stage: &Stage) -> Result<()> {
                super::$name(super::Group::join(stage, Consumer).await?).await
            }
        }
    };
}

/// Two members that share four partitions. One is static, as `fixed`.
struct Group<'a> {
    stage: &'a Stage,
    admin: Admin,
    protocol: GroupProtocol,
    id: String,
    topic: String,
    members: JoinSet<()>,
}

impl<'a> Group<'a> {
    async fn join(stage: &'a Stage, protocol: GroupProtocol) -> Result<Self> {
        let (id, topic) = (stage.name("group"), stage.topic(4)?);
        let builder = stage.client().await?.consumer().group(&id);
        let builder = builder.group_protocol(protocol).subscribe([&topic]);
        let mut members = JoinSet::new();
        members.spawn(hold(builder.clone().group_instance_id("fixed").build()?));
        members.spawn(hold(builder.build()?));

        let admin = admin(stage).await?;
        settles_on(Some((GroupState::Stable, vec![2, 2])), async || {
            let shares = |it: GroupDescription| {
                (
                    it.state,
                    it.members.iter().map(|it| it.assignment.len()).collect(),
                )
            };
            Ok(admin.describe_groups([&id]).await.one().ok().map(shares))
        })
        .await?;
        Ok(Self {
            stage,
            admin,
            protocol,
            id,
            topic,
            members,
        })
    }

    async fn describe(&self) -> ottla::Result<GroupDescription> {
        self.admin.describe_groups([&self.id]).await.one()
    }
}

/// Takes part in the group, and commits nothing.
async fn hold(mut consumer: Consumer) {
    let mut held = Vec::new();
    loop {
        held.extend(consumer.poll().await);
    }
}

in_both_protocols!(a_group_is_listed_and_described);
async fn a_group_is_listed_and_described(group: Group<'_>) -> Result<()> {
    let described = group.describe().await?;
    assert_eq!(
        (described.protocol, &*described.kind),
        (group.protocol, "consumer")
    );
    let assignor = match group.protocol {
        GroupProtocol::Classic => "cooperative-sticky",
        _ => "uniform",
    };
    assert_eq!(
        (described.assignor.as_deref(), described.coordinator),
        (Some(assignor), 1)
    );
    let members = &described.members;
    let mut held: Vec<_> = members
        .iter()
        .flat_map(|it| it.assignment.clone())
        .collect();
    held.sort();
    assert_eq!(held, partitions(&group.topic, 4));
    let instances = members.iter().filter_map(|it| it.instance_id.as_deref());
    assert_eq!(instances.collect::<Vec<_>>(), ["fixed"]);
    for member in members {
        assert!(member.client_id.starts_with("scenario") && member.host.starts_with("127."));
    }

    let listed = group.admin.list_groups().await.all()?;
    let listed = listed
        .iter()
        .find(|it| it.id == group.id)
        .expect("it is listed");
    assert!(listed.is_for_consumers() && listed.protocol == Some(group.protocol));
    assert_matches!(listed.state, GroupState::Stable | GroupState::Unknown);

    // Partitions count from their start until there is a commit.
    group.stage.write(&group.topic, 3, 0..5)?;
    let lag = group.admin.lag([&group.id]).await.one()?;
    assert_eq!((lag.partitions.len(), lag.total()?), (4, 5));
    Ok(())
}

in_both_protocols!(a_group_is_changed_only_once_its_members_are_gone);
async fn a_group_is_changed_only_once_its_members_are_gone(mut group: Group<'_>) -> Result<()> {
    let (admin, id) = (group.admin.clone(), group.id.clone());
    let partition = Partition::new(&group.topic, 0);
    let set = || admin.set_offsets(&id, [Offset::new(partition.clone(), 1)]);
    let refusals = [
        set().await.one(),
        admin.delete_offsets(&id, [partition.clone()]).await.one(),
        admin.delete_groups([&id]).await.one(),
    ];
    for refusal in &refusals {
        assert_fails(refusal, ErrorKind::InvalidState, "stop them first");
    }

    // A static member stays in its group when it closes.
    group.members.shutdown().await;
    settles_on(1, async || group.stage.member_count(&id)).await?;
    let (fixed, stranger) = (
        MemberId::Static("fixed".into()),
        MemberId::Dynamic("stranger".into()),
    );
    let removed = admin
        .remove_members(&id, [fixed.clone(), stranger.clone()])
        .await;
    assert_fails(&removed[&stranger], ErrorKind::NotFound, "no such member");
    removed[&fixed].clone()?;
    settles_on(GroupState::Empty, async || {
        Ok(group.describe().await?.state)
    })
    .await?;

    set().await.one()?;
    admin.delete_groups([&id]).await.one()?;
    assert!(group.stage.committed(&id, &group.topic)?.is_empty());
    assert_fails(
        &group.describe().await,
        ErrorKind::NotFound,
        "no such group",
    );
    assert_fails(
        &admin.delete_groups([&id]).await.one(),
        ErrorKind::NotFound,
        &id,
    );
    Ok(())
}

in_both_protocols!(a_member_is_removed_by_its_description);
async fn a_member_is_removed_by_its_description(group: Group<'_>) -> Result<()> {
    let before = group.describe().await?.members;
    let dynamic = before.iter().filter(|it| it.instance_id.is_none());
    let removed = group.admin.remove_members(&group.id, dynamic).await.all()?;
    assert_matches!(
        removed.keys().collect::<Vec<_>>()[..],
        [MemberId::Dynamic(_)]
    );
    // Under KIP-848 it may be back already, with the same id.
    if group.protocol == GroupProtocol::Classic {
        let after = group.describe().await?.members;
        assert!(after.iter().all(|it| !removed.contains_key(&it.into())));
    }
    Ok(())
}
