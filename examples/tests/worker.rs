//! A test of a worker, with no Kafka and no waiting: two minutes of back-off pass at once.
//!
//! ```sh
//! cargo test -p ottla-examples --test worker
//! ```

use std::time::Duration;

use ottla::{Client, OwnedRecord};
use ottla_testkit::Cluster;

const MINUTE: Duration = Duration::from_secs(60);

async fn bill(order: OwnedRecord) -> anyhow::Result<()> {
    anyhow::ensure!(order.value() != Some(b"unpaid"), "the card was declined");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_order_that_keeps_failing_is_set_aside() -> ottla::Result<()> {
    let cluster = Cluster::builder().in_memory();
    cluster.create_topic("orders", 1);
    cluster.create_topic("rejects", 1);
    cluster.seed("orders", 0, ["paid", "unpaid", "paid"]);

    let client = Client::connect(cluster.config()).await?;
    let rejects = client.producer().build()?.topic("rejects");
    let consumer = client
        .consumer()
        .group("billing")
        .subscribe(["orders"])
        .build()?;
    let worker = consumer
        .worker()
        .backoff(MINUTE, MINUTE)
        .dead_letter(rejects);
    worker
        .until(tokio::time::sleep(5 * MINUTE))
        .run(bill)
        .await?;

    let rejected = cluster.records("rejects");
    assert_eq!(
        Vec::from_iter(rejected.iter().map(|it| it.value_text())),
        ["unpaid"]
    );
    assert_eq!(cluster.committed("billing", "orders", 0), Some(3));
    Ok(())
}
