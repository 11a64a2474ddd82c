//! Records that run out of time or are given up, and the receipts that wait for them.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use ottla_accumulator::Destination;
use ottla_protocol::{Code, Failure, Kind, Outcome};
use ottla_records::NewRecord;

use crate::rig::*;

#[test]
fn each_batch_expires_by_its_own_deadline_even_if_the_timer_is_late() {
    let mut rig = Rig::new(settings());
    let first = rig.send(0);
    rig.wait(10 * SECOND);
    let mut second = rig.send(0);
    rig.now += DELIVERY_TIMEOUT - SECOND;
    rig.poll();
    assert_eq!(failure_of(first).kind(), Kind::Timeout);
    assert!(second.try_take().is_none());
}

#[test]
fn a_written_batch_does_not_expire_with_an_earlier_one() {
    let mut rig = Rig::new(settings());
    rig.warm_up(0);
    rig.send(0);
    let mut written = rig.send(0);
    rig.reply(Err(connection_reset()));
    rig.refuse(Code::DuplicateSequenceNumber);
    rig.wait(DELIVERY_TIMEOUT);
    assert!(written.try_take().unwrap().is_ok());
    let undelivered = rig.intake.undelivered().unwrap();
    assert_eq!((undelivered.unknown, undelivered.not_written), (1, 0));
}

#[test]
fn giving_up_ends_every_record_with_what_held_it_up() {
    let mut rig = Rig::new(settings());
    let receipts = [rig.send(0), rig.send(0)];
    let failure = Failure::new(Kind::Timeout, "closing took too long");
    rig.dispatcher.give_up(&failure, rig.now);
    let [sent, unsent] = receipts.map(failure_of);
    assert_eq!(sent.outcome(), Some(Outcome::Unknown));
    assert_eq!(unsent.outcome(), Some(Outcome::NotWritten));
    assert_says(&sent, "broker 1 has not answered");
}

#[test]
fn a_receipt_that_is_polled_again_and_again_keeps_one_waker() {
    struct Task;
    #[expect(clippy::manual_noop_waker, reason = "its clones are counted")]
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }
    let mut rig = Rig::new(settings());
    let mut receipts = rig.send_together::<3>(0);
    let tasks = [(); 3].map(|()| Arc::new(Task));
    for _ in 0..10 {
        for (receipt, task) in receipts.iter_mut().zip(&tasks) {
            let waker = Waker::from(task.clone());
            assert!(receipt.poll(&mut Context::from_waker(&waker)).is_pending());
        }
    }
    assert_eq!(tasks.each_ref().map(Arc::strong_count), [2; 3]);
    rig.acknowledge();
    assert_eq!(receipts.map(offset_of), [0, 1, 2].map(Some));
}

#[test]
fn a_written_record_has_its_own_time() {
    let mut rig = Rig::new(settings());
    let receipts = [5000, 4000].map(|time| {
        let record = NewRecord::new(time, None, Some(&[0; 8]), &[]);
        rig.topic
            .append(&rig.intake, Destination::Partition(0), &record, || rig.now)
            .unwrap()
    });
    rig.poll();
    rig.acknowledge();
    let times = receipts.map(|mut receipt| receipt.try_take().unwrap().unwrap().timestamp);
    assert_eq!(times, [5000, 4000]);
}
