//! The properties that only librdkafka has.

use super::{Rank, Rule, converted, ignored, refused, unchanged};
use crate::config::value::Value;

/// Those that are names in the table.
pub(super) const IN_TABLE: &[&str] = &[
    "batch.num.messages",
    "compression.codec",
    "compression.level",
    "enable.gapless.guarantee",
    "fetch.message.max.bytes",
    "fetch.wait.max.ms",
    "max.in.flight",
    "message.max.bytes",
    "message.send.max.retries",
    "message.timeout.ms",
    "metadata.broker.list",
    "partitioner",
    "queue.buffering.max.messages",
    "queue.buffering.max.ms",
    "receive.message.max.bytes",
    "request.required.acks",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
    "topic.metadata.propagation.max.ms",
];

/// The topic properties, which kcat's files may write with `topic.` in front.
const OF_TOPICS: &[&str] = &[
    "topic.acks",
    "topic.auto.commit.enable",
    "topic.auto.commit.interval.ms",
    "topic.auto.offset.reset",
    "topic.compression.codec",
    "topic.compression.level",
    "topic.compression.type",
    "topic.delivery.timeout.ms",
    "topic.enable.auto.commit",
    "topic.message.timeout.ms",
    "topic.offset.store.method",
    "topic.partitioner",
    "topic.queuing.strategy",
    "topic.request.required.acks",
    "topic.request.timeout.ms",
];

pub(super) static RULES: &[Rule] = &[
    converted(
        &["queue.buffering.max.kbytes"],
        "buffer.memory",
        Rank::Alias,
        kibibytes,
        "in units of 1,024 bytes",
    ),
    converted(
        &["queued.max.messages.kbytes"],
        "fetch.memory",
        Rank::Alias,
        kibibytes,
        "in units of 1,024 bytes",
    ),
    converted(
        &["socket.timeout.ms"],
        "request.timeout.ms",
        Rank::Fallback,
        unchanged,
        "unless the same source sets that too",
    ),
    converted(
        &["topic.metadata.refresh.interval.ms"],
        "metadata.max.age.ms",
        Rank::Overriding,
        refresh_interval,
        "even if the same source sets that too; -1 and 0 mean never",
    ),
    ignored(
        &[
            "api.version.request",
            "api.version.request.timeout.ms",
            "api.version.fallback.ms",
            "broker.version.fallback",
        ],
        "every broker is asked for its versions, within socket.connection.setup.timeout.ms",
    )
    .unless(&["true"]),
    ignored(
        &["enable.auto.offset.store"],
        "a record can be committed only once the application has called done, as with false",
    )
    .unless(&["false"]),
    ignored(
        &["enable.partition.eof"],
        "a consumer from build_reader ends at the partitions' ends",
    )
    .unless(&["false"]),
    ignored(
        &["socket.keepalive.enable", "socket.nagle.disable"],
        "sockets always have keep-alive on and Nagle's delay off",
    )
    .unless(&["true"]),
    ignored(
        &["broker.address.family"],
        "every address of a name is tried, of either family",
    )
    .unless(&["any"]),
    ignored(
        &["broker.address.ttl"],
        "a name is looked up for each new connection",
    ),
    ignored(
        &[
            "coordinator.query.interval.ms",
            "fetch.error.backoff.ms",
            "metadata.request.timeout.ms",
            "reconnect.backoff.jitter.ms",
            "socket.max.fails",
            "topic.metadata.refresh.fast.cnt",
            "topic.metadata.refresh.fast.interval.ms",
        ],
        "recovery follows request.timeout.ms, retry.backoff.ms and reconnect.backoff.ms",
    ),
    ignored(
        &["enable.sparse.connections", "topic.metadata.refresh.sparse"],
        "only the brokers and topics in use are asked about",
    )
    .unless(&["true"]),
    ignored(
        &["fetch.queue.backoff.ms", "queued.min.messages"],
        "fetching goes on whenever fetch.memory has room",
    ),
    ignored(
        &["sticky.partitioning.linger.ms"],
        "records without a key move to another partition with each batch",
    ),
    ignored(
        &["delivery.report.only.error", "produce.offset.report"],
        "every send has an outcome, with its offset",
    ),
    ignored(
        &[
            "debug",
            "log_level",
            "log.connection.close",
            "log.queue",
            "log.thread.name",
        ],
        "logs go through the tracing crate, whose subscriber filters them",
    ),
    ignored(
        &["client.software.name", "client.software.version"],
        "ottla gives brokers its own name and version",
    ),
    ignored(
        &["offset.store.path", "offset.store.sync.interval.ms"],
        "offsets are kept by the brokers",
    ),
    ignored(
        &[
            "builtin.features",
            "consume.callback.max.messages",
            "enable.random.seed",
            "enable_sasl_queue",
            "enabled_events",
            "internal.termination.signal",
            "message.copy.max.bytes",
            "queue.buffering.backpressure.threshold",
            "socket.blocking.max.ms",
            "statistics.interval.ms",
            "test.mock.broker.rtt",
        ],
        "it tunes librdkafka's own threads, queues and callbacks",
    ),
    ignored(
        &[
            "background_event_cb",
            "closesocket_cb",
            "connect_cb",
            "consume_cb",
            "default_topic_conf",
            "dr_cb",
            "dr_msg_cb",
            "error_cb",
            "log_cb",
            "offset_commit_cb",
            "opaque",
            "open_cb",
            "rebalance_cb",
            "resolve_cb",
            "socket_cb",
            "stats_cb",
            "throttle_cb",
        ],
        "it is a pointer in a C program",
    ),
    refused(
        &["partitioner_cb"],
        "a C function cannot place records here; use Partitioner::custom",
    ),
    refused(
        &["msg_order_cmp", "queuing.strategy"],
        "records are always written in the order of their sends",
    )
    .unless(&["fifo"]),
    refused(
        &["interceptors", "plugin.library.paths"],
        "a plug-in may change records and cannot be loaded here; do its work in the application",
    )
    .ignoring(&["monitoring-interceptor"]),
    refused(
        &["auto.commit.enable"],
        "it is for librdkafka's legacy consumer; set enable.auto.commit instead",
    )
    .ignoring(&["true"]),
    refused(&["offset.store.method"], "offsets are kept by the brokers").unless(&["broker"]),
    refused(
        &["group.protocol.type"],
        "only groups of consumers can be joined",
    )
    .unless(&["consumer"]),
    refused(
        &["topic.blacklist"],
        "no topic is hidden; subscribe to a list or to a narrower pattern",
    ),
    refused(
        &["test.mock.num.brokers"],
        "records would reach the real cluster; ottla-testkit has an embedded one",
    )
    .unless(&["0"]),
];

/// If this is a topic property with `topic.` in front, its name with and without that.
pub(in crate::config) fn without_topic_prefix(name: &str) -> Option<(&'static str, &'static str)> {
    let written = OF_TOPICS.iter().find(|known| **known == name)?;
    Some((written, written.strip_prefix("topic.")?))
}

fn kibibytes(text: &str) -> Result<String, String> {
    Ok(usize::parse(text)?.saturating_mul(1024).to_string())
}

fn refresh_interval(text: &str) -> Result<String, String> {
    match text {
        "-1" | "0" => Ok(u64::MAX.to_string()),
        _ => unchanged(text),
    }
}
