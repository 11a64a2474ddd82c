use std::collections::BTreeMap;

use metrics_util::debugging::{DebugValue, DebuggingRecorder, Snapshotter};
use ottla::Record;
use ottla_tests::{Result, Setup, seconds};
use tokio::time::sleep;

/// The values since the last call, by name and labels.
fn changes(recorder: &Snapshotter) -> BTreeMap<String, f64> {
    let mut values = BTreeMap::new();
    for (key, _, _, value) in recorder.snapshot().into_vec() {
        let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
        let value = match value {
            DebugValue::Counter(count) => count as f64,
            DebugValue::Gauge(level) => level.into_inner(),
            DebugValue::Histogram(_) => continue,
        };
        values.insert(format!("{} {}", key.key().name(), labels.join(" ")), value);
    }
    values
}

#[test]
fn equal_labels_add_up_and_the_last_figures_are_published_on_close() -> Result<()> {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    Setup::new().run_embedded(async |stage| {
        let (name, client) = (stage.topic(1)?, stage.client().await?);
        for _ in 0..2 {
            let producer = client.producer().build()?;
            let records = vec![Record::new("a"); 5];
            drop(producer.topic(&name).send_all(&records).await?);
            producer.close().await?;
        }
        let member = client.consumer().group("billing").subscribe([&name]);
        let mut consumer = member.max_poll_records(3).build()?;
        consumer.poll().await?.done();
        sleep(seconds(2)).await;

        let values = changes(&recorder.snapshotter());
        assert_eq!(values["ottla_producer_records_total scenario"], 10.0);
        assert_eq!(values["ottla_producer_batch_records_count scenario"], 2.0);
        assert_eq!(values["ottla_producer_buffer_memory_bytes scenario"], 0.0);
        assert_eq!(values["ottla_consumer_records_total scenario billing"], 3.0);
        assert_eq!(values["ottla_consumer_lag scenario billing"], 7.0);
        Ok(())
    })
}
