//! The two dialects' names and values.

use std::time::Duration;

use ottla::{Acks, Assignor, Compression, Config, OffsetReset, Partitioner};

use crate::{assert_refused, assert_same, file, ignored};

#[test]
fn both_dialects_give_the_typed_setting() {
    let (new, ms) = (Config::new, Duration::from_millis);
    for (text, typed) in [
        (
            "queue.buffering.max.ms=0.5",
            new().linger(Duration::from_micros(500)),
        ),
        (
            "queue.buffering.max.kbytes=2048",
            new().buffer_memory(2 << 20),
        ),
        (
            "queued.max.messages.kbytes=64",
            new().fetch_memory(64 << 10),
        ),
        ("fetch.wait.max.ms=7", new().fetch_max_wait(ms(7))),
        ("max.in.flight=1000000", new().max_in_flight(1_000_000)),
        ("message.send.max.retries=3", new().retries(3)),
        ("message.max.bytes=5000", new().max_request_size(5000)),
        ("topic.request.required.acks=-1", new().acks(Acks::All)),
        ("enable.idempotence=t", new().idempotence(true)),
        (
            "compression.codec=zstd\ncompression.codec=inherit",
            new().compression(Compression::Zstd),
        ),
        ("socket.timeout.ms=7", new().request_timeout(ms(7))),
        (
            "request.timeout.ms=8\nsocket.timeout.ms=7",
            new().request_timeout(ms(8)),
        ),
        (
            "topic.metadata.refresh.interval.ms=7\nmetadata.max.age.ms=21",
            new().metadata_max_age(ms(7)),
        ),
        (
            "topic.metadata.refresh.interval.ms=-1",
            new().metadata_max_age(ms(u64::MAX)),
        ),
        (
            "connections.max.idle.ms=-1",
            new().connections_max_idle(Duration::MAX),
        ),
        (
            "connections.max.idle.ms=0",
            new().connections_max_idle(Duration::MAX),
        ),
        (
            "auto.offset.reset=smallest",
            new().offset_reset(OffsetReset::Earliest),
        ),
        (
            "auto.offset.reset=END",
            new().offset_reset(OffsetReset::Latest),
        ),
        (
            "auto.offset.reset=error",
            new().offset_reset(OffsetReset::None),
        ),
        (
            "group.id=null\nclient.id=\ntransactional.id=null\npartitioner.class=",
            new(),
        ),
        (
            "partitioner.class=org.apache.kafka.clients.producer.internals.DefaultPartitioner",
            new().partitioner(Partitioner::Murmur2Random),
        ),
        (
            "partition.assignment.strategy=[class org.apache.kafka.clients.consumer.RangeAssignor, Sticky]",
            new().assignors([Assignor::Range, Assignor::Sticky]),
        ),
    ] {
        println!("{text}");
        assert_same(file(text), typed);
    }
}

#[test]
fn aliases_in_one_source_must_agree() {
    assert_refused(
        file("linger.ms=5\nqueue.buffering.max.ms=6"),
        &["line 2", "linger.ms and queue.buffering.max.ms", "disagree"],
    );
    let units = |kibibytes| {
        [
            ("buffer.memory", "4096"),
            ("queue.buffering.max.kbytes", kibibytes),
        ]
    };
    assert_refused(Config::from_pairs(units("4096")), &["disagree"]);
    assert_same(
        Config::from_pairs(units("4")),
        Config::new().buffer_memory(4096),
    );
    assert_same(
        file("acks=ALL\nrequest.required.acks=-1"),
        Config::new().acks(Acks::All),
    );
}

#[test]
fn a_near_miss_is_refused_with_the_spelling() {
    for (wrong, right) in [
        ("enable.idempotance", "enable.idempotence"),
        ("bootstrap.server", "bootstrap.servers"),
        ("BOOTSTRAP_SERVERS", "bootstrap.servers"),
        ("auto-offset-reset", "auto.offset.reset"),
        ("transaction.id", "transactional.id"),
        ("groupId", "group.id"),
        ("linger", "linger.ms"),
        ("ack", "acks"),
        ("interceptor.class", "interceptor.classes"),
    ] {
        let words = [wrong, &format!("did you mean {right}?")];
        assert_refused(file(format!("{wrong}=1")), &words);
        assert_refused(Config::new().set(wrong, "1"), &words);
    }
}

#[test]
fn the_applications_properties_do_no_harm() {
    let names = [
        "app.id",
        "basic.auth.user.info",
        "input.topic",
        "key.serializer",
        "log.level",
        "schema.registry.url",
        "spring.kafka.consumer.group-id",
    ];
    let read = file(names.map(|name| format!("{name}=x\n")).concat());
    assert_eq!(ignored(read.as_ref().unwrap()), names);
    assert_same(read, Config::new());

    assert_same(Config::new().set("schema.registry.url", "x"), Config::new());
    assert_refused(
        Config::new().set("input.topic", "x"),
        &["unknown setting \"input.topic\""],
    );
}

#[test]
fn a_property_that_could_matter_is_judged_by_its_value() {
    for (name, stock, other) in [
        ("interceptor.classes", "[]", "com.example.Encrypting"),
        ("partitioner.class", "null", "com.example.ByTenant"),
        ("partitioner.rack.aware", "false", "true"),
        ("config.providers", "", "file"),
        ("queuing.strategy", "FIFO", "lifo"),
        ("topic.blacklist", "", "secret.*"),
        ("transaction.two.phase.commit.enable", "false", "true"),
        ("test.mock.num.brokers", "0", "3"),
    ] {
        assert_eq!(Config::from_pairs([(name, stock)]).unwrap().ignored(), []);
        assert_refused(Config::from_pairs([(name, other)]), &[name]);
    }

    let monitoring = "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor";
    let read = |classes| file(format!("interceptor.classes={classes}"));
    assert_eq!(
        ignored(&read(monitoring.to_owned()).unwrap()),
        ["interceptor.classes"]
    );
    assert_refused(
        read(format!("{monitoring},com.example.Encrypting")),
        &["refused"],
    );

    let storing = file("enable.auto.offset.store=true").unwrap();
    assert!(storing.ignored()[0].reason.contains("done"));
    assert_eq!(
        storing
            .set("enable.auto.offset.store", "false")
            .unwrap()
            .ignored(),
        []
    );
}

#[test]
fn unwise_settings_give_advice() {
    for (text, expected) in [
        ("", &[][..]),
        ("heartbeat.interval.ms=15001", &["heartbeat.interval.ms"]),
        ("heartbeat.interval.ms=15000", &[]),
        ("session.timeout.ms=6000", &[]),
        ("auto.commit.interval.ms=999", &["auto.commit.interval.ms"]),
        ("auto.commit.interval.ms=1000", &[]),
        ("auto.commit.interval.ms=0", &["auto.commit.interval.ms"]),
        ("auto.commit.interval.ms=0\nfetch.wait.max.ms=1", &[]),
        ("auto.commit.interval.ms=1\nenable.auto.commit=false", &[]),
        ("delivery.timeout.ms=30004", &["delivery.timeout.ms"]),
        ("delivery.timeout.ms=30005", &[]),
        ("message.timeout.ms=0", &[]),
        ("retries=0", &["retries"]),
        (
            "partitioner=fnv1a\npartitioner.ignore.keys=true",
            &["partitioner.ignore.keys"],
        ),
    ] {
        let advice = file(text).unwrap().advice();
        let settings: Vec<_> = advice.iter().map(|advice| advice.setting).collect();
        assert_eq!(settings, expected, "{text}");
    }
}
