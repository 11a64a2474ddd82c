//! Metadata, connection pools and coordinators for the ottla Kafka client.
