//! TLS and SASL through the public API: on real Kafka, and behind a gateway for what Kafka cannot be
//! brought to do.

mod certificates;
mod gateway;
mod hosted;
mod mistakes;
mod providers;
mod real;
mod sessions;
mod settings;
mod stores;
mod support;
mod token_server;
mod tokens;
