//! A Kafka client that loses no record under its defaults and needs little CPU.
