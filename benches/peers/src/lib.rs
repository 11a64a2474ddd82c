//! What the drivers of several peers share.

use std::sync::Arc;
use std::time::Duration;

use ottla_bench_job::Job;

/// How long a poll may wait for records.
pub const POLL_TIMEOUT: Duration = Duration::from_secs(1);

const TUNED_PRODUCER: [(&str, &str); 4] = [
    ("batch.size", "1000000"),
    ("linger.ms", "5"),
    ("buffer.memory", "268435456"),
    ("send.buffer.bytes", "-1"),
];

const TUNED_CONSUMER: [(&str, &str); 2] = [
    ("max.poll.records", "10000"),
    ("receive.buffer.bytes", "-1"),
];

/// A producer's settings, for a client that takes Java's. Later ones override earlier ones.
pub fn java_producer_properties(job: &Job) -> Vec<(String, String)> {
    java_properties(job, &TUNED_PRODUCER, job.producer_properties())
}

/// A consumer's settings, for a client that takes Java's.
pub fn java_consumer_properties(job: &Job) -> Vec<(String, String)> {
    java_properties(job, &TUNED_CONSUMER, job.consumer_properties())
}

/// The job's topics, for a client whose records share their topic's name.
pub fn shared_topic_names(job: &Job) -> Vec<Arc<str>> {
    job.topics.iter().map(|name| name.as_str().into()).collect()
}

fn java_properties(
    job: &Job,
    tuning: &[(&str, &str)],
    asked: Vec<(&str, String)>,
) -> Vec<(String, String)> {
    let tuning = tuning.iter().filter(|_| job.tuned);
    let tuning = tuning.map(|(name, value)| (*name, (*value).to_owned()));
    let all = tuning.chain(asked).chain(job.java_tls_properties());
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}
