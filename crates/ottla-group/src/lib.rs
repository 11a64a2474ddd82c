//! Consumer group membership and assignors for the ottla Kafka client.
