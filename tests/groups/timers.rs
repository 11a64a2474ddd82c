//! The heartbeat, the session and the poll interval.

use ottla::{ErrorKind, Record};
use ottla_testkit::{Action, Api, When};
use ottla_tests::{Result, Stage, scenario};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Longer than the session of either protocol in these scenarios.
const LONG_PAUSE: std::time::Duration = std::time::Duration::from_secs(7);

embedded!(slow_processing_does_not_stop_heartbeats);
async fn slow_processing_does_not_stop_heartbeats(group: &Group<'_>) -> Result<()> {
    group.write(0, 1)?;
    let mut consumer = group.member().await?.build()?;
    let records = consumer.poll().await?;
    sleep(seconds(290)).await;
    records.done();
    consumer.commit().await?;
    assert_eq!(group.committed(0)?, Some(1));
    Ok(())
}

real!(heartbeats_go_on_while_the_application_blocks_its_only_thread: classic, kip_848);
async fn heartbeats_go_on_while_the_application_blocks_its_only_thread(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 1)?;
    let (config, topic) = (
        group.config().session_timeout(seconds(6)),
        group.topic.clone(),
    );
    let application = async move {
        let client = ottla::Client::connect(config).await?;
        let mut consumer = client.consumer().subscribe([topic]).build()?;
        let records = consumer.poll().await?;
        std::thread::sleep(LONG_PAUSE);
        records.done();
        consumer.commit().await
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    tokio::task::spawn_blocking(move || runtime.block_on(application)).await??;
    assert_eq!(group.committed(0)?, Some(1));
    Ok(())
}

everywhere!(outlasting_the_poll_interval_leaves_explains_and_rejoins);
async fn outlasting_the_poll_interval_leaves_explains_and_rejoins(group: &Group<'_>) -> Result<()> {
    group.write(0, 1)?;
    let mut consumer = group
        .member()
        .await?
        .max_poll_interval(seconds(2))
        .build()?;
    let records = consumer.poll().await?;
    let began = Instant::now();
    eventually("it has left", || Ok(group.member_count()? == 0)).await?;
    sleep(millis(500)).await;

    records.done();
    let refusal = consumer.commit().await.unwrap_err();
    assert_says(
        &refusal,
        ErrorKind::Membership,
        &["removed", "max.poll.interval.ms is 2000"],
    );

    let away = began.elapsed().as_millis();
    let report = next_error(&mut consumer).await;
    assert_says(
        &report,
        ErrorKind::Membership,
        &["raise max.poll.interval.ms"],
    );
    let text = report.to_string();
    let reported = text.split(' ').find_map(|word| word.parse::<u128>().ok());
    assert!(reported >= Some(away), "away for {away} ms: {text}");

    assert_eq!(process(&mut consumer, 1).await?, [(0, 0)]);
    Ok(consumer.commit().await?)
}

embedded!(waiting_in_a_poll_is_not_being_away);
async fn waiting_in_a_poll_is_not_being_away(group: &Group<'_>) -> Result<()> {
    group.write(0, 1)?;
    let mut consumer = group
        .member()
        .await?
        .max_poll_interval(seconds(2))
        .build()?;
    let old_lease = consumer.poll().await?;
    assert!(consumer.poll().within(seconds(30)).await?.is_none());
    old_lease.done();
    Ok(consumer.commit().await?)
}

everywhere!(held_records_that_fill_the_budget_count_as_being_away);
async fn held_records_that_fill_the_budget_count_as_being_away(group: &Group<'_>) -> Result<()> {
    let producer = group.stage.client().await?.producer().build()?;
    let value = vec![7; 200_000];
    for _ in 0..30 {
        producer
            .topic(&group.topic)
            .write(Record::new(&value))
            .await?;
    }
    let member = group.member().await?.max_poll_interval(seconds(2));
    let mut consumer = member.fetch_memory(1 << 20).build()?;
    let mut held = Vec::new();
    let error = loop {
        match consumer.poll().await {
            Ok(records) => held.push(records),
            Err(error) => break error,
        }
    };
    assert_says(
        &error,
        ErrorKind::Membership,
        &["without done()", "fetch.memory"],
    );

    held.clear();
    let mut count = 0;
    while count < 30 {
        count += process(&mut consumer, 1).await?.len();
    }
    Ok(())
}

