//! Kafka's wire protocol as the ottla client uses it.
