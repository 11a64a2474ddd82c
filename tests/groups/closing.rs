//! Closing and dropping a member, in every state.

use futures_util::FutureExt;
use ottla::{Client, Consumer, ErrorKind};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::Result;
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[derive(Debug, Clone, Copy)]
enum Moment {
    Built,
    Offered,
    Reading,
    Revoking,
    Rejoining,
    Stalled,
}

#[derive(Debug, Clone, Copy)]
enum Way {
    Close,
    Drop,
    DropTheClose,
}

everywhere!(closing_and_dropping_commit_what_is_done_and_leave);
async fn closing_and_dropping_commit_what_is_done_and_leave(group: &Group<'_>) -> Result<()> {
    for (way, done) in [(Way::Close, 1), (Way::Drop, 2)] {
        group.write(0, 2)?;
        let mut consumer = group.member().await?.max_poll_records(1).build()?;
        process(&mut consumer, 1).await?;
        let _held = consumer.poll().await?;
        end(consumer, way).await?;
        eventually("it has left", || Ok(group.member_count()? == 0)).await?;
        assert_eq!(group.committed(0)?, Some(done));
    }
    Ok(())
}

async fn end(consumer: Consumer, way: Way) -> Result<()> {
    match way {
        Way::Close => consumer.close().await?,
        Way::Drop => drop(consumer),
        Way::DropTheClose => drop(consumer.close().now_or_never()),
    }
    Ok(())
}

/// Gives the consumer, and whatever the application holds at that moment.
async fn bring_to(group: &Group<'_>, moment: Moment) -> Result<(Consumer, Vec<ottla::Event>)> {
    let member = group.member().await?.auto_commit_interval(seconds(3600));
    let mut consumer = member.build()?;
    let mut held = Vec::new();
    if !matches!(moment, Moment::Built | Moment::Offered) {
        group.write(0, 2)?;
        process(&mut consumer, 2).await?;
    }
    match moment {
        Moment::Built | Moment::Reading => {}
        Moment::Offered => held.push(ottla::Event::Assigned(next_assigned(&mut consumer).await?)),
        Moment::Revoking => {
            group.write(0, 1)?;
            held.push(ottla::Event::Records(consumer.poll().await?));
            consumer.subscribe([group.stage.topic(1)?])?;
            held.push(ottla::Event::Revoking(next_revoking(&mut consumer).await?));
        }
        Moment::Rejoining => {
            let api = match group.mode {
                Mode::Kip848 => Api::ConsumerGroupHeartbeat,
                _ => Api::JoinGroup,
            };
            let slow = group
                .cluster()
                .inject(When::request(api), Action::DelayReply(millis(900)));
            consumer.subscribe([&group.topic, &group.stage.topic(1)?])?;
            tokio::select! {
                biased;
                () = slow.wait_until_fired(1) => {}
                error = next_error(&mut consumer) => return Err(error.into()),
            }
        }
        Moment::Stalled => {
            consumer.commit().await?;
            sleep(seconds(301)).await;
        }
    }
    Ok((consumer, held))
}

embedded!(a_member_that_ends_in_any_state_leaves_no_task_socket_or_ghost: classic, eager, kip_848);
async fn a_member_that_ends_in_any_state_leaves_no_task_socket_or_ghost(
    group: &Group<'_>,
) -> Result<()> {
    use Moment::*;
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let tasks_before = tasks();
    for moment in [Built, Offered, Reading, Revoking, Rejoining, Stalled] {
        for way in [Way::Close, Way::Drop, Way::DropTheClose] {
            let group = &Group::new(group.stage, group.mode)?;
            let (consumer, _held) = bring_to(group, moment).await?;
            end(consumer, way).await?;
            sleep(seconds(2)).await;

            let done = if matches!(moment, Built | Offered) {
                None
            } else {
                Some(2)
            };
            let case = format!("{way:?} when {moment:?}");
            assert_eq!(group.committed(0)?, done, "{case}");
            assert_eq!(group.member_count()?, 0, "{case}");
            assert_eq!(group.cluster().connection_count(), 0, "{case}");
            assert_eq!(tasks(), tasks_before, "{case}");
        }
    }
    Ok(())
}

