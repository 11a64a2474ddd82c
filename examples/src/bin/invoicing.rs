//! Turns each order into an invoice exactly once: a transaction commits the invoices together with
//! the offsets of their orders.
//!
//! ```sh
//! cargo run -p ottla-examples --bin invoicing [TRANSACTIONAL_ID]
//! ```

use std::env;

use ottla::{Consumer, Json, Record, TransactionalProducer};
use ottla_examples::{INVOICES, ORDERS, Order, REJECTS, connect, shutdown};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // Each instance needs an id of its own. One that takes an id fences its last holder.
    let id = env::args().nth(1).unwrap_or("example-invoicing-1".into());
    let client = connect().await?;
    let mut producer = client.producer().transactional(id).await?;
    let mut consumer = client
        .consumer()
        .group("example-invoicing")
        .subscribe([ORDERS])
        .build()?;

    // A transaction that the shutdown cuts short is aborted, and left to the next run.
    let result = tokio::select! {
        result = invoice(&mut consumer, &mut producer) => result,
        () = shutdown()? => Ok(()),
    };
    // Even after an error, or the group would wait for this member until its session times out.
    let closed = producer.close().await.and(consumer.close().await);
    Ok(result.and(closed)?)
}

async fn invoice(
    consumer: &mut Consumer,
    producer: &mut TransactionalProducer,
) -> ottla::Result<()> {
    let (invoices, rejects) = (producer.topic(INVOICES), producer.topic(REJECTS));
    loop {
        let records = consumer.poll().await?;
        let mut transaction = producer.begin().await?;
        for record in &records {
            if let Ok(Some(order)) = record.decode_value::<Order>(&Json) {
                let text = json!({ "order": order.id, "tax_cents": order.cents / 5 }).to_string();
                let invoice = Record::new(&text).key(&order.customer);
                transaction.send(&invoices, invoice).await?;
            } else {
                let unreadable = Record::from_parts(record.key(), record.value());
                transaction.send(&rejects, unreadable).await?;
            }
        }
        let count = records.len();
        transaction.consume(records);
        match transaction.commit().await {
            Ok(()) => println!("committed {count} orders"),
            // Nothing of it is visible, and the consumer delivers its records again.
            Err(error) if error.aborted() => eprintln!("{error}"),
            Err(error) => return Err(error),
        }
    }
}
