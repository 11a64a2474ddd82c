//! A worker that bills up to 256 orders at once, and each customer's in order.
//!
//! ```sh
//! cargo run -p ottla-examples --bin billing
//! ```

use std::time::Duration;

use anyhow::Result;
use ottla::{Json, OwnedRecord, Reject};
use ottla_examples::{ORDERS, Order, REJECTS, connect, shutdown};

#[tokio::main]
async fn main() -> Result<()> {
    let client = connect().await?;
    let rejects = client.producer().build()?.topic(REJECTS);
    let consumer = client
        .consumer()
        .group("example-billing")
        .subscribe([ORDERS])
        .build()?;

    let worker = consumer.worker().concurrency(256).dead_letter(rejects);
    Ok(worker.until(shutdown()?).run(bill).await?)
}

/// A `Reject` goes to the dead-letter topic at once. Any other error is tried again first.
async fn bill(record: OwnedRecord) -> Result<()> {
    let order = record.decode_value(&Json).map_err(Reject::new)?;
    let order = order.ok_or_else(|| Reject::new("the order has no value"))?;
    charge(&order).await
}

/// Stands in for a payment service. Give that the order's id as its idempotency key: after a crash,
/// the orders behind the last commit come again.
async fn charge(order: &Order) -> Result<()> {
    tokio::time::sleep(Duration::from_millis(20)).await;
    println!(
        "billed order {}: {} cents to {:?}",
        order.id, order.cents, order.customer
    );
    Ok(())
}
