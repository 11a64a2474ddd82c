//! Questions to a cluster that has frozen, on a paused clock.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, MetadataResponse};
use ottla_cluster::{Cluster, Pool, Settings};
use ottla_connection::{BoxFuture, Connector, Options, Security, Stream, now};
use ottla_protocol::{Backoff, Encodable, Kind, Landmark, TopicName, TopicPartition};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex, sink};

const SECOND: Duration = Duration::from_secs(1);

/// A broker that answers a connection's ApiVersions and its first Metadata, and nothing more.
struct Freezing;

impl Connector for Freezing {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async { Ok(vec![host.to_owned()]) })
    }

    fn connect<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        let (client, server) = duplex(1024);
        tokio::spawn(serve(server));
        Box::pin(async { Ok(Box::new(client) as Box<dyn Stream>) })
    }
}

async fn serve(mut stream: DuplexStream) -> io::Result<u64> {
    let metadata = ApiVersion::default()
        .with_api_key(ApiKey::Metadata as i16)
        .with_max_version(4);
    let versions = ApiVersionsResponse::default().with_api_keys(vec![metadata]);
    answer(&mut stream, versions).await?;
    let broker = MetadataResponseBroker::default()
        .with_host("kafka".into())
        .with_port(9092);
    let metadata = MetadataResponse::default().with_brokers(vec![broker]);
    answer(&mut stream, metadata).await?;
    tokio::io::copy(&mut stream, &mut sink()).await
}

async fn answer(stream: &mut DuplexStream, response: impl Encodable) -> io::Result<()> {
    let mut request = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut request).await?;
    let (version, correlation_id) = (request[3].into(), &request[4..8]);
    let mut reply = correlation_id.to_vec();
    response.encode(&mut reply, version).unwrap();
    stream.write_u32(reply.len() as u32).await?;
    stream.write_all(&reply).await
}

fn settings() -> Settings {
    let backoff = Backoff {
        initial: SECOND / 10,
        max: SECOND,
    };
    Settings {
        seeds: vec!["kafka".parse().unwrap()],
        rebootstraps: true,
        connection: Options {
            connector: Arc::new(Freezing),
            security: Security::default(),
            client_id: "test".into(),
            setup_timeout: 10 * SECOND,
            request_timeout: 30 * SECOND,
            max_idle: 180 * SECOND,
            max_in_flight: 5,
            max_response_bytes: 1 << 20,
            buffers: None,
        },
        reconnect: backoff,
        retry: backoff,
        metadata_max_age: 300 * SECOND,
        patience_at_start: Duration::ZERO,
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_new_topics_metadata_counts_against_the_limit() {
    let cluster = Cluster::connect(settings(), Rng::with_seed(1));
    let cluster = cluster.await.unwrap();
    let pool = Pool::new(&cluster, settings().connection);
    let place = TopicPartition::new(TopicName::new("orders"), 0);
    let start = now();
    let found = cluster.find_offset(&pool, &place, Landmark::Latest, false, 2 * SECOND);
    assert_eq!(found.await.unwrap_err().kind(), Kind::Timeout);
    assert_eq!((now() - start).as_secs(), 2);
}
