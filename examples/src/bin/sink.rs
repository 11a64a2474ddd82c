//! Copies orders into SQLite exactly once: each batch is stored in one transaction with its offset,
//! and a partition is read on from the offset in the database, not from the group's.
//!
//! ```sh
//! cargo run -p ottla-examples --bin sink [DATABASE]
//! ```
//!
//! The group's epochs fence a member that has lost a partition without knowing it. They start again
//! if the group is deleted or expires; then run `UPDATE claims SET epoch = 0` with all sinks stopped.

use std::collections::HashMap;
use std::env;

use anyhow::{Context, Result, ensure};
use ottla::{Consumer, Event, Records, Start};
use ottla_examples::{ORDERS, connect, shutdown};
use rusqlite::{Connection, OptionalExtension};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS orders (key BLOB, value BLOB);
    CREATE TABLE IF NOT EXISTS claims (partition INTEGER PRIMARY KEY, epoch INTEGER, next INTEGER)";
const CLAIM: &str = "
    INSERT INTO claims (partition, epoch) VALUES (?1, ?2)
    ON CONFLICT DO UPDATE SET epoch = ?2 WHERE epoch <= ?2
    RETURNING next";
const ADVANCE: &str = "UPDATE claims SET next = ?3 WHERE partition = ?1 AND epoch = ?2";
const INSERT: &str = "INSERT INTO orders VALUES (?1, ?2)";

struct Sink {
    database: Connection,
    /// The epoch in which each partition was claimed.
    epochs: HashMap<i32, i32>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut sink = Sink::open(&env::args().nth(1).unwrap_or(":memory:".into()))?;
    let builder = connect().await?.consumer().max_poll_records(10_000);
    let mut consumer = builder.group("example-sink").subscribe([ORDERS]).build()?;

    let result = tokio::select! {
        result = copy(&mut consumer, &mut sink) => result,
        () = shutdown()? => Ok(()),
    };
    // Even after an error, or the group would wait for this member until its session times out.
    let closed = consumer.close().await;
    result.and(closed.map_err(Into::into))
}

async fn copy(consumer: &mut Consumer, sink: &mut Sink) -> Result<()> {
    loop {
        match consumer.next_event().await? {
            Event::Assigned(mut assigned) => {
                for partition in assigned.partitions() {
                    let start = sink.claim(partition.index(), assigned.epoch())?;
                    assigned.start_at(&partition, start);
                }
                assigned.accept();
            }
            Event::Records(records) => {
                sink.store(&records)?;
                println!("stored {} orders", records.len());
                // The group's own offsets show the lag, and keep the group from expiring.
                records.done();
            }
            // No records are held between events, so a revocation needs no flush.
            _ => {}
        }
    }
}

impl Sink {
    fn open(path: &str) -> Result<Self> {
        let (database, epochs) = (Connection::open(path)?, HashMap::new());
        database.execute_batch(SCHEMA)?;
        Ok(Self { database, epochs })
    }

    /// Shuts out the partition's earlier owners, and says where they stopped.
    fn claim(&mut self, partition: i32, epoch: i32) -> Result<Start> {
        let mut claim = self.database.prepare(CLAIM)?;
        let claimed = claim.query_one((partition, epoch), |row| row.get(0));
        let next: Option<i64> = claimed.optional()?.with_context(|| fenced(partition))?;
        self.epochs.insert(partition, epoch);
        Ok(next.map_or(Start::Earliest, Start::Offset))
    }

    /// Stores the records and their offsets, or on an error nothing.
    fn store(&mut self, records: &Records) -> Result<()> {
        let transaction = self.database.transaction()?;
        let mut next_offsets = HashMap::new();
        for record in records {
            let mut insert = transaction.prepare_cached(INSERT)?;
            insert.execute((record.key(), record.value()))?;
            next_offsets.insert(record.partition(), record.offset() + 1);
        }
        for (partition, next) in next_offsets {
            let epoch = self.epochs[&partition];
            let advanced = transaction.execute(ADVANCE, (partition, epoch, next))?;
            ensure!(advanced == 1, fenced(partition));
        }
        Ok(transaction.commit()?)
    }
}

fn fenced(partition: i32) -> String {
    format!("partition {partition} is claimed in a later epoch: by another sink, or an old group")
}
