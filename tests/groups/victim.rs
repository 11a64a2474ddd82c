//! A member that is there to be killed. It prints each record that it has processed, and never
//! finishes the one that it is told to stall on.
//!
//! Arguments: `loop` or `worker`, the topic, that record's offset in partition 0, and `property=value` pairs.

use anyhow::{Context, Result};
use ottla::{Client, Config, Consumer, Order, OwnedRecord};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let style = arguments.next().context("no style")?;
    let topic = arguments.next().context("no topic")?;
    let stall_at: i64 = arguments.next().context("no offset")?.parse()?;
    let mut config = Config::new();
    for property in arguments {
        let (name, value) = property.split_once('=').context("no value")?;
        config = config.set(name, value)?;
    }

    let client = Client::connect(config).await?;
    let consumer = client.consumer().subscribe([topic]).build()?;
    match style.as_str() {
        "worker" => work(consumer, stall_at).await,
        _ => poll(consumer, stall_at).await,
    }
}

async fn poll(mut consumer: Consumer, stall_at: i64) -> Result<()> {
    let mut unfinished = Vec::new();
    loop {
        for (record, receipt) in consumer.poll().await?.into_owned().into_iter().rev() {
            match process(&record, stall_at) {
                true => receipt.done(),
                false => unfinished.push(receipt),
            }
        }
    }
}

async fn work(consumer: Consumer, stall_at: i64) -> Result<()> {
    let handler = move |record| async move {
        if !process(&record, stall_at) {
            std::future::pending::<()>().await;
        }
        anyhow::Ok(())
    };
    Ok(consumer
        .worker()
        .order(Order::Unordered)
        .run(handler)
        .await?)
}

fn process(record: &OwnedRecord, stall_at: i64) -> bool {
    let stalls = (record.partition(), record.offset()) == (0, stall_at);
    if !stalls {
        println!("{} {}", record.partition(), record.offset());
    }
    !stalls
}
