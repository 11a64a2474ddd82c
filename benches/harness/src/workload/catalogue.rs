//! Every workload.

use std::sync::Arc;

use ottla_bench_job::{Codec, Job, Mode, Style};

use super::{Set, Workload, services};
use crate::Payload;
use crate::cluster::Route;
use crate::results::Metric;

const BARNABAS: &str = "barnabas/default/single";
const BARNABAS_TUNED: &str = "barnabas/tuned/single";
const FRANZ: &str = "franz/default";
const FRANZ_TUNED: &str = "franz/tuned";
const JAVA_TUNED: &str = "java/tuned";
const KACRAB: &str = "kacrab/default/single";
const KACRAB_TUNED: &str = "kacrab/tuned/single";
const PARTITIONLINE: &str = "partitionline/default/single";
const PARTITIONLINE_TUNED: &str = "partitionline/tuned/single";
const RDKAFKA: &str = "rdkafka/default";

pub(super) const KEYS: usize = 100_000;
pub(super) const TRACEPARENT: &str =
    "traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const HEADERS: [&str; 3] = [TRACEPARENT, "content-type=application/json", "schema=17"];
const LATENCY_SECONDS: usize = 3;

type Rivals = [&'static str; 2];

/// Collects workloads, each a change to a plain one.
struct Catalogue {
    plain: Workload,
    json: Arc<Payload>,
    all: Vec<Workload>,
}

pub(super) fn plain() -> Workload {
    Workload {
        name: String::new(),
        set: Set::Core,
        remark: "",
        figure: Metric::CpuNsPerRecord,
        job: Job {
            partitions: 6,
            ..Job::default()
        },
        payload: Arc::new(Payload::letters(100)),
        is_about_size: false,
        topics: 1,
        route: Route::Direct,
        has_peers: true,
        rivals: [FRANZ_TUNED, KACRAB],
    }
}

pub(super) fn all() -> Vec<Workload> {
    let mut catalogue = Catalogue {
        plain: plain(),
        json: Arc::new(Payload::json()),
        all: Vec::new(),
    };
    catalogue.add_core();
    catalogue.plain.set = Set::Extended;
    catalogue.add_other_records();
    catalogue.add_other_calls();
    catalogue.add_other_clusters();
    catalogue.plain.set = Set::Response;
    catalogue.plain.job.partitions = 1;
    catalogue.add_response_times();
    catalogue.all.extend(services::all());
    catalogue.all
}

impl Catalogue {
    fn add_core(&mut self) {
        let plain = self.plain(5_000_000);
        let producers = [FRANZ_TUNED, "barnabas/tuned/multi"];
        self.both("100B", plain, producers, [BARNABAS, FRANZ_TUNED]);

        let mut keyed = self.plain(3_000_000);
        keyed.job.partitions = 64;
        keyed.job.keys = KEYS;
        let producers = ["barnabas/default/multi", FRANZ];
        self.both("keyed64", keyed, producers, [BARNABAS_TUNED, KACRAB_TUNED]);

        let large = self.sized(1_000_000, Payload::letters(1024));
        self.both(
            "1KiB",
            large,
            [PARTITIONLINE, FRANZ],
            [PARTITIONLINE, BARNABAS],
        );

        let lz4 = self.json(2_000_000, Codec::Lz4);
        self.both(
            "lz4",
            lz4,
            [JAVA_TUNED, FRANZ_TUNED],
            [FRANZ_TUNED, JAVA_TUNED],
        );

        let zstd = self.json(2_000_000, Codec::Zstd);
        self.both(
            "zstd",
            zstd,
            [KACRAB_TUNED, RDKAFKA],
            [KACRAB_TUNED, BARNABAS_TUNED],
        );

        let mut paced = self.json(120_000, Codec::None);
        paced.remark = "linger 5 ms";
        paced.job.partitions = 12;
        paced.job.keys = KEYS;
        paced.job.rate = 20_000;
        paced.job.linger_ms = Some(5);
        let producers = [PARTITIONLINE_TUNED, BARNABAS_TUNED];
        self.both("paced", paced, producers, [BARNABAS, PARTITIONLINE]);
    }

    fn add_other_records(&mut self) {
        let tiny = self.sized(5_000_000, Payload::letters(10));
        self.both(
            "10B",
            tiny,
            [FRANZ_TUNED, BARNABAS_TUNED],
            [BARNABAS, FRANZ_TUNED],
        );

        let huge = self.sized(10_000, Payload::letters(100 << 10));
        self.both(
            "100KiB",
            huge,
            [PARTITIONLINE, FRANZ],
            [PARTITIONLINE, BARNABAS],
        );

        let mixed = self.sized(300_000, Payload::mixed());
        self.both(
            "mixed",
            mixed,
            [PARTITIONLINE, FRANZ],
            [PARTITIONLINE, BARNABAS],
        );

        let mut headers = self.plain(2_000_000);
        headers.remark = "3 headers";
        headers.job.headers = HEADERS.map(str::to_owned).into();
        self.both(
            "headers",
            headers,
            [FRANZ_TUNED, KACRAB],
            [BARNABAS, FRANZ_TUNED],
        );

        let gzip = self.json(400_000, Codec::Gzip);
        self.both(
            "gzip",
            gzip,
            [FRANZ_TUNED, KACRAB_TUNED],
            [FRANZ_TUNED, KACRAB_TUNED],
        );

        let snappy = self.json(2_000_000, Codec::Snappy);
        self.both(
            "snappy",
            snappy,
            [FRANZ_TUNED, KACRAB],
            [FRANZ_TUNED, BARNABAS_TUNED],
        );

        let mut single = self.plain(400_000);
        single.remark = "one record per batch";
        single.job.partitions = 64;
        single.job.keys = KEYS;
        single.job.one_per_batch = true;
        self.add(
            "consume-unbatched",
            Mode::Consume,
            single,
            [BARNABAS, FRANZ_TUNED],
        );

        let mut tenfold = self.plain(50_000_000);
        tenfold.has_peers = false;
        self.both("tenfold", tenfold, self.plain.rivals, self.plain.rivals);
    }

    fn add_other_calls(&mut self) {
        let styles = [
            ("produce-tasks", Style::Tasks, 64, "64 tasks"),
            (
                "produce-awaited",
                Style::Awaited,
                50_000,
                "every outcome seen",
            ),
            ("produce-send_all", Style::SendAll, 500, "500 per call"),
        ];
        for (name, style, stride, remark) in styles {
            let mut styled = self.plain(3_000_000);
            styled.remark = remark;
            styled.job.style = style;
            styled.job.stride = stride;
            self.add(name, Mode::Produce, styled, [FRANZ_TUNED, KACRAB]);
        }

        let mut atomic = self.plain(2_000_000);
        atomic.remark = "10000 per transaction";
        atomic.job.style = Style::Transactions;
        atomic.job.stride = 10_000;
        let producers = [FRANZ_TUNED, BARNABAS_TUNED];
        self.both("transactions", atomic, producers, [BARNABAS, FRANZ_TUNED]);

        let mut group = self.plain(5_000_000);
        group.remark = "an awaited commit per 50000";
        group.job.group = true;
        group.job.stride = 50_000;
        self.add(
            "consume-group",
            Mode::Consume,
            group,
            [FRANZ_TUNED, KACRAB_TUNED],
        );
    }

    fn add_other_clusters(&mut self) {
        let routes = [
            ("tls", Route::Tls, 3_000_000, "TLS"),
            ("delayed", Route::Delayed, 1_000_000, "20 ms round trips"),
            (
                "replicated",
                Route::Replicated,
                2_000_000,
                "3 brokers, 3 replicas",
            ),
        ];
        for (name, route, records, remark) in routes {
            let mut routed = self.plain(records);
            routed.remark = remark;
            routed.route = route;
            let second = if route == Route::Tls {
                KACRAB_TUNED
            } else {
                BARNABAS_TUNED
            };
            self.both(name, routed, [FRANZ_TUNED, second], [FRANZ_TUNED, second]);
        }

        let mut topics = self.plain(2_000_000);
        topics.remark = "200 topics";
        topics.topics = 200;
        topics.job.partitions = 3;
        self.both(
            "200topics",
            topics,
            [FRANZ_TUNED, KACRAB],
            [FRANZ_TUNED, KACRAB_TUNED],
        );

        let mut wide = self.plain(2_000_000);
        wide.job.partitions = 4_000;
        wide.job.keys = KEYS;
        let producers = [FRANZ_TUNED, PARTITIONLINE];
        self.both(
            "4000partitions",
            wide,
            producers,
            [FRANZ_TUNED, KACRAB_TUNED],
        );
    }

    fn add_response_times(&mut self) {
        let mut write = self.plain(4_000);
        write.remark = "peers at linger 0";
        write.figure = Metric::MedianUs;
        self.add("latency-write", Mode::Write, write, [BARNABAS, RDKAFKA]);

        for rate in [1_000, 50_000] {
            for (linger, remark) in [(0, "linger 0"), (5, "linger 5 ms")] {
                let mut paced = self.plain(rate * LATENCY_SECONDS);
                paced.remark = remark;
                paced.figure = Metric::P99Us;
                paced.job.rate = rate;
                paced.job.linger_ms = Some(linger);
                let name = format!("latency-{}k-linger{linger}", rate / 1000);
                self.add(&name, Mode::Latency, paced, [FRANZ, RDKAFKA]);
            }
        }

        let mut idle = self.plain(1);
        idle.remark = "a producer and a group's member";
        idle.figure = Metric::PercentOfCore;
        idle.job.group = true;
        self.add("idle", Mode::Idle, idle, [FRANZ, RDKAFKA]);

        let mut start = self.plain(1);
        start.figure = Metric::StartMs;
        start.remark = "until the first is acknowledged";
        self.add("start-write", Mode::Write, start.clone(), [BARNABAS, FRANZ]);
        start.remark = "until the first is consumed";
        self.add(
            "start-read",
            Mode::Consume,
            start,
            [BARNABAS, PARTITIONLINE],
        );
    }

    fn plain(&self, records: usize) -> Workload {
        let mut workload = self.plain.clone();
        workload.job.records = records;
        workload
    }

    fn sized(&self, records: usize, payload: Payload) -> Workload {
        Workload {
            payload: Arc::new(payload),
            is_about_size: true,
            ..self.plain(records)
        }
    }

    fn json(&self, records: usize, codec: Codec) -> Workload {
        let mut workload = self.plain(records);
        workload.payload = Arc::clone(&self.json);
        workload.job.codec = codec;
        workload
    }

    fn both(&mut self, name: &str, workload: Workload, producers: Rivals, consumers: Rivals) {
        self.add(
            &format!("produce-{name}"),
            Mode::Produce,
            workload.clone(),
            producers,
        );
        self.add(
            &format!("consume-{name}"),
            Mode::Consume,
            workload,
            consumers,
        );
    }

    fn add(&mut self, name: &str, mode: Mode, mut workload: Workload, rivals: Rivals) {
        workload.name = name.to_owned();
        workload.job.mode = mode;
        workload.rivals = rivals;
        self.all.push(workload);
    }
}
