//! The producer's logic in the ottla Kafka client: batches, sequences, retries and transactions.
