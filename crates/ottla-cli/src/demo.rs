//! `ottla demo`: the real client against the embedded cluster, through two faults.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ottla::{Client, Record, RecordRef};
use ottla_testkit::{Action, Api, Cluster, When};
use tokio::time::timeout;

use crate::console::print_line;

const TOPIC: &str = "orders";
const GROUP: &str = "billing";
const BROKERS: u16 = 3;
const PARTITIONS: i32 = 6;
const RECORDS: usize = 100_000;
const CUSTOMERS: usize = 1000;
/// A lost record would otherwise be waited for without end.
const PATIENCE: Duration = Duration::from_secs(60);

/// Order `n` belongs to customer `n % CUSTOMERS`. This holds the order that each must have next, so
/// that a record which is lost, doubled, changed or out of turn is noticed.
struct Expected(Vec<usize>);

pub(crate) async fn run() -> Result<()> {
    let cluster = Cluster::builder().brokers(BROKERS).loopback();
    let cluster = cluster.context("cannot start the embedded cluster")?;
    cluster.create_topic(TOPIC, PARTITIONS);
    let servers = cluster.bootstrap_servers();
    print_line(format_args!(
        "Started {BROKERS} embedded brokers at {servers}."
    ))?;

    let client = Client::connect(&servers).await?;
    let lost_reply = cluster.inject(When::request(Api::Produce), Action::CloseAfterEffect);
    produce(&client).await?;
    ensure!(lost_reply.fired() == 1, "no connection was cut");
    print_line(format_args!(
        "Produced {RECORDS} records to the {PARTITIONS} partitions of \"{TOPIC}\". \
         One connection was cut before its reply."
    ))?;

    let mut expected = Expected((0..CUSTOMERS).collect());
    let first = consume(&client, &mut expected, RECORDS / 2).await?;
    print_line(format_args!(
        "A member of group \"{GROUP}\" consumed {first} records, committed and left."
    ))?;

    let coordinator = cluster.group_coordinator(GROUP);
    let coordinator = coordinator.context("the group has no coordinator")?;
    cluster.stop_broker(coordinator);
    print_line(format_args!(
        "Stopped broker {coordinator}, the group's coordinator."
    ))?;
    let second = consume(&client, &mut expected, RECORDS - first).await?;
    print_line(format_args!("A second member consumed the other {second}."))?;

    check_nothing_is_left(&cluster)?;
    print_line(format_args!(
        "Checked all {RECORDS} records: each arrived once, intact and in its key's order."
    ))
}

async fn produce(client: &Client) -> Result<()> {
    let producer = client.producer().build()?;
    let orders = producer.topic(TOPIC);
    for order in 0..RECORDS {
        let (key, value) = ((order % CUSTOMERS).to_string(), value_of(order));
        orders.send(Record::new(&value).key(&key)).await?;
    }
    Ok(producer.close().await?)
}

/// Reads at least `wanted` records as a new member, and says how many.
async fn consume(client: &Client, expected: &mut Expected, wanted: usize) -> Result<usize> {
    let mut consumer = client.consumer().group(GROUP).subscribe([TOPIC]).build()?;
    let mut count = 0;
    while count < wanted {
        let polled = timeout(PATIENCE, consumer.poll()).await;
        let records =
            polled.with_context(|| format!("{} records never came", wanted - count))??;
        for record in &records {
            expected.check(record)?;
        }
        count += records.len();
        records.done();
    }
    consumer.close().await?;
    Ok(count)
}

fn check_nothing_is_left(cluster: &Cluster) -> Result<()> {
    for partition in 0..PARTITIONS {
        let end = cluster.offsets(TOPIC, partition).end;
        let committed = cluster.committed(GROUP, TOPIC, partition).unwrap_or(0);
        ensure!(
            committed == end,
            "partition {partition} ends at offset {end}, but {committed} is committed"
        );
    }
    Ok(())
}

impl Expected {
    fn check(&mut self, record: RecordRef<'_>) -> Result<()> {
        let customer = String::from_utf8_lossy(record.key().unwrap_or_default());
        let next = customer
            .parse()
            .ok()
            .and_then(|at: usize| self.0.get_mut(at));
        let next = next.with_context(|| format!("{record:?} has a key that was never sent"))?;
        ensure!(
            record.value() == Some(value_of(*next).as_bytes()),
            "{record:?} is not order {next}"
        );
        *next += CUSTOMERS;
        Ok(())
    }
}

fn value_of(order: usize) -> String {
    format!(r#"{{"order":{order},"status":"paid"}}"#)
}
