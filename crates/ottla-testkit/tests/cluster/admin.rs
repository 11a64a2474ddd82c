use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest,
    DescribeConfigsRequest,
};
use ottla_testkit::{Cluster, ErrorCode};

use crate::client::{Client, connect, one_partition};
use crate::requests::{GROUP, OK, TOPIC, text, topic_name};

fn new_topic() -> CreatableTopic {
    CreatableTopic::default()
        .with_name(topic_name())
        .with_num_partitions(2)
        .with_replication_factor(-1)
}

async fn create(client: &mut Client, version: i16, topic: CreatableTopic) -> ErrorCode {
    let request = CreateTopicsRequest::default().with_topics(vec![topic]);
    ErrorCode(client.call(version, &request).await.topics[0].error_code)
}

async fn setting(client: &mut Client, resource_type: i8, name: &str, key: &str) -> String {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(resource_type)
        .with_resource_name(text(name))
        .with_configuration_keys(Some(vec![text(key)]));
    let response = client
        .call(
            4,
            &DescribeConfigsRequest::default().with_resources(vec![resource]),
        )
        .await;
    response.results[0].configs[0]
        .value
        .clone()
        .unwrap()
        .to_string()
}

#[tokio::test(start_paused = true)]
async fn topics_are_created_and_deleted_in_every_version() {
    let cluster = Cluster::builder().in_memory();
    let mut client = connect(&cluster, 1).await;
    for version in 2..=7 {
        assert_eq!(create(&mut client, version, new_topic()).await, OK);
        assert_eq!(
            create(&mut client, version, new_topic()).await,
            ErrorCode::TOPIC_ALREADY_EXISTS
        );
        cluster.set_committed(GROUP, TOPIC, 0, 1);
        client
            .call(
                5,
                &DeleteTopicsRequest::default().with_topic_names(vec![topic_name()]),
            )
            .await;
        assert!(cluster.topics().is_empty() && cluster.commits(GROUP).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn impossible_topics_are_refused() {
    let cluster = Cluster::builder().in_memory();
    let mut client = connect(&cluster, 1).await;
    let with_setting = |name, value| {
        let config = CreatableTopicConfig::default().with_name(text(name));
        new_topic().with_configs(vec![config.with_value(Some(text(value)))])
    };
    let cases = [
        (
            new_topic().with_name(text("a b").into()),
            ErrorCode::INVALID_TOPIC_EXCEPTION,
        ),
        (
            new_topic().with_num_partitions(0),
            ErrorCode::INVALID_PARTITIONS,
        ),
        (
            new_topic().with_replication_factor(2),
            ErrorCode::INVALID_REPLICATION_FACTOR,
        ),
        (
            with_setting("retention.ms", "long"),
            ErrorCode::INVALID_CONFIG,
        ),
        (
            with_setting("retention.millis", "5"),
            ErrorCode::INVALID_CONFIG,
        ),
        (
            with_setting("cleanup.policy", "compacted"),
            ErrorCode::INVALID_CONFIG,
        ),
    ];
    for (topic, error) in cases {
        assert_eq!(create(&mut client, 7, topic).await, error);
    }
}

#[tokio::test(start_paused = true)]
async fn a_topic_grows_but_does_not_shrink() {
    let (cluster, mut client) = one_partition().await;
    for (count, error) in [(3, OK), (2, ErrorCode::INVALID_PARTITIONS)] {
        let topic = CreatePartitionsTopic::default()
            .with_name(topic_name())
            .with_count(count)
            .with_assignments(None);
        let response = client
            .call(
                3,
                &CreatePartitionsRequest::default().with_topics(vec![topic]),
            )
            .await;
        assert_eq!(response.results[0].error_code, error.0);
    }
    assert_eq!(cluster.partition_count(TOPIC), 3);
}

#[tokio::test(start_paused = true)]
async fn records_are_deleted_up_to_an_offset_in_the_log() {
    let (cluster, mut client) = one_partition().await;
    cluster.seed(TOPIC, 0, ["a", "b"]);
    for (offset, new_start) in [(1, 1), (3, -1), (-1, 2)] {
        let partition = DeleteRecordsPartition::default().with_offset(offset);
        let topic = DeleteRecordsTopic::default()
            .with_name(topic_name())
            .with_partitions(vec![partition]);
        let response = client
            .call(2, &DeleteRecordsRequest::default().with_topics(vec![topic]))
            .await;
        assert_eq!(response.topics[0].partitions[0].low_watermark, new_start);
    }
}

#[tokio::test(start_paused = true)]
async fn a_topic_inherits_its_brokers_settings() {
    let cluster = Cluster::builder()
        .broker_config("message.max.bytes", 500)
        .in_memory();
    cluster.create_topic(TOPIC, 1);
    let mut client = connect(&cluster, 1).await;
    assert_eq!(
        setting(&mut client, 2, TOPIC, "max.message.bytes").await,
        "500"
    );
    assert_eq!(
        setting(&mut client, 4, "1", "group.min.session.timeout.ms").await,
        "6000"
    );
}

#[tokio::test(start_paused = true)]
async fn a_ratio_that_was_a_whole_number_can_become_a_fraction() {
    const RATIO: &str = "min.cleanable.dirty.ratio";
    let (cluster, mut client) = one_partition().await;
    cluster.set_topic_config(TOPIC, RATIO, 0);
    cluster.set_topic_config(TOPIC, RATIO, 0.5);
    assert_eq!(setting(&mut client, 2, TOPIC, RATIO).await, "0.5");
}

#[tokio::test(start_paused = true)]
#[should_panic = "there is no topic `absent`"]
async fn no_offset_can_be_set_in_a_topic_that_does_not_exist() {
    let cluster = Cluster::builder().in_memory();
    cluster.set_committed(GROUP, "absent", 0, 1);
}
