//! A connection against scripted peers, on a paused clock.

mod session;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use ottla_connection::{BoxFuture, Connection, Connector, Options, Peer, Security, Stream, now};
use ottla_protocol::messages::*;
use ottla_protocol::{
    Api, Encodable, Failure, Kind, Produce, ProduceBatch, TopicName, TopicPartition,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Has three addresses: one refuses, one never answers, and the last reaches the test.
struct Scripted(mpsc::UnboundedSender<Broker>);

impl Connector for Scripted {
    fn resolve<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async { Ok(["refusing", "silent", "live"].map(String::from).into()) })
    }

    fn connect<'a>(
        &'a self,
        address: &'a str,
        _: u16,
    ) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            match address {
                "refusing" => return Err(io::ErrorKind::ConnectionRefused.into()),
                "silent" => sleep(Duration::from_secs(5)).await,
                _ => {
                    let (client, server) = duplex(1024);
                    self.0.send(Broker(server)).ok();
                    return Ok(Box::new(client) as Box<dyn Stream>);
                }
            }
            Err(io::ErrorKind::TimedOut.into())
        })
    }
}

struct Broker(DuplexStream);

impl Broker {
    /// The next request's version and correlation id.
    async fn request(&mut self) -> (i16, i32) {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        let mut header = &frame[2..];
        (header.get_i16(), header.get_i32())
    }

    async fn reply(&mut self, correlation_id: i32, response: impl Encodable, version: i16) {
        let mut frame = Vec::new();
        frame.put_u32(4 + response.compute_size(version).unwrap() as u32);
        frame.put_i32(correlation_id);
        response.encode(&mut frame, version).unwrap();
        self.0.write_all(&frame).await.unwrap();
    }

    async fn greet(&mut self) -> i16 {
        let (version, id) = self.request().await;
        self.reply(id, offer(), version).await;
        version
    }
}

fn offer() -> ApiVersionsResponse {
    let up_to_3 = |key| {
        ApiVersion::default()
            .with_api_key(key as i16)
            .with_max_version(3)
    };
    let keys = [
        ApiKey::ApiVersions,
        ApiKey::Heartbeat,
        ApiKey::JoinGroup,
        ApiKey::Produce,
        ApiKey::SaslHandshake,
    ];
    ApiVersionsResponse::default().with_api_keys(keys.map(up_to_3).into())
}

async fn open_against<T>(
    script: impl AsyncFnOnce(&mut mpsc::UnboundedReceiver<Broker>) -> T,
) -> (Result<Connection, Failure>, T) {
    open_secured(Security::default(), script).await
}

async fn open_secured<T>(
    security: Security,
    script: impl AsyncFnOnce(&mut mpsc::UnboundedReceiver<Broker>) -> T,
) -> (Result<Connection, Failure>, T) {
    let (sender, mut brokers) = mpsc::unbounded_channel();
    let options = Options {
        connector: Arc::new(Scripted(sender)),
        security,
        client_id: "test".into(),
        setup_timeout: Duration::from_secs(10),
        request_timeout: TIMEOUT,
        max_idle: Duration::from_secs(180),
        max_in_flight: 2,
        max_response_bytes: 1 << 20,
        buffers: None,
    };
    let peer = Peer {
        endpoint: "kafka:9092".parse().unwrap(),
        broker: Some(1),
        cluster_id: None,
    };
    tokio::join!(Connection::open(&peer, &options), script(&mut brokers))
}

async fn open() -> (Connection, Broker) {
    let (connection, broker) = open_against(async |brokers| {
        let mut broker = brokers.recv().await.unwrap();
        broker.greet().await;
        broker
    })
    .await;
    (connection.unwrap(), broker)
}

fn heartbeat(
    connection: &Connection,
) -> impl Future<Output = Result<HeartbeatResponse, Failure>> + use<> {
    connection.call(HeartbeatRequest::default().into())
}

fn produce(acks: i16, size: usize) -> Produce {
    let batch = ProduceBatch {
        place: TopicPartition::new(TopicName::new("t"), 0),
        topic_id: Default::default(),
        header: [0; 61],
        body: Bytes::from(vec![0; size]),
    };
    Produce {
        transactional_id: None,
        acks,
        timeout: TIMEOUT,
        versions: ProduceRequest::SPOKEN,
        batches: vec![batch],
    }
}

#[tokio::test(start_paused = true)]
async fn dead_addresses_of_a_name_cost_only_a_moment() {
    let start = now();
    open().await;
    assert!(now() - start < Duration::from_millis(300));
}

