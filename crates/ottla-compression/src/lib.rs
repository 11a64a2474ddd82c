//! Kafka's four codecs, with output limits, for the ottla client.
