//! A broker's bytes through a connection: a kind of request, its version, and what answers it.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla_connection::{BoxFuture, Connection, Connector, Options, Peer, Security, Stream};
use ottla_protocol::messages::api_versions_response::ApiVersion;
use ottla_protocol::messages::*;
use ottla_protocol::{Api, Encodable};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use crate::{on_a_paused_clock, traffic};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Sends two requests of one kind, and waits for what becomes of them.
type Ask = for<'a> fn(&'a Connection) -> BoxFuture<'a, ()>;

const KINDS: &[(ApiKey, Ask)] = &[
    kind::<ApiVersionsRequest>(),
    kind::<MetadataRequest>(),
    kind::<ProduceRequest>(),
    kind::<FetchRequest>(),
    kind::<ListOffsetsRequest>(),
    kind::<OffsetForLeaderEpochRequest>(),
    kind::<FindCoordinatorRequest>(),
    kind::<JoinGroupRequest>(),
    kind::<SyncGroupRequest>(),
    kind::<HeartbeatRequest>(),
    kind::<LeaveGroupRequest>(),
    kind::<ConsumerGroupHeartbeatRequest>(),
    kind::<OffsetCommitRequest>(),
    kind::<TxnOffsetCommitRequest>(),
    kind::<OffsetFetchRequest>(),
    kind::<InitProducerIdRequest>(),
    kind::<AddPartitionsToTxnRequest>(),
    kind::<AddOffsetsToTxnRequest>(),
    kind::<EndTxnRequest>(),
    kind::<DescribeConfigsRequest>(),
    kind::<CreateTopicsRequest>(),
    kind::<DeleteTopicsRequest>(),
    kind::<CreatePartitionsRequest>(),
    kind::<DeleteRecordsRequest>(),
    kind::<IncrementalAlterConfigsRequest>(),
    kind::<DescribeLogDirsRequest>(),
    kind::<ElectLeadersRequest>(),
    kind::<AlterPartitionReassignmentsRequest>(),
    kind::<ListPartitionReassignmentsRequest>(),
    kind::<ListGroupsRequest>(),
    kind::<DescribeGroupsRequest>(),
    kind::<ConsumerGroupDescribeRequest>(),
    kind::<DeleteGroupsRequest>(),
    kind::<OffsetDeleteRequest>(),
    kind::<DescribeAclsRequest>(),
    kind::<CreateAclsRequest>(),
    kind::<DeleteAclsRequest>(),
    kind::<DescribeUserScramCredentialsRequest>(),
    kind::<AlterUserScramCredentialsRequest>(),
    kind::<DescribeClientQuotasRequest>(),
    kind::<AlterClientQuotasRequest>(),
    kind::<ListTransactionsRequest>(),
    kind::<DescribeTransactionsRequest>(),
    kind::<DescribeProducersRequest>(),
    kind::<DescribeQuorumRequest>(),
    kind::<SaslHandshakeRequest>(),
    kind::<SaslAuthenticateRequest>(),
];

/// Hands out one stream.
struct Once(Mutex<Option<DuplexStream>>);

/// An even `framing` puts a right length and correlation id before the bytes.
pub fn run(input: &[u8]) {
    let [key, version, framing, bytes @ ..] = input else {
        return;
    };
    let Some((key, ask)) = KINDS.iter().find(|(known, _)| *known as u8 == *key) else {
        return;
    };
    let stream = match framing % 2 {
        0 => frame(1, bytes),
        _ => bytes.to_vec(),
    };
    // A small pipe cuts the stream at other places.
    let (client, broker) = duplex(1 + 16 * usize::from(*framing));
    on_a_paused_clock(async {
        tokio::spawn(answer(broker, offer(*key, i16::from(*version)), stream));
        ask(&open(client).await).await;
    });
}

/// What the embedded cluster says to a client, and for the other kinds a reply of zeros.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (key, version, reply) in traffic::record() {
        seeds.push([&[key, version, 254], &reply[..]].concat());
        seeds.push([&[key, version, 1], &frame(1, &reply)[..], &frame(2, &reply)].concat());
    }
    for (key, _) in KINDS {
        seeds.extend(
            [0, 1, 2, u8::MAX].map(|version| [&[*key as u8, version, 254], &[0; 32][..]].concat()),
        );
    }
    seeds
}

const fn kind<R: Api + Default>() -> (ApiKey, Ask) {
    (R::KEY, |connection| {
        let [first, second] = [(); 2].map(|()| connection.call(R::default().into()));
        Box::pin(async { drop((first.await, second.await)) })
    })
}

async fn open(stream: DuplexStream) -> Connection {
    let options = Options {
        connector: Arc::new(Once(Mutex::new(Some(stream)))),
        security: Security::default(),
        client_id: "fuzz".into(),
        setup_timeout: TIMEOUT,
        request_timeout: TIMEOUT,
        max_idle: TIMEOUT,
        max_in_flight: 5,
        max_response_bytes: 128 << 20,
        buffers: None,
    };
    let peer = Peer {
        endpoint: "broker.invalid:9092".parse().unwrap(),
        broker: None,
        cluster_id: None,
    };
    Connection::open(&peer, &options).await.unwrap()
}

async fn answer(mut client: DuplexStream, offer: Vec<u8>, stream: Vec<u8>) -> io::Result<()> {
    for bytes in [offer, stream] {
        let mut request = vec![0; client.read_u32().await? as usize];
        client.read_exact(&mut request).await?;
        client.write_all(&bytes).await?;
    }
    tokio::io::copy(&mut client, &mut tokio::io::sink())
        .await
        .map(drop)
}

fn offer(key: ApiKey, version: i16) -> Vec<u8> {
    let offered = ApiVersion::default()
        .with_api_key(key as i16)
        .with_max_version(version);
    let response = ApiVersionsResponse::default().with_api_keys(vec![offered]);
    let mut body = Vec::new();
    response
        .encode(&mut body, *ApiVersionsRequest::SPOKEN.end())
        .unwrap();
    frame(0, &body)
}

fn frame(correlation_id: u32, reply: &[u8]) -> Vec<u8> {
    let len = 4 + reply.len() as u32;
    [&len.to_be_bytes(), &correlation_id.to_be_bytes(), reply].concat()
}

impl Connector for Once {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async { Ok(vec![host.to_owned()]) })
    }

    fn connect<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        let stream = self.0.lock().unwrap().take().unwrap();
        Box::pin(async { Ok(Box::new(stream) as Box<dyn Stream>) })
    }
}
