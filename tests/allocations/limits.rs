//! Input past a limit is refused by name, without the memory that it asks for.

use ottla::{Client, Compression, Error, Start};
use ottla_testkit::{Action, Api, Cluster, When};
use ottla_tests::{Result, paused_runtime};

const MIB: usize = 1 << 20;

/// The brokers run on this thread, so this includes their copies of the input.
const MOST_MEMORY: usize = 16 * MIB;

#[test]
fn a_frame_over_the_limit_is_refused() -> Result<()> {
    let (size, first_correlation_id) = (129 * MIB as u32, 0);
    let announcement = [size, first_correlation_id].map(u32::to_be_bytes).concat();
    let answer = |cluster: &Cluster| {
        cluster.inject(When::any_request().always(), Action::ReplyRaw(announcement));
    };
    assert_refused(answer, "receive.message.max.bytes", MOST_MEMORY)
}

#[test]
fn an_array_over_the_limit_is_refused() -> Result<()> {
    // No throttling, and two million brokers. Each would take over a hundred bytes.
    let mut metadata = vec![0, 0, 0, 0, 0x80, 0x80, 0x7f];
    metadata.resize(2 * MIB, 0);
    let answer = |cluster: &Cluster| {
        cluster.inject(
            When::request(Api::Metadata).always(),
            Action::ReplyBody(metadata),
        );
    };
    assert_refused(answer, "250000 entries", MOST_MEMORY)
}

#[test]
fn a_reply_with_too_many_fields_is_refused() -> Result<()> {
    // No throttling, brokers, cluster id or controller, and then five topics.
    let mut metadata = vec![0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 6];
    let no_replicas = [[0; 14].as_slice(), &[1, 1, 1, 0]].concat();
    for _ in 0..5 {
        metadata.extend([0; 20]);
        // 250,000 partitions, of eight fields each.
        metadata.extend([0x91, 0xa1, 0x0f]);
        metadata.extend(no_replicas.repeat(250_000));
        metadata.extend([0; 5]);
    }
    let answer = |cluster: &Cluster| {
        let always = When::request(Api::Metadata).always();
        cluster.inject(always, Action::ReplyBody(metadata));
    };
    // Fields are counted as they are decoded, so those below the limit take their memory.
    assert_refused(answer, "8000000 fields", 256 * MIB)
}

#[test]
fn a_batch_that_decompresses_past_the_limit_is_refused() -> Result<()> {
    for codec in [
        Compression::Gzip,
        Compression::Snappy,
        Compression::Lz4,
        Compression::Zstd,
    ] {
        let store = |cluster: &Cluster| {
            cluster.seed_compressed("orders", 0, codec, [vec![0; 2 * MOST_MEMORY]]);
        };
        assert_refused(store, "max.decompressed.batch.bytes", MOST_MEMORY)?;
    }
    Ok(())
}

fn assert_refused(prepare: impl FnOnce(&Cluster), limit: &str, most_memory: usize) -> Result<()> {
    let runtime = paused_runtime()?;
    let cluster = runtime.block_on(async { Cluster::builder().in_memory() });
    cluster.create_topic("orders", 1);
    prepare(&cluster);

    let mut error = String::new();
    let counted = allocation_counter::measure(|| {
        error = runtime.block_on(read(&cluster)).unwrap_err().to_string();
    });
    println!("{limit}: {} MiB", counted.bytes_max >> 20);
    assert!(error.contains(limit), "{error}");
    assert!(counted.bytes_max < most_memory as u64, "{counted:?}");
    Ok(())
}

async fn read(cluster: &Cluster) -> Result<(), Error> {
    let consumer = Client::connect(cluster.config()).await?.consumer();
    let consumer = consumer.max_decompressed_batch_bytes(MIB);
    consumer
        .assign_topic("orders", Start::Earliest)
        .build()?
        .poll()
        .await?
        .done();
    Ok(())
}
