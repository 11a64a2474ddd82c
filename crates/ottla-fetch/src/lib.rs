//! The consumer's logic in the ottla Kafka client: fetches, positions, leases and commits.
