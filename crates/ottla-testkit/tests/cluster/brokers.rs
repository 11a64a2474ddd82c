use std::io::ErrorKind;

use kafka_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, FindCoordinatorRequest, MetadataResponse,
    ProduceResponse,
};
use ottla_testkit::{Api, Cluster, ErrorCode, Release};
use tokio::net::TcpStream;

use crate::client::{Client, connect, dial, one_partition, settle};
use crate::requests::{GROUP, OK, TOPIC, fetch, metadata, produce, text, values};

fn api_versions() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1.0"))
}

fn newest(response: &ApiVersionsResponse, api: Api) -> Option<i16> {
    let entry = response
        .api_keys
        .iter()
        .find(|entry| entry.api_key == api as i16);
    entry.map(|entry| entry.max_version)
}

fn leader(response: &MetadataResponse) -> i32 {
    response.topics[0].partitions[0].leader_id.0
}

#[tokio::test(start_paused = true)]
async fn an_old_release_refuses_a_new_handshake_in_the_oldest_layout() {
    let cluster = Cluster::builder()
        .release(Release::V2_4)
        .max_version(Api::Fetch, 9)
        .in_memory();
    let mut client = connect(&cluster, 1).await;
    client.send(5, &api_versions()).await;
    let refusal: ApiVersionsResponse = client.receive(0).await;
    assert_eq!(refusal.error_code, ErrorCode::UNSUPPORTED_VERSION.0);
    assert_eq!(newest(&refusal, Api::ApiVersions), Some(3));

    let response = client.call(3, &api_versions()).await;
    let offered =
        [Api::Produce, Api::Fetch, Api::ConsumerGroupHeartbeat].map(|api| newest(&response, api));
    assert_eq!(offered, [Some(8), Some(9), None]);
    assert_eq!(cluster.request_versions(Api::ApiVersions), [3, 5]);
    client.send(9, &produce(&["a"])).await;
    assert_eq!(client.read_to_close().await, Some(Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn the_handshake_checks_who_the_client_expects() {
    let cluster = Cluster::builder()
        .brokers(2)
        .transaction_version(1)
        .in_memory();
    let request = api_versions()
        .with_cluster_id(Some(text(&cluster.cluster_id())))
        .with_node_id(1);
    let address = cluster.broker_address(1);
    let response = dial(&cluster, &address)
        .await
        .unwrap()
        .call(5, &request)
        .await;
    let feature = response
        .finalized_features
        .iter()
        .find(|feature| feature.name == text("transaction.version"));
    assert_eq!(feature.unwrap().max_version_level, 1);

    cluster.swap_addresses(1, 2);
    let response = dial(&cluster, &address)
        .await
        .unwrap()
        .call(5, &request)
        .await;
    assert_eq!(response.error_code, ErrorCode::REBOOTSTRAP_REQUIRED.0);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_broker_hands_over_its_work() {
    let cluster = Cluster::builder().brokers(3).in_memory();
    cluster.create_topic(TOPIC, 1);
    cluster.move_group_coordinator(GROUP, 1);
    let mut doomed = connect(&cluster, 1).await;
    cluster.stop_broker(1);
    assert_eq!(doomed.read_to_close().await, Some(Vec::new()));
    let refused = dial(&cluster, &cluster.broker_address(1)).await;
    assert_eq!(refused.err().unwrap().kind(), ErrorKind::ConnectionRefused);

    let mut client = connect(&cluster, 2).await;
    for version in 0..=13 {
        let response = client.call(version, &metadata()).await;
        assert_eq!((leader(&response), response.brokers.len()), (2, 2));
    }
    let found = client
        .call(3, &FindCoordinatorRequest::default().with_key(text(GROUP)))
        .await;
    assert!([2, 3].contains(&found.node_id.0));
}

#[tokio::test(start_paused = true)]
async fn only_the_last_in_sync_replica_leads_again() {
    let cluster = Cluster::builder().brokers(2).in_memory();
    cluster.create_topic(TOPIC, 1);
    cluster.stop_broker(1);
    cluster.stop_broker(2);
    cluster.start_broker(1);
    assert_eq!(cluster.leader(TOPIC, 0), None);
    cluster.start_broker(2);
    assert_eq!(cluster.leader(TOPIC, 0), Some(2));
}

#[tokio::test(start_paused = true)]
async fn a_frozen_broker_answers_when_it_thaws() {
    let (cluster, mut client) = one_partition().await;
    cluster.freeze_broker(1);
    client.send(11, &produce(&["a"])).await;
    assert_eq!(client.read_to_close().await, None);
    assert!(values(&cluster).is_empty());
    cluster.thaw_broker(1);
    client.receive::<ProduceResponse>(11).await;
    assert_eq!(values(&cluster), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_lagging_broker_serves_an_old_leader() {
    let cluster = Cluster::builder().brokers(2).in_memory();
    cluster.create_topic(TOPIC, 1);
    cluster.hold_metadata(1);
    cluster.move_leader(TOPIC, 0, 2);
    let mut client = connect(&cluster, 1).await;
    assert_eq!(leader(&client.call(13, &metadata()).await), 1);
    cluster.release_metadata(1);
    assert_eq!(leader(&client.call(13, &metadata()).await), 2);
}

#[tokio::test(start_paused = true)]
async fn a_topic_is_created_on_demand_only_if_both_sides_allow_it() {
    for (broker_allows, client_allows) in [(true, true), (true, false), (false, true)] {
        let cluster = Cluster::builder()
            .broker_config("auto.create.topics.enable", broker_allows)
            .in_memory();
        let request = metadata().with_allow_auto_topic_creation(client_allows);
        let response = connect(&cluster, 1).await.call(13, &request).await;
        assert_eq!(
            response.topics[0].error_code,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.0
        );
        assert_eq!(cluster.topics() == [TOPIC], broker_allows && client_allows);
    }
}

#[tokio::test(start_paused = true)]
async fn ids_follow_from_the_seed() {
    let id = |seed| Cluster::builder().seed(seed).in_memory().cluster_id();
    assert_eq!(id(1), id(1));
    assert_ne!(id(1), id(2));
}

#[tokio::test(start_paused = true)]
async fn connections_end_with_their_client_or_the_cluster() {
    let (cluster, mut staying) = one_partition().await;
    let mut leaving = connect(&cluster, 1).await;
    leaving.send(12, &fetch(0)).await;
    settle().await;
    assert_eq!(cluster.connection_count(), 2);
    drop(leaving);
    settle().await;
    assert_eq!(
        (cluster.connection_count(), cluster.connections_accepted()),
        (1, 2)
    );
    drop(cluster);
    assert_eq!(staying.read_to_close().await, Some(Vec::new()));
}

#[tokio::test]
async fn on_loopback_a_broker_restarts_on_its_port_and_can_move() {
    let cluster = Cluster::builder().loopback().unwrap();
    cluster.create_topic(TOPIC, 1);
    let address = cluster.broker_address(1);
    let mut client = Client(TcpStream::connect(&address).await.unwrap());
    assert_eq!(client.write_error(&produce(&["a"])).await, OK);

    cluster.stop_broker(1);
    assert_eq!(client.read_to_close().await, Some(Vec::new()));
    assert!(TcpStream::connect(&address).await.is_err());
    cluster.start_broker(1);
    let mut client = Client(TcpStream::connect(&address).await.unwrap());
    assert_eq!(client.write_error(&produce(&["b"])).await, OK);

    cluster.change_address(1);
    assert!(TcpStream::connect(&address).await.is_err());
    let mut client = Client(
        TcpStream::connect(cluster.bootstrap_servers())
            .await
            .unwrap(),
    );
    assert_eq!(client.write_error(&produce(&["c"])).await, OK);
    assert_eq!(values(&cluster), ["a", "b", "c"]);
}
