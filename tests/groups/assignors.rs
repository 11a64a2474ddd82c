//! How the partitions are shared out.

use ottla::{Assignor, CustomAssignor, ErrorKind, Member, Partition};
use ottla_tests::Result;

use crate::support::*;

/// Gives the first partition to the member in the rack `small`, and the others to the other.
struct ByRack;

struct Panicking;

impl CustomAssignor for ByRack {
    fn name(&self) -> &str {
        "by-rack"
    }

    fn is_cooperative(&self) -> bool {
        true
    }

    fn assign(&self, partitions: &[Partition], members: &[Member]) -> Vec<Vec<Partition>> {
        let share = |member: &Member| match (members.len(), member.rack.as_deref()) {
            (1, _) => partitions.to_vec(),
            (_, Some("small")) => partitions[..1].to_vec(),
            _ => partitions[1..].to_vec(),
        };
        members.iter().map(share).collect()
    }
}

impl CustomAssignor for Panicking {
    fn name(&self) -> &str {
        "panicking"
    }

    fn assign(&self, _: &[Partition], _: &[Member]) -> Vec<Vec<Partition>> {
        panic!("out of ideas")
    }
}

async fn pair(group: &Group<'_>, assignor: Assignor, ledger: &Ledger) -> Result<[Worker; 2]> {
    let join = async || Worker::start(group.member().await?.assignors([assignor.clone()]), ledger);
    let pair = [join().await?, join().await?];
    Worker::wait_for_even_shares(&pair.each_ref()).await?;
    Ok(pair)
}

async fn shares(group: &Group<'_>, assignor: Assignor) -> Result<[Vec<i32>; 2]> {
    let pair = pair(group, assignor, &Ledger::default()).await?;
    let mut shares = pair.each_ref().map(Worker::partitions);
    shares.sort();
    Ok(shares)
}

/// Gives how many members had to give anything back for a third to get its share.
async fn add_a_third(group: &Group<'_>, assignor: Assignor) -> Result<usize> {
    let ledger = Ledger::default();
    let pair = pair(group, assignor.clone(), &ledger).await?;
    let before = pair.each_ref().map(Worker::partitions);
    ledger.entries().revocations = 0;
    let third = Worker::start(group.member().await?.assignors([assignor]), &ledger)?;
    Worker::wait_for_even_shares(&[&pair[0], &pair[1], &third]).await?;

    assert_eq!(third.partitions().len(), 1);
    for (worker, before) in pair.iter().zip(before) {
        assert!(worker.partitions().iter().all(|kept| before.contains(kept)));
    }
    Ok(ledger.entries().revocations)
}

everywhere!(range_gives_contiguous_shares: classic);
async fn range_gives_contiguous_shares(group: &Group<'_>) -> Result<()> {
    assert_eq!(shares(group, Assignor::Range).await?, [[0, 1], [2, 3]]);
    Ok(())
}

everywhere!(round_robin_deals_in_turn: classic);
async fn round_robin_deals_in_turn(group: &Group<'_>) -> Result<()> {
    assert_eq!(shares(group, Assignor::RoundRobin).await?, [[0, 2], [1, 3]]);
    Ok(())
}

everywhere!(sticky_revokes_everything_and_moves_the_least: classic);
async fn sticky_revokes_everything_and_moves_the_least(group: &Group<'_>) -> Result<()> {
    assert_eq!(add_a_third(group, Assignor::Sticky).await?, 2);
    Ok(())
}

everywhere!(cooperative_sticky_revokes_only_what_moves: classic);
async fn cooperative_sticky_revokes_only_what_moves(group: &Group<'_>) -> Result<()> {
    assert_eq!(add_a_third(group, Assignor::CooperativeSticky).await?, 1);
    Ok(())
}

everywhere!(a_custom_assignor_decides_and_repeats_nothing: classic);
async fn a_custom_assignor_decides_and_repeats_nothing(group: &Group<'_>) -> Result<()> {
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(10)).await?;
    let join = async |rack: &str| {
        let member = group.member().await?.rack(rack);
        Worker::start(member.assignors([Assignor::custom(ByRack)]), &ledger)
    };
    let small = join("small").await?;
    ledger.wait_for_progress().await?;
    let large = join("large").await?;
    eventually("the assignor is obeyed", || {
        Ok(small.partitions() == [0] && large.partitions() == [1, 2, 3])
    })
    .await?;
    ledger.wait_for_all(traffic.stop().await?).await?;
    ledger.assert_flawless();
    Ok(())
}

embedded!(an_assignor_that_panics_is_an_error: classic);
async fn an_assignor_that_panics_is_an_error(group: &Group<'_>) -> Result<()> {
    let assignor = Assignor::custom(Panicking);
    let mut consumer = group.member().await?.assignors([assignor]).build()?;
    assert_says(
        &next_error(&mut consumer).await,
        ErrorKind::Config,
        &["out of ideas"],
    );
    Ok(consumer.close().await?)
}

everywhere!(a_member_with_no_assignor_in_common_is_told_so: eager);
async fn a_member_with_no_assignor_in_common_is_told_so(group: &Group<'_>) -> Result<()> {
    let _first = group.manual_member().await?;
    let mut odd = group
        .member()
        .await?
        .assignors([Assignor::Sticky])
        .build()?;
    let error = next_error(&mut odd).await;
    assert_says(
        &error,
        ErrorKind::Config,
        &["partition.assignment.strategy"],
    );
    Ok(())
}

everywhere!(the_brokers_assignor_is_chosen_by_name: kip_848);
async fn the_brokers_assignor_is_chosen_by_name(group: &Group<'_>) -> Result<()> {
    let mut odd = group.member().await?.remote_assignor("lottery").build()?;
    assert_says(
        &next_error(&mut odd).await,
        ErrorKind::Config,
        &["group.remote.assignor"],
    );
    let mut known = group.member().await?.remote_assignor("range").build()?;
    settle(&mut known, PARTITIONS).await
}
