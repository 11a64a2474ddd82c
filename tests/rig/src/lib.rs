//! Fetches, starts and disturbs real Apache Kafka on loopback.
