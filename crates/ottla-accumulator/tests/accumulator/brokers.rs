//! When batches leave, in which request, and for which broker.

use ottla_accumulator::{Compression, CompressionJob, Destination, Idempotence, Output};
use ottla_protocol::StrBytes;
use ottla_records::Codec;

use crate::rig::*;

fn dials(rig: &mut Rig) -> bool {
    rig.take(|output| matches!(output, Output::Connect(1)))
}

fn fail_to_connect(rig: &mut Rig) {
    rig.dispatcher
        .on_connected(1, Err(connection_reset()), rig.now);
    rig.poll();
}

fn partitions_in_flight(rig: &Rig) -> Vec<i32> {
    let batches = rig.in_flight.iter().flat_map(|it| &it.produce.batches);
    batches.map(|batch| batch.place.partition).collect()
}

#[test]
fn batches_share_a_flight_only_while_the_broker_is_known_to_remember_the_producer() {
    let mut rig = Rig::new(settings());
    let flights_of_two = |rig: &mut Rig| {
        rig.send(0);
        rig.send(0);
        let flights = rig.in_flight.len();
        rig.acknowledge();
        rig.acknowledge();
        flights
    };
    assert_eq!(flights_of_two(&mut rig), 1);
    assert_eq!(flights_of_two(&mut rig), 2);
    rig.wait(10 * SECOND);
    assert_eq!(flights_of_two(&mut rig), 1);
}

#[test]
fn without_idempotence_a_batch_flies_alone_even_when_its_leader_moves() {
    let mut rig = rig_with(|settings| settings.idempotence = Idempotence::Off);
    rig.warm_up(0);
    rig.send(0);
    rig.send(0);
    rig.refresh(led_by(&[2, 2]));
    assert_eq!(rig.in_flight.len(), 1);
}

#[test]
fn a_broker_is_dialled_again_after_a_back_off_while_records_wait_for_it() {
    let mut rig = Rig::new(settings());
    rig.disconnected.insert(1);
    rig.send(0);
    assert!(dials(&mut rig));
    fail_to_connect(&mut rig);
    assert!(!dials(&mut rig));
    rig.wait(BACKOFF);
    assert!(dials(&mut rig));

    rig.wait(DELIVERY_TIMEOUT);
    fail_to_connect(&mut rig);
    rig.wait(DELIVERY_TIMEOUT);
    assert!(!dials(&mut rig));

    let receipt = rig.send(0);
    assert!(dials(&mut rig));
    rig.disconnected.clear();
    rig.poll();
    rig.acknowledge();
    assert_eq!(offset_of(receipt), Some(0));
}

#[test]
fn batches_that_piled_up_while_connecting_go_in_a_request_each() {
    let mut rig = rig_with(|settings| settings.batch_records = 1);
    rig.warm_up(0);
    rig.disconnected.insert(1);
    rig.send(0);
    rig.send(0);
    rig.disconnected.clear();
    rig.poll();
    assert_eq!(rig.in_flight.len(), 2);
}

#[test]
fn a_waiting_batch_does_not_go_to_a_former_leader() {
    let mut rig = Rig::new(settings());
    rig.disconnected.extend([1, 2]);
    rig.send(0);
    rig.refresh(led_by(&[2, 1]));
    rig.disconnected.clear();
    rig.poll();
    let brokers = rig.in_flight.iter().map(|request| request.broker);
    assert_eq!(Vec::from_iter(brokers), [2]);
}

#[test]
fn a_second_of_silence_after_a_reply_asks_who_leads() {
    let mut rig = Rig::new(settings());
    rig.send(0);
    rig.send(1);
    rig.acknowledge();
    rig.wait(SECOND - MILLISECOND);
    assert!(!rig.asks_for_refresh());
    rig.wait(MILLISECOND);
    assert!(rig.asks_for_refresh());
}

#[test]
fn batches_share_a_request_only_within_its_size() {
    let client_id = StrBytes::from_string("c".repeat(200));
    let request_within = |limit| {
        let mut rig = rig_with(|settings| {
            settings.full_request_size = limit;
            settings.id_bytes = client_id.len();
        });
        rig.queue(0, 100).unwrap();
        rig.send(1);
        rig.in_flight.pop_front().unwrap().produce
    };
    for limit in 0..800 {
        let request = request_within(limit);
        let pieces = request.frame(13, &client_id).unwrap().into_pieces(0);
        assert!(request.batches.len() == 1 || pieces.concat().len() <= limit);
    }
    assert_eq!(request_within(800).batches.len(), 2);
}

#[test]
fn a_full_batch_leaves_the_others_lingering() {
    let mut rig = rig_with(|settings| settings.linger = SECOND);
    rig.send(1);
    rig.queue(0, 20_000).unwrap();
    rig.poll();
    assert_eq!(partitions_in_flight(&rig), [0]);
}

#[test]
fn each_batch_lingers_from_when_its_send_began() {
    let mut rig = rig_with(|settings| settings.linger = SECOND);
    rig.refresh(led_by(&[1, 2, 2]));
    let began = rig.now;
    rig.wait(SECOND / 2);
    rig.send(1);
    let value = [0; 8];
    let had_to_wait = rig.topic.append(
        &rig.intake,
        Destination::Partition(0),
        &record(&value),
        || began,
    );
    had_to_wait.unwrap();
    rig.send(2);
    rig.wait(SECOND / 2);
    assert_eq!(partitions_in_flight(&rig), [0]);
}

#[test]
fn large_batches_are_compressed_on_the_allowed_threads_and_leave_in_order() {
    let mut rig = rig_with(|settings| {
        settings.compression = Compression {
            codec: Codec::Lz4,
            level: None,
        };
        settings.compression_threads = 1;
    });
    let only_job = |rig: &mut Rig| -> CompressionJob {
        match <[Output; 1]>::try_from(std::mem::take(&mut rig.outputs)) {
            Ok([Output::Compress(job)]) => job,
            other => panic!("{other:?}"),
        }
    };
    let receipts = [200_000, 200_000, 100].map(|len| rig.queue(0, len).unwrap());
    rig.poll();
    for _ in 0..2 {
        assert!(rig.in_flight.is_empty());
        let compressed = only_job(&mut rig).run();
        rig.dispatcher.on_compressed(compressed, rig.now);
        rig.poll();
        rig.acknowledge();
    }
    rig.acknowledge();
    assert_eq!(receipts.map(offset_of), [0, 1, 2].map(Some));
}
