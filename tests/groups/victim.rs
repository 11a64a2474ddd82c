//! A member that is there to be killed. It prints each record that it has processed, and never
//! finishes the one that it is told to stall on.
//!
//! Arguments: the topic, that record's offset in partition 0, and `property=value` pairs.

use anyhow::{Context, Result};
use ottla::{Client, Config};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let topic = arguments.next().context("no topic")?;
    let stall_at: i64 = arguments.next().context("no offset")?.parse()?;
    let mut config = Config::new();
    for property in arguments {
        let (name, value) = property.split_once('=').context("no value")?;
        config = config.set(name, value)?;
    }

    let client = Client::connect(config).await?;
    let mut consumer = client.consumer().subscribe([topic]).build()?;
    let mut unfinished = Vec::new();
    loop {
        for (record, receipt) in consumer.poll().await?.into_owned().into_iter().rev() {
            if (record.partition(), record.offset()) == (0, stall_at) {
                unfinished.push(receipt);
            } else {
                println!("{} {}", record.partition(), record.offset());
                receipt.done();
            }
        }
    }
}
