//! One socket to one broker, for the ottla Kafka client.
