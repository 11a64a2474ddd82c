//! The ottla command: produce to Kafka, consume from it and measure it.
