//! Java's client and librdkafka check ottla's bytes, and ottla reads theirs.

mod ours;
mod samples;
mod stored;
mod theirs;