scenario!(a_refused_session_timeout_names_the_setting_and_the_brokers_limits, on every version);
async fn a_refused_session_timeout_names_the_setting_and_the_brokers_limits(
    stage: &Stage,
) -> Result<()> {
    let group = Group::new(stage, Mode::Classic)?;
    let mut consumer = group.member().await?.session_timeout(millis(900)).build()?;
    let phrases = ["session.timeout.ms=900", "1000 to 1800000 ms"];
    assert_says(
        &next_error(&mut consumer).await,
        ErrorKind::Config,
        &phrases,
    );
    Ok(consumer.close().await?)
}

scenario!(
    a_member_that_is_cut_off_ends_its_own_session,
    v4_4 = ottla_tests::Setup::new().exclusive()
);
async fn a_member_that_is_cut_off_ends_its_own_session(stage: &Stage) -> Result<()> {
    let mut members = Vec::new();
    for mode in [Mode::Classic, Mode::Kip848] {
        let group = Group::new(stage, mode)?;
        group.write(0, 1)?;
        let member = group.member().await?.auto_commit(false);
        let mut consumer = member.session_timeout(seconds(4)).build()?;
        members.push((consumer.poll().await?, consumer));
    }
    stage.freeze(1)?;
    for (_, consumer) in &mut members {
        let lost = next_lost(consumer).await?;
        assert_eq!(lost.len(), PARTITIONS);
        assert_says(
            lost.cause(),
            ErrorKind::Membership,
            &["session.timeout.ms=4000"],
        );
    }
    stage.thaw(1)?;
    for (too_late, mut consumer) in members {
        too_late.done();
        assert_eq!(process(&mut consumer, 1).await?, [(0, 0)]);
    }
    Ok(())
}

embedded!(a_revocation_that_outlasts_the_poll_interval_becomes_a_loss);
async fn a_revocation_that_outlasts_the_poll_interval_becomes_a_loss(
    group: &Group<'_>,
) -> Result<()> {
    let member = async || anyhow::Ok(group.member().await?.max_poll_interval(seconds(10)));
    group.write_to_each(1)?;
    let mut first = member().await?.build()?;
    let held = take(&mut first, PARTITIONS).await?;
    let second = Worker::start(member().await?, &Ledger::default())?;
    let revoking = next_revoking(&mut first).await?;
    let lost = next_lost(&mut first).await?;
    assert!(revoking.partitions().iter().all(|it| lost.contains(it)));
    assert_says(
        lost.cause(),
        ErrorKind::Membership,
        &["max.poll.interval.ms"],
    );

    held.into_iter().for_each(|records| records.done());
    drop(second);
    sleep(seconds(6)).await;
    assert_eq!(group.committed(lost[0].index())?, Some(0));
    Ok(())
}

embedded!(an_idle_member_sends_only_heartbeats_to_its_coordinator);
async fn an_idle_member_sends_only_heartbeats_to_its_coordinator(group: &Group<'_>) -> Result<()> {
    let mut consumer = group.member().await?.build()?;
    assert!(consumer.poll().within(seconds(10)).await?.is_none());
    let others = [
        Api::JoinGroup,
        Api::OffsetCommit,
        Api::OffsetFetch,
        Api::FindCoordinator,
    ];
    let rules = others.map(|api| group.cluster().inject(When::request(api), Action::Close));
    let before = group.cluster().request_count(group.heartbeat_api());

    assert!(consumer.poll().within(seconds(60)).await?.is_none());
    assert_eq!(rules.map(|rule| rule.fired()), [0; 4]);
    let expected = if group.mode == Mode::Kip848 { 120 } else { 300 };
    let heartbeats = group.cluster().request_count(group.heartbeat_api()) - before;
    assert!(heartbeats.abs_diff(expected) <= 2, "{heartbeats}");
    Ok(())
}
