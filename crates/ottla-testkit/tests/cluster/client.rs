//! A connection that sends whatever it is told to.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use ottla::{Connector, Socket};
use ottla_testkit::Cluster;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::requests::{TOPIC, text};

pub(crate) struct Client<S = Box<dyn Socket>>(pub(crate) S);

/// One broker with one partition of [`TOPIC`], and a connection to it.
pub(crate) async fn one_partition() -> (Cluster, Client) {
    let cluster = Cluster::builder().in_memory();
    cluster.create_topic(TOPIC, 1);
    let client = connect(&cluster, 1).await;
    (cluster, client)
}

pub(crate) async fn connect(cluster: &Cluster, broker: i32) -> Client {
    dial(cluster, &cluster.broker_address(broker))
        .await
        .unwrap()
}

pub(crate) async fn dial(cluster: &Cluster, address: &str) -> std::io::Result<Client> {
    let (host, port) = address.split_once(':').unwrap();
    cluster
        .connector()
        .connect(host, port.parse().unwrap())
        .await
        .map(Client)
}

/// Lets the cluster's tasks do all that they can, on a paused clock.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<S> {
    pub(crate) async fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.send(version, request).await;
        self.receive(version).await
    }

    pub(crate) async fn send<R: Request>(&mut self, version: i16, request: &R) {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_client_id(Some(text("test")));
        let mut frame = Vec::new();
        header
            .encode(&mut frame, R::header_version(version))
            .unwrap();
        request.encode(&mut frame, version).unwrap();
        self.0.write_u32(frame.len() as u32).await.unwrap();
        self.0.write_all(&frame).await.unwrap();
    }

    pub(crate) async fn receive<R: Decodable + HeaderVersion>(&mut self, version: i16) -> R {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        let mut frame = Bytes::from(frame);
        ResponseHeader::decode(&mut frame, R::header_version(version)).unwrap();
        let response = R::decode(&mut frame, version).unwrap();
        assert!(frame.is_empty(), "the reply has bytes left over");
        response
    }

    /// All that arrives before the broker closes, or `None` if it is still open after a minute.
    pub(crate) async fn read_to_close(&mut self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = tokio::time::timeout(Duration::from_secs(60), self.0.read_to_end(&mut bytes));
        read.await.ok().map(|_| bytes)
    }
}
