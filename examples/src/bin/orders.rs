//! An HTTP service that takes orders, with a readiness probe and a graceful shutdown.
//!
//! ```sh
//! cargo run -p ottla-examples --bin orders [ADDRESS]
//! curl localhost:3000/orders --json '{"id": 11, "customer": "customer-1", "cents": 1200}'
//! ```

use std::env;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use ottla::{ErrorKind, Outcome, Producer, Text, TypedRecord, TypedTopic};
use ottla_examples::{ORDERS, Order, connect, shutdown};
use tokio::net::TcpListener;

/// An HTTP client would give up long before Kafka's usual two minutes.
const PATIENCE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let address = env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let client = connect().await?;
    let producer = client
        .producer()
        .max_block(PATIENCE)
        .delivery_timeout(PATIENCE)
        .request_timeout(PATIENCE / 2)
        .build()?;
    let orders = producer.topic(ORDERS).typed(Text, ottla::Json);

    let routes = Router::new()
        .route("/orders", post(place).with_state(orders))
        .route("/ready", get(ready).with_state(producer.clone()));
    let listener = TcpListener::bind(address).await?;
    let server = axum::serve(listener, routes).with_graceful_shutdown(shutdown()?);
    println!("listening on {}", server.local_addr()?);

    // The requests that are under way finish first, and only then does the producer close.
    server.await?;
    Ok(producer.close().await?)
}

/// Answers once the brokers have the order, so a 201 is never lost.
async fn place(
    State(orders): State<TypedTopic<str, Order>>,
    Json(order): Json<Order>,
) -> (StatusCode, String) {
    let record = TypedRecord::new(&order).key(order.customer.as_str());
    match orders.write(record).await {
        Ok(_) => (StatusCode::CREATED, format!("placed order {}", order.id)),
        Err(error) => (status_of(&error), error.to_string()),
    }
}

fn status_of(error: &ottla::Error) -> StatusCode {
    match (error.kind(), error.outcome()) {
        (ErrorKind::RecordTooLarge, _) => StatusCode::PAYLOAD_TOO_LARGE,
        // The order may be in the topic, so sending it again could double it.
        (_, Some(Outcome::Unknown)) => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn ready(State(producer): State<Producer>) -> (StatusCode, String) {
    let health = producer.health();
    if health.is_ready() {
        (StatusCode::OK, health.to_string())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, health.to_string())
    }
}
