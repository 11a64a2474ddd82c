//! Kafka record batches, written in place and read without copies, for the ottla client.
