//! What is done to the cluster. Each fault leaves it whole again.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use ottla_rig::Afterwards::{Close, Silence};
use ottla_rig::{ApiKey, Broker, Fault, Kafka, Rule, wait_for};

use crate::TOPICS;
use crate::subject::Subject;

const PATIENCE: Duration = Duration::from_secs(180);

type Harm = fn(&Kafka, &mut Rng, &mut Subject) -> Result<()>;

pub(crate) const FAULTS: [(&str, Harm); 5] = [
    ("a kill", kill),
    ("dropped and cut frames", drop_and_cut),
    ("a freeze", freeze),
    ("new members", replace_members),
    ("a rolling restart", roll),
];

fn kill(kafka: &Kafka, rng: &mut Rng, subject: &mut Subject) -> Result<()> {
    let broker = some_leader(kafka, rng)?;
    broker.kill()?;
    subject.catch_up()?;
    broker.start()?;
    wait_until_in_sync(kafka)
}

fn freeze(kafka: &Kafka, rng: &mut Rng, subject: &mut Subject) -> Result<()> {
    let broker = some_leader(kafka, rng)?;
    broker.freeze()?;
    subject.catch_up()?;
    broker.thaw()?;
    wait_until_in_sync(kafka)
}

fn roll(kafka: &Kafka, _: &mut Rng, _: &mut Subject) -> Result<()> {
    for broker in kafka.brokers() {
        broker.terminate()?;
        broker.start()?;
        wait_until_in_sync(kafka)?;
    }
    Ok(())
}

fn drop_and_cut(kafka: &Kafka, rng: &mut Rng, _: &mut Subject) -> Result<()> {
    let mut faults = [
        Fault::DropRequest(Close),
        Fault::DropReply(Close),
        Fault::DropReply(Silence),
        Fault::CutRequest,
        Fault::CutReply,
    ];
    let requests = [
        ApiKey::PRODUCE,
        ApiKey::FETCH,
        ApiKey::HEARTBEAT,
        ApiKey::OFFSET_COMMIT,
        ApiKey::TXN_OFFSET_COMMIT,
        ApiKey::END_TXN,
    ];
    let mut injections = Vec::new();
    for request in requests {
        rng.shuffle(&mut faults);
        for (fault, number) in faults.into_iter().zip(1..) {
            let rule = Rule::nth(3 * number, request, fault);
            injections.push(kafka.inject(rule.client_id("pipeline")));
        }
    }
    let mut injections = injections.iter();
    injections.try_for_each(|injection| injection.wait_until_fired(1, PATIENCE))
}

fn replace_members(_: &Kafka, _: &mut Rng, subject: &mut Subject) -> Result<()> {
    subject.ask("replace").map(drop)
}

/// After a rolling restart, some brokers lead nothing.
fn some_leader<'a>(kafka: &'a Kafka, rng: &mut Rng) -> Result<&'a Broker> {
    let partitions = kafka.witness().partitions(TOPICS[rng.usize(..2)])?;
    let leader = partitions[rng.usize(..partitions.len())].leader;
    Ok(kafka.broker(leader.unwrap_or(1)))
}

fn wait_until_in_sync(kafka: &Kafka) -> Result<()> {
    wait_for("the replicas", PATIENCE, || {
        let mut partitions = Vec::new();
        for topic in TOPICS
            .iter()
            .chain(&["__consumer_offsets", "__transaction_state"])
        {
            partitions.extend(kafka.witness().partitions(topic)?);
        }
        let is_whole = partitions.iter().all(|it| it.in_sync.len() == 3);
        Ok(is_whole.then_some(()))
    })
}
