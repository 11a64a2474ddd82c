//! Byte budgets with pooled buffers, for the ottla Kafka client.
