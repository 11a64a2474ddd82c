//! The table of settings.

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use super::security::{NameCheck, NamedMechanism, UsesOidc};
use super::value::{IdleLimit, Value};
use crate::{
    Acks, Assignor, Compression, Config, ConsumerBuilder, GroupProtocol, Isolation,
    MetadataRecovery, OffsetReset, Partitioner, ProducerBuilder, SaslMechanism, Secret,
    SecurityProtocol, blocking,
};

/// Whose setting it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Client,
    /// The client's, which a producer or a consumer may override.
    Either,
    Producer,
    Consumer,
}

pub(super) struct Property {
    /// The usual name, and then its aliases.
    pub(super) names: &'static [&'static str],
    pub(super) scope: Scope,
    pub(super) is_secret: bool,
    pub(super) set: fn(&mut Values, &str) -> Result<(), String>,
    pub(super) unset: fn(&mut Values),
    pub(super) get: fn(&Values) -> &dyn Debug,
    #[cfg(test)]
    pub(super) reference: Reference,
}

/// What only the reference page needs.
#[cfg(test)]
pub(super) struct Reference {
    pub(super) method: &'static str,
    pub(super) docs: &'static str,
    pub(super) default: Option<&'static str>,
}

/// Each row reads `method(argument) -> stored type, "property" | "alias" = "default";`.
macro_rules! settings {
    ($($scope:ident $owners:tt { $($rows:tt)* })*) => {
        settings!(@table $($scope { $($rows)* })*);
        $(settings!(@owners $owners { $($rows)* });)*
    };
    (@table $($scope:ident { $(
        $(#[doc = $doc:literal])+
        $method:ident($argument:ty) -> $stored:ty, $($name:literal)|+ $(= $default:literal)?;
    )* })*) => {
        /// What was set. The method of the same name adds the default, where there is one.
        #[derive(Debug, Clone, Default)]
        pub(crate) struct Values {
            $($(pub(crate) $method: Option<$stored>,)*)*
        }

        #[cfg_attr(not(feature = "oidc"), allow(dead_code, reason = "some settings need features"))]
        impl Values {
            $($($(pub(crate) fn $method(&self) -> $stored {
                let default = || Value::parse($default).expect("the table's defaults are valid");
                self.$method.clone().unwrap_or_else(default)
            })?)*)*
        }

        pub(super) static PROPERTIES: &[Property] = &[$($(Property {
            names: &[$($name),+],
            scope: Scope::$scope,
            set: |values, text| Value::parse(text).map(|value| values.$method = Some(value)),
            is_secret: <$stored as Value>::SECRET,
            unset: |values| values.$method = None,
            get: |values| &values.$method,
            #[cfg(test)]
            reference: Reference {
                method: stringify!($method),
                docs: concat!($($doc),+),
                default: <[&str]>::first(&[$($default)?]).copied(),
            },
        },)*)*];
    };
    (@owners [$($owner:ty),+] $rows:tt) => {
        $(settings!(@methods $owner $rows);)+
    };
    (@methods $owner:ty { $(
        $(#[doc = $doc:literal])+
        $method:ident($argument:ty) -> $stored:ty, $($name:literal)|+ $(= $default:literal)?;
    )* }) => {
        impl $owner {$(
            $(#[doc = $doc])+
            #[doc = concat!("\nProperty:", $(" `", $name, "`",)+ "." $(, " Default: `", $default, "`.")?)]
            pub fn $method(mut self, $method: $argument) -> Self {
                self.values_mut().$method = Some($method.into());
                self
            }
        )*}
    };
}

impl Config {
    pub(crate) fn values_mut(&mut self) -> &mut Values {
        &mut self.values
    }
}

settings! {
    Client [Config] {
        /// The brokers to start from, as `host:port`, separated by commas. One that works is enough.
        bootstrap_servers(impl Into<String>) -> String, "bootstrap.servers" | "metadata.broker.list";
        /// How long `connect` keeps trying a cluster that cannot be reached yet.
        wait_for_cluster(Duration) -> Duration, "bootstrap.wait.ms" = "0";
        /// Metadata is refreshed at least this often, which is how added partitions are noticed.
        metadata_max_age(Duration) -> Duration, "metadata.max.age.ms" = "300000";
        /// Whether to go back to the bootstrap servers when no known broker answers.
        metadata_recovery(MetadataRecovery) -> MetadataRecovery, "metadata.recovery.strategy" = "rebootstrap";
        /// The wait before a broker that could not be reached is dialled again. It doubles with
        /// each failure.
        reconnect_backoff(Duration) -> Duration, "reconnect.backoff.ms" = "50";
        /// The longest that wait gets.
        reconnect_backoff_max(Duration) -> Duration, "reconnect.backoff.max.ms" = "1000";
        /// A socket's send buffer in bytes, or -1 to let the system tune it.
        send_buffer_bytes(i32) -> i32, "send.buffer.bytes" | "socket.send.buffer.bytes" = "-1";
        /// A socket's receive buffer in bytes, or -1 to let the system tune it.
        receive_buffer_bytes(i32) -> i32, "receive.buffer.bytes" | "socket.receive.buffer.bytes" = "-1";
    }

    Client [Config] {
        /// Whether connections use TLS and SASL: `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`.
        security_protocol(SecurityProtocol) -> SecurityProtocol, "security.protocol" = "PLAINTEXT";
        /// Once the client has connected, how long a broker may refuse its credentials or certificate
        /// before sends and polls fail. Until then it is logged and tried again, which outlasts a
        /// rotation.
        authentication_grace(Duration) -> Duration, "authentication.grace.ms" = "10000";

        /// The CAs to trust instead of the system's: a PEM file, or a folder of them.
        ssl_ca_location(impl Into<PathBuf>) -> PathBuf, "ssl.ca.location";
        /// The CAs to trust instead of the system's, as PEM text.
        ssl_ca_pem(impl Into<String>) -> String, "ssl.ca.pem" | "ssl.truststore.certificates";
        /// The CAs to trust instead of the system's: a JKS, PKCS12 or PEM file.
        ssl_truststore_location(impl Into<PathBuf>) -> PathBuf, "ssl.truststore.location";
        /// The trust store's password. A JKS store can be read without it.
        ssl_truststore_password(impl Into<Secret>) -> Secret, "ssl.truststore.password";
        /// The client's key with its certificate chain: a JKS, PKCS12 or PEM file.
        ssl_keystore_location(impl Into<PathBuf>) -> PathBuf, "ssl.keystore.location";
        /// The key store's password.
        ssl_keystore_password(impl Into<Secret>) -> Secret, "ssl.keystore.password";
        /// The client's certificate and then its issuers, in a PEM file.
        ssl_certificate_location(impl Into<PathBuf>) -> PathBuf, "ssl.certificate.location";
        /// The client's certificate and then its issuers, as PEM text.
        ssl_certificate_pem(impl Into<String>) -> String, "ssl.certificate.pem" | "ssl.keystore.certificate.chain";
        /// The client's key, in a PEM file.
        ssl_key_location(impl Into<PathBuf>) -> PathBuf, "ssl.key.location";
        /// The client's key, as PEM text.
        ssl_key_pem(impl Into<Secret>) -> Secret, "ssl.key.pem" | "ssl.keystore.key";
        /// The password of an encrypted PEM key, or of a key in a JKS store if it is not the store's.
        ssl_key_password(impl Into<Secret>) -> Secret, "ssl.key.password";
        /// A PEM file of revocation lists, one for each CA that issues brokers' certificates.
        ssl_crl_location(impl Into<PathBuf>) -> PathBuf, "ssl.crl.location";
        /// Whether a broker's certificate must be for its host name: `https`, or else `none` or empty.
        /// Its chain is checked either way.
        ssl_verify_host_names(bool) -> NameCheck, "ssl.endpoint.identification.algorithm" = "https";
        /// Whether brokers' certificates are checked at all. Without that, anyone on the network can
        /// pose as a broker.
        ssl_verify_certificates(bool) -> bool, "enable.ssl.certificate.verification" = "true";
        /// The newest version of TLS to offer.
        ssl_protocol(impl Into<String>) -> String, "ssl.protocol" = "TLSv1.3";
        /// The versions of TLS to offer. Those before 1.2 never are.
        ssl_enabled_protocols(impl Into<String>) -> String, "ssl.enabled.protocols" = "TLSv1.2,TLSv1.3";
        /// The only cipher suites to offer, by IANA's or OpenSSL's names.
        ssl_cipher_suites(impl Into<String>) -> String, "ssl.cipher.suites";

        /// `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` or `AWS_MSK_IAM`. GSSAPI is not
        /// supported.
        sasl_mechanism(SaslMechanism) -> NamedMechanism, "sasl.mechanism" | "sasl.mechanisms";
        /// The user name for PLAIN and SCRAM.
        sasl_username(impl Into<String>) -> String, "sasl.username";
        /// The password for PLAIN and SCRAM.
        sasl_password(impl Into<Secret>) -> Secret, "sasl.password";
        /// Java's way to give credentials: a login module with its options.
        sasl_jaas_config(impl Into<Secret>) -> Secret, "sasl.jaas.config";
        /// A Java class. Kafka's and AWS's own are understood; any other needs a credential provider
        /// in its place.
        sasl_login_callback_handler(impl Into<String>) -> String, "sasl.login.callback.handler.class";
        /// A Java class, treated as the login callback handler is.
        sasl_client_callback_handler(impl Into<String>) -> String, "sasl.client.callback.handler.class";
        /// The region of an Amazon MSK cluster. By default it is read from a broker's name, or else
        /// from `AWS_REGION`.
        sasl_aws_region(impl Into<String>) -> String, "sasl.aws.region";
        /// Where OAUTHBEARER's tokens come from: an OpenID Connect token endpoint, which needs the
        /// `oidc` feature, or a `file:` that holds one.
        sasl_oauthbearer_token_endpoint(impl Into<String>) -> String, "sasl.oauthbearer.token.endpoint.url";
        /// Whether a token endpoint is required: `oidc` or `default`. One that is given is always used.
        sasl_oauthbearer_oidc(bool) -> UsesOidc, "sasl.oauthbearer.method" = "default";
        /// The client's id at the token endpoint.
        sasl_oauthbearer_client_id(impl Into<String>) -> String, "sasl.oauthbearer.client.id" | "sasl.oauthbearer.client.credentials.client.id";
        /// The client's secret at the token endpoint.
        sasl_oauthbearer_client_secret(impl Into<Secret>) -> Secret, "sasl.oauthbearer.client.secret" | "sasl.oauthbearer.client.credentials.client.secret";
        /// The scope to ask the token endpoint for.
        sasl_oauthbearer_scope(impl Into<String>) -> String, "sasl.oauthbearer.scope";
        /// Whether the id and the secret are percent-encoded for the token endpoint.
        sasl_oauthbearer_header_urlencode(bool) -> bool, "sasl.oauthbearer.header.urlencode" = "false";
        /// The token endpoint's CAs instead of the system's: a PEM file, or a folder of them.
        https_ca_location(impl Into<PathBuf>) -> PathBuf, "https.ca.location";
        /// The token endpoint's CAs instead of the system's, as PEM text.
        https_ca_pem(impl Into<String>) -> String, "https.ca.pem";
        /// SASL extensions to send with every token, as `name=value`, separated by commas.
        sasl_oauthbearer_extensions(impl Into<String>) -> String, "sasl.oauthbearer.extensions";
        /// Whether the client makes its own unsigned tokens, which only a broker for development accepts.
        sasl_oauthbearer_unsigned(bool) -> bool, "enable.sasl.oauthbearer.unsecure.jwt" = "false";
        /// What unsigned tokens say, such as `principal=alice lifeSeconds=600`.
        sasl_oauthbearer_config(impl Into<Secret>) -> Secret, "sasl.oauthbearer.config";
    }

    Either [Config, ProducerBuilder, ConsumerBuilder, blocking::ProducerBuilder, blocking::ConsumerBuilder] {
        /// The name by which brokers log this client and apply quotas to it.
        client_id(impl Into<String>) -> String, "client.id" = "ottla";
        /// How long a request may go unanswered, beyond what the broker was asked to wait.
        request_timeout(Duration) -> Duration, "request.timeout.ms" = "30000";
        /// How long a connection may take, from name look-up to the first answer. It is never
        /// longer than the request time-out.
        connection_setup_timeout(Duration) -> Duration, "socket.connection.setup.timeout.ms" = "10000";
        /// A connection closes after this long without a request: sooner than the four minutes
        /// after which some load balancers drop it silently. 0 and -1 mean never.
        connections_max_idle(Duration) -> IdleLimit, "connections.max.idle.ms" = "180000";
        /// How many requests a connection may have unanswered. A partition never has more than five
        /// batches in flight, or without idempotence one, so any value keeps the order.
        max_in_flight(usize) -> usize, "max.in.flight.requests.per.connection" | "max.in.flight" = "5";
        /// The largest reply that is accepted, and so the largest batch that can be fetched.
        max_response_bytes(usize) -> usize, "receive.message.max.bytes" = "134217728";
        /// The wait before a failed request is tried again. It doubles with each failure.
        retry_backoff(Duration) -> Duration, "retry.backoff.ms" = "100";
        /// The longest that wait gets.
        retry_backoff_max(Duration) -> Duration, "retry.backoff.max.ms" = "1000";
        /// How long the cluster must deny a topic before it is reported missing. One that is being
        /// created is denied for a moment too. Unset, a producer that may create topics waits 15 s.
        topic_propagation(Duration) -> Duration, "topic.metadata.propagation.max.ms" = "3000";
        /// Whether a missing topic may be created by sending to it, where the broker allows that.
        /// Consumers never create topics.
        allow_auto_create_topics(bool) -> bool, "allow.auto.create.topics" = "true";
    }

    Producer [Config, ProducerBuilder, blocking::ProducerBuilder] {
        /// Which replicas must have a record before it counts as written. Anything but `all` turns
        /// idempotence off, unless that was asked for.
        acks(Acks) -> Acks, "acks" | "request.required.acks" = "all";
        /// Whether the broker can tell a retry from a new batch, so that no record is written twice.
        /// It is on unless `acks` or `retries` rules it out.
        idempotence(bool) -> bool, "enable.idempotence";
        /// Whether one failed record stops the producer and fails all that follow, so that no
        /// partition has a hole.
        gapless(bool) -> bool, "enable.gapless.guarantee" = "false";
        /// The most bytes in a batch, before compression. It is a ceiling: a batch takes only the
        /// memory that it uses.
        batch_size(usize) -> usize, "batch.size" = "1000000";
        /// The most records in a batch.
        batch_records(usize) -> usize, "batch.num.messages" = "2147483647";
        /// How long a batch waits for more records. Left unset, `write` does not wait for it on an
        /// idle broker; once set, it holds for every call.
        linger(Duration) -> Duration, "linger.ms" | "queue.buffering.max.ms" = "5";
        /// The most bytes that unsent records may take. Beyond that, sends wait.
        buffer_memory(usize) -> usize, "buffer.memory" = "33554432";
        /// The most records that may be unsent, or 0 for no limit but memory.
        max_buffered_records(usize) -> usize, "queue.buffering.max.messages" = "0";
        /// How long a send may wait for metadata or room, and a transaction's step for its
        /// coordinator.
        max_block(Duration) -> Duration, "max.block.ms" = "60000";
        /// How long a record may take from its send to its outcome, all waits and retries included.
        /// 0 means for ever.
        delivery_timeout(Duration) -> Duration, "delivery.timeout.ms" | "message.timeout.ms" = "120000";
        /// How many times a batch may be sent again within the delivery time-out.
        retries(usize) -> usize, "retries" | "message.send.max.retries" = "2147483647";
        /// The most bytes in a request, and so in a record.
        max_request_size(usize) -> usize, "max.request.size" | "message.max.bytes" = "1048576";
        /// How batches are compressed. One that would not shrink is sent as it is.
        compression(Compression) -> Compression, "compression.type" | "compression.codec" = "none";
        /// The codec's level, or -1 for its default: 4 for gzip, and 1 for zstd.
        compression_level(i32) -> i32, "compression.level" = "-1";
        /// gzip's level, where `compression.level` is -1.
        gzip_level(i32) -> i32, "compression.gzip.level" = "-1";
        /// LZ4's level, where `compression.level` is -1. All levels give its fast mode.
        lz4_level(i32) -> i32, "compression.lz4.level" = "9";
        /// zstd's level, where `compression.level` is -1.
        zstd_level(i32) -> i32, "compression.zstd.level" = "1";
        /// How many large batches may be compressed at once, on threads of their own. With 0 the
        /// I/O thread compresses all. Unset, it is the number of processors, up to four.
        compression_threads(usize) -> usize, "compression.threads";
        /// How a record's key chooses its partition. If a property that only librdkafka has was given,
        /// keyed sends fail until this is set, because its default places keys differently.
        partitioner(Partitioner) -> Partitioner, "partitioner" | "partitioner.class" = "murmur2_random";
        /// Whether records with a key are spread like those without, where no partitioner is named.
        partitioner_ignores_keys(bool) -> bool, "partitioner.ignore.keys" = "false";
        /// How long a topic that no handle refers to is remembered.
        topic_max_idle(Duration) -> Duration, "metadata.max.idle.ms" = "300000";
        /// The id for `build_transactional`. While it is set, `build` fails instead of giving a
        /// producer without transactions; the property's value `null` clears it.
        transactional_id(impl Into<String>) -> String, "transactional.id";
        /// How long the coordinator lets a transaction stay open before it aborts it.
        transaction_timeout(Duration) -> Duration, "transaction.timeout.ms" = "60000";
    }

    Consumer [Config, ConsumerBuilder, blocking::ConsumerBuilder] {
        /// The group that shares the partitions and keeps the committed offsets.
        group(impl Into<String>) -> String, "group.id";
        /// Makes the member static: after a restart within the session time-out it gets its
        /// partitions back without a rebalance.
        group_instance_id(impl Into<String>) -> String, "group.instance.id";
        /// How the members share out the partitions.
        group_protocol(GroupProtocol) -> GroupProtocol, "group.protocol" = "classic";
        /// The assignors that a classic member offers, best first. It behaves as the one that the
        /// group picks.
        assignors(impl Into<Vec<Assignor>>) -> Vec<Assignor>,
            "partition.assignment.strategy" = "cooperative-sticky,range,roundrobin";
        /// The broker's assignor to ask for under `group.protocol=consumer`.
        remote_assignor(impl Into<String>) -> String, "group.remote.assignor";
        /// How long a member may go unheard before it loses its partitions. Under
        /// `group.protocol=consumer` the broker has its own, and this is only the local limit.
        session_timeout(Duration) -> Duration, "session.timeout.ms" = "45000";
        /// How often a classic member tells the coordinator that it is alive.
        heartbeat_interval(Duration) -> Duration, "heartbeat.interval.ms" = "3000";
        /// How long the application may stay away from `poll` before the member leaves its group.
        max_poll_interval(Duration) -> Duration, "max.poll.interval.ms" = "300000";
        /// Whether what is done is committed by a timer, before a revocation and on `close`.
        auto_commit(bool) -> bool, "enable.auto.commit" = "true";
        /// How often that timer commits. 0 is as often as it can, as in Java, or beside a property
        /// that only librdkafka has, never.
        auto_commit_interval(Duration) -> Duration, "auto.commit.interval.ms" = "5000";
        /// Where to go when nothing is committed, or the position is out of range. Unset, the first
        /// starts at the earliest offset and the second is an error.
        offset_reset(OffsetReset) -> OffsetReset, "auto.offset.reset";
        /// Whether a pattern passes over Kafka's internal topics. They can always be named.
        exclude_internal_topics(bool) -> bool, "exclude.internal.topics" = "true";
        /// Which records of transactions are delivered.
        isolation(Isolation) -> Isolation, "isolation.level" = "read_committed";
        /// Whether each batch's checksum is verified.
        check_crcs(bool) -> bool, "check.crcs" = "true";
        /// The client's rack, so that the brokers can let it fetch from a nearby follower.
        rack(impl Into<String>) -> String, "client.rack";
        /// The most records in a poll.
        max_poll_records(usize) -> usize, "max.poll.records" = "500";
        /// The most bytes in a poll. It always returns at least one record.
        max_poll_bytes(usize) -> usize, "max.poll.bytes" = "4194304";
        /// How many bytes a broker should gather before it answers a fetch.
        fetch_min_bytes(usize) -> usize, "fetch.min.bytes" = "1";
        /// How long it may wait for them.
        fetch_max_wait(Duration) -> Duration, "fetch.max.wait.ms" | "fetch.wait.max.ms" = "500";
        /// The most bytes in a fetch, within the broker's share of the fetch memory. A batch that is
        /// larger by itself still gets through.
        fetch_max_bytes(usize) -> usize, "fetch.max.bytes" = "52428800";
        /// The most of those from one partition.
        max_partition_fetch_bytes(usize) -> usize, "max.partition.fetch.bytes" | "fetch.message.max.bytes" = "4194304";
        /// The most bytes that fetched records may take, those that the application holds included.
        fetch_memory(usize) -> usize, "fetch.memory" = "33554432";
        /// The most bytes that decompressed batches and records' indexes may take, beyond one batch.
        decompression_memory(usize) -> usize, "decompression.memory" = "33554432";
        /// The most that one batch may decompress to.
        max_decompressed_batch_bytes(usize) -> usize, "max.decompressed.batch.bytes" = "134217728";
        /// How long a commit or a question to the cluster may take, retries included.
        api_timeout(Duration) -> Duration, "default.api.timeout.ms" = "60000";
    }
}
