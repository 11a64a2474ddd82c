//! Scenarios that run on the embedded cluster and on real Kafka.