embedded!(a_member_that_has_left_for_slowness_closes_without_joining_again);
async fn a_member_that_has_left_for_slowness_closes_without_joining_again(
    group: &Group<'_>,
) -> Result<()> {
    let (consumer, _) = bring_to(group, Moment::Stalled).await?;
    let joins = || {
        [Api::JoinGroup, Api::ConsumerGroupHeartbeat].map(|api| group.cluster().request_count(api))
    };
    let before = joins();
    consumer.close().await?;
    assert_eq!(joins(), before);
    Ok(())
}

embedded!(a_close_says_that_a_removed_members_records_will_come_again);
async fn a_close_says_that_a_removed_members_records_will_come_again(
    group: &Group<'_>,
) -> Result<()> {
    group.write(0, 1)?;
    let mut consumer = group.member().await?.build()?;
    let records = consumer.poll().await?;
    sleep(seconds(301)).await;
    records.done();
    let error = consumer.close().await.unwrap_err();
    assert_says(
        &error,
        ErrorKind::Membership,
        &["removed", "max.poll.interval.ms"],
    );
    Ok(())
}

embedded!(a_close_ends_at_its_deadline_and_names_the_cause);
async fn a_close_ends_at_its_deadline_and_names_the_cause(group: &Group<'_>) -> Result<()> {
    let (consumer, _) = bring_to(group, Moment::Reading).await?;
    let loading = Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    group
        .cluster()
        .inject(When::request(Api::OffsetCommit).always(), loading);
    let (handle, began) = (consumer.handle(), Instant::now());
    let error = consumer.close().within(seconds(3)).await.unwrap_err();
    assert_says(&error, ErrorKind::Timeout, &["last commit", "error 14"]);
    assert!(began.elapsed() < millis(3500));
    assert_eq!(handle.commit().await.unwrap_err().kind(), ErrorKind::Closed);
    Ok(())
}

embedded!(nothing_is_committed_once_the_member_is_leaving: classic);
async fn nothing_is_committed_once_the_member_is_leaving(group: &Group<'_>) -> Result<()> {
    group.write(0, 1)?;
    let mut consumer = group
        .member()
        .await?
        .auto_commit_interval(millis(100))
        .build()?;
    let records = consumer.poll().await?;
    let slow = group.cluster().inject(
        When::request(Api::LeaveGroup),
        Action::DelayReply(seconds(3)),
    );
    drop(consumer);
    slow.wait_until_fired(1).await;
    records.done();
    sleep(seconds(5)).await;
    assert_eq!(group.committed(0)?, Some(0));
    Ok(())
}

embedded!(every_waiter_hears_when_the_clients_runtime_shuts_down: classic);
async fn every_waiter_hears_when_the_clients_runtime_shuts_down(group: &Group<'_>) -> Result<()> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()?;
    let connecting = Client::connect(group.config().runtime(runtime.handle().clone()));
    // A blocking task keeps the paused clock still while another runtime works.
    let here = Handle::current();
    let client = tokio::task::spawn_blocking(move || here.block_on(connecting)).await??;
    let mut consumer = client.consumer().subscribe([&group.topic]).build()?;
    tokio::task::spawn_blocking(move || drop(runtime)).await?;

    assert_eq!(next_error(&mut consumer).await.kind(), ErrorKind::Closed);
    assert_eq!(
        consumer.commit().await.unwrap_err().kind(),
        ErrorKind::Closed
    );
    let handle = consumer.handle();
    assert_eq!(
        consumer.close().await.unwrap_err().kind(),
        ErrorKind::Closed
    );
    std::thread::spawn(move || drop((client, handle)))
        .join()
        .expect("it drops outside a runtime");
    Ok(())
}
