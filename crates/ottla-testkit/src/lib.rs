//! An embedded Kafka cluster with fault rules, for tests.
