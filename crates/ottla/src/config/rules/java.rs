//! The properties of Java's client, including those that librdkafka shares.

use super::{Rank, Rule, converted, ignored, refused, unchanged};

pub(super) static RULES: &[Rule] = &[
    converted(
        &["bootstrap.resolve.timeout.ms"],
        "bootstrap.wait.ms",
        Rank::Fallback,
        unchanged,
        "it covers refused connections as well as names that do not resolve",
    ),
    ignored(
        &[
            "key.serializer",
            "value.serializer",
            "key.deserializer",
            "value.deserializer",
        ],
        "keys and values are bytes, which the application encodes",
    ),
    ignored(
        &[
            "auto.include.jmx.reporter",
            "metric.reporters",
            "metrics.num.samples",
            "metrics.recording.level",
            "metrics.sample.window.ms",
        ],
        "it configures Java's metrics library",
    ),
    ignored(&["enable.metrics.push"], "no metrics are sent to brokers").unless(&["false"]),
    ignored(
        &["buffer.memory.allocation.strategy"],
        "a batch takes only the memory that it uses",
    )
    .unless(&["incremental"]),
    ignored(
        &["client.dns.lookup"],
        "every address of a name is tried, and no address is looked up in reverse",
    )
    .unless(&["use_all_dns_ips"]),
    ignored(
        &["metadata.cluster.check.enable"],
        "the cluster's id is always checked",
    )
    .unless(&["true"]),
    ignored(
        &["metadata.recovery.rebootstrap.trigger.ms"],
        "the bootstrap servers are asked as soon as no known broker answers",
    ),
    ignored(
        &["socket.connection.setup.timeout.max.ms"],
        "socket.connection.setup.timeout.ms does not grow with failures",
    ),
    ignored(
        &["partitioner.availability.timeout.ms"],
        "records without a key always avoid the partitions that have a backlog",
    ),
    ignored(
        &["share.acknowledgement.mode", "share.acquire.mode"],
        "it is for share groups",
    ),
    refused(
        &["bootstrap.controllers"],
        "ottla talks to brokers only; set bootstrap.servers instead",
    ),
    refused(
        &["config.providers"],
        "placeholders in values are not filled in; give those values through the environment \
         or Config::set",
    ),
    refused(
        &["interceptor.classes"],
        "an interceptor may change records and Java's classes cannot run here; do its work in \
         the application",
    )
    .ignoring(&[
        "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor",
        "io.confluent.monitoring.clients.interceptor.MonitoringConsumerInterceptor",
    ]),
    refused(
        &["internal.throw.on.fetch.stable.offset.unsupported"],
        "it is internal to Kafka Streams",
    )
    .unless(&["false"]),
    refused(
        &["partitioner.adaptive.partitioning.enable"],
        "records without a key go where the backlog is least; for an even spread set \
         partitioner=round_robin, which disregards keys",
    )
    .unless(&["true"]),
    refused(
        &["partitioner.rack.aware"],
        "records without a key go to leaders in any rack",
    )
    .unless(&["false"]),
    refused(
        &["transaction.two.phase.commit.enable"],
        "transactions cannot take part in a two-phase commit",
    )
    .unless(&["false"]),
];
