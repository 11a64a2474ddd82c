//! Neither producing nor consuming allocates for each record, and the modules count memory too.
//!
//! This is a binary of its own because it replaces the allocator. That counts by thread: the whole
//! client runs on the test's thread, and the broker on another.

mod limits;
mod scale;

use ottla::{Client, Compression, Record};
use ottla_testkit::{Cluster, SeedRecord};
use ottla_tests::Result;
use tokio::runtime::{Builder, Runtime};

const TOPIC: &str = "orders";
const PARTITIONS: i32 = 3;
const RECORDS: usize = 120_000;
const VALUE: &[u8] = &[b'v'; 40];

/// Batches, requests and polls do allocate, and a slow machine makes more of them.
const MOST_ALLOCATIONS: u64 = RECORDS as u64 / 20;

struct Bench {
    client: Client,
    cluster: Cluster,
    runtime: Runtime,
    _broker_runtime: Runtime,
}

impl Bench {
    fn start() -> Result<Self> {
        let broker_runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let cluster = broker_runtime.block_on(async { Cluster::builder().loopback() })?;
        cluster.create_topic(TOPIC, PARTITIONS);
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let config = cluster
            .config()
            .runtime(runtime.handle().clone())
            .compression_threads(0);
        Ok(Self {
            client: runtime.block_on(Client::connect(config))?,
            cluster,
            runtime,
            _broker_runtime: broker_runtime,
        })
    }

    fn allocations_of(&self, work: impl Future<Output = Result<()>>) -> u64 {
        let counted = allocation_counter::measure(|| self.runtime.block_on(work).unwrap());
        println!("{} allocations for {RECORDS} records", counted.count_total);
        counted.count_total
    }
}

fn producing(compression: Compression, record: impl Fn(&[u8]) -> Record<'_>) -> Result<u64> {
    let bench = Bench::start()?;
    let allocations = bench.allocations_of(async {
        // Batches then leave when they are full, however slow the machine is.
        let builder = bench.client.producer().set("linger.ms", "60000")?;
        let producer = builder.compression(compression).build()?;
        let topic = producer.topic(TOPIC);
        for number in 0..RECORDS {
            topic.send(record(&number.to_be_bytes())).await?;
        }
        Ok(producer.close().await?)
    });
    let ends = (0..PARTITIONS).map(|partition| bench.cluster.offsets(TOPIC, partition).end);
    assert_eq!(ends.sum::<i64>(), RECORDS as i64);
    Ok(allocations)
}

fn consuming(codec: Compression) -> Result<u64> {
    const BATCH: usize = 2000;
    let bench = Bench::start()?;
    let record = SeedRecord::new(VALUE).key("key").header("trace", "ab12");
    for partition in (0..PARTITIONS).cycle().take(RECORDS / BATCH) {
        bench
            .cluster
            .seed_compressed(TOPIC, partition, codec, vec![record.clone(); BATCH]);
    }
    Ok(bench.allocations_of(async {
        let mut consumer = bench
            .client
            .consumer()
            .group("billing")
            .subscribe([TOPIC])
            .build()?;
        let mut seen = 0;
        while seen < RECORDS {
            let records = consumer.poll().await?;
            for record in &records {
                assert_eq!(record.value(), Some(VALUE));
                assert_eq!(record.headers().count(), 1);
                seen += 1;
            }
            records.done();
        }
        Ok(consumer.close().await?)
    }))
}

#[test]
fn plain_records_are_produced_without_allocating() -> Result<()> {
    assert!(producing(Compression::None, |_| Record::new(VALUE))? < MOST_ALLOCATIONS);
    Ok(())
}

#[test]
fn keyed_records_are_produced_without_allocating() -> Result<()> {
    assert!(producing(Compression::Lz4, |key| Record::new(VALUE).key(key))? < MOST_ALLOCATIONS);
    Ok(())
}

#[test]
fn records_with_headers_are_produced_without_allocating() -> Result<()> {
    let allocations = producing(Compression::None, |id| {
        Record::new(VALUE).header("id", id).header("trace", "ab12")
    })?;
    assert!(allocations < MOST_ALLOCATIONS);
    Ok(())
}

#[test]
fn records_are_consumed_without_allocating() -> Result<()> {
    assert!(consuming(Compression::None)? < MOST_ALLOCATIONS);
    assert!(consuming(Compression::Lz4)? < MOST_ALLOCATIONS);
    Ok(())
}

#[test]
fn one_allocation_for_each_record_would_be_noticed() -> Result<()> {
    let allocations = producing(Compression::None, |key| {
        std::hint::black_box(key.to_vec());
        Record::new(VALUE)
    })?;
    assert!(allocations > RECORDS as u64);
    Ok(())
}