#[tokio::test(start_paused = true)]
async fn an_older_broker_is_asked_again_at_its_newest_version() {
    let (connection, (version, _broker)) = open_against(async |brokers| {
        let mut broker = brokers.recv().await.unwrap();
        let (_, id) = broker.request().await;
        broker.reply(id, offer().with_error_code(35), 0).await;
        (broker.greet().await, broker)
    })
    .await;
    assert!(connection.is_ok());
    assert_eq!(version, 3);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_hangs_up_on_new_versions_is_asked_in_older_ones() {
    let (connection, (versions, _broker)) = open_against(async |brokers| {
        let first = brokers.recv().await.unwrap().request().await.0;
        let second = brokers.recv().await.unwrap().request().await.0;
        let mut broker = brokers.recv().await.unwrap();
        ([first, second, broker.greet().await], broker)
    })
    .await;
    assert!(connection.is_ok());
    assert_eq!(versions, [5, 3, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_accepts_and_goes_quiet_fails_at_the_setup_deadline() {
    let (connection, _broker) = open_against(async |brokers| brokers.recv().await).await;
    let message = connection.unwrap_err().to_string();
    assert!(
        message.contains("kafka:9092: no answer within 10s"),
        "{message}"
    );
}

#[tokio::test(start_paused = true)]
async fn other_protocols_are_named() {
    let answers = [
        (&b"\x15\x03\x03\x00\x02\x02\x50"[..], "TLS"),
        (b"HTTP/1.1 400", "HTTP"),
        (b"SSH-2.0-OpenSSH", "Kafka's protocol"),
    ];
    for (answer, cause) in answers {
        let (connection, _broker) = open_against(async |brokers| {
            let mut broker = brokers.recv().await.unwrap();
            broker.0.write_all(answer).await.unwrap();
            broker
        })
        .await;
        let message = connection.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_past_the_in_flight_limit_wait_their_turn() {
    let (connection, mut broker) = open().await;
    let _replies = [(); 3].map(|()| heartbeat(&connection));
    let (_, first) = broker.request().await;
    broker.request().await;
    assert!(
        timeout(Duration::from_secs(1), broker.request())
            .await
            .is_err()
    );
    broker.reply(first, HeartbeatResponse::default(), 3).await;
    assert_eq!(broker.request().await.1, first + 2);
}

#[tokio::test(start_paused = true)]
async fn a_time_out_fails_everything_and_says_which_requests_left() {
    let (connection, _broker) = open().await;
    let start = now();
    let written = heartbeat(&connection);
    let half_written = connection.produce(&produce(-1, 5000));
    let queued = heartbeat(&connection);
    let failures = [
        written.await.unwrap_err(),
        half_written.await.unwrap_err(),
        queued.await.unwrap_err(),
    ];
    assert_eq!((now() - start).as_secs(), 30);
    assert!(
        failures
            .iter()
            .all(|failure| failure.kind() == Kind::Timeout)
    );
    assert_eq!(
        failures.map(|failure| failure.is_unanswered()),
        [true, false, false]
    );
    assert!(!connection.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_parked_request_has_its_wait_on_top_of_the_time_out() {
    let (connection, mut broker) = open().await;
    let join = connection.call(
        JoinGroupRequest::default()
            .with_rebalance_timeout_ms(300_000)
            .into(),
    );
    let (version, id) = broker.request().await;
    sleep(Duration::from_secs(320)).await;
    broker
        .reply(id, JoinGroupResponse::default(), version)
        .await;
    assert!(join.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_dropped_request_is_still_written_whole_and_its_reply_discarded() {
    let (connection, mut broker) = open().await;
    let dropped = connection.produce(&produce(-1, 5000));
    sleep(Duration::from_millis(1)).await;
    drop(dropped);
    let next = heartbeat(&connection);
    let (version, id) = broker.request().await;
    broker.reply(id, ProduceResponse::default(), version).await;
    let (version, id) = broker.request().await;
    broker
        .reply(
            id,
            HeartbeatResponse::default().with_error_code(27),
            version,
        )
        .await;
    assert_eq!(next.await.unwrap().error_code, 27);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_correlation_id_or_an_oversized_frame_closes_the_connection() {
    for (size, id_error, cause) in [
        (10, 1, "no request"),
        (1 << 30, 0, "receive.message.max.bytes"),
    ] {
        let (connection, mut broker) = open().await;
        let reply = heartbeat(&connection);
        let (_, id) = broker.request().await;
        broker.0.write_u32(size).await.unwrap();
        broker.0.write_i32(id + id_error).await.unwrap();
        let failure = reply.await.unwrap_err();
        assert!(
            failure.to_string().contains(cause) && failure.is_unanswered(),
            "{failure}"
        );
        assert!(!connection.is_open());
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttle_is_waited_out_and_is_no_time_out() {
    let (connection, mut broker) = open().await;
    let first = heartbeat(&connection);
    let (version, id) = broker.request().await;
    broker
        .reply(
            id,
            HeartbeatResponse::default().with_throttle_time_ms(100_000),
            version,
        )
        .await;
    first.await.unwrap();
    let (start, second) = (now(), heartbeat(&connection));
    let (version, id) = broker.request().await;
    assert_eq!((now() - start).as_secs(), 100);
    broker
        .reply(id, HeartbeatResponse::default(), version)
        .await;
    assert!(second.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_a_request_without_acks_is_discarded() {
    let (connection, mut broker) = open().await;
    assert!(connection.produce(&produce(0, 10)).await.unwrap().is_none());
    let next = heartbeat(&connection);
    let (version, id) = broker.request().await;
    broker.reply(id, ProduceResponse::default(), version).await;
    let (version, id) = broker.request().await;
    broker
        .reply(id, HeartbeatResponse::default(), version)
        .await;
    assert!(next.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_idle_or_dropped_connection_closes_its_socket() {
    let (connection, mut broker) = open().await;
    let start = now();
    assert!(broker.0.read_u8().await.is_err());
    assert_eq!(
        ((now() - start).as_secs(), connection.is_open()),
        (180, false)
    );

    let (connection, mut broker) = open().await;
    let start = now();
    drop(connection);
    assert!(broker.0.read_u8().await.is_err());
    assert_eq!(now(), start);
}
