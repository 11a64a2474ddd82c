//! The ordinary life of a service: produce, consume in a group, stop, and go on.

use ottla::{Consumer, Record};
use ottla_tests::{Result, Stage, scenario};

/// Marks exactly `count` records as done, and gives their values.
async fn process(consumer: &mut Consumer, count: usize) -> Result<Vec<usize>> {
    let mut values = Vec::new();
    while values.len() < count {
        let mut records = consumer.poll().await?;
        let _unprocessed = records.split_off(count - values.len());
        for record in &records {
            values.push(str::from_utf8(record.value().unwrap_or_default())?.parse()?);
        }
        records.done();
    }
    Ok(values)
}

scenario!(a_group_resumes_where_it_stopped, on every version);
async fn a_group_resumes_where_it_stopped(stage: &Stage) -> Result<()> {
    let (topic, group) = (stage.topic(3)?, stage.name("group"));
    let client = stage.client().await?;
    let producer = client.producer().build()?;
    let orders = producer.topic(&topic);
    for number in 0..3000 {
        let text = number.to_string();
        orders.send(Record::new(&text).key(&text)).await?;
    }
    producer.close().await?;

    let mut seen = Vec::new();
    for count in [1234, 1766] {
        let mut consumer = client
            .consumer()
            .group(&group)
            .subscribe([&topic])
            .build()?;
        seen.extend(process(&mut consumer, count).await?);
        consumer.close().await?;
        assert_eq!(
            stage.committed(&group, &topic)?.values().sum::<i64>(),
            seen.len() as i64
        );
        assert_eq!(stage.member_count(&group)?, 0);
    }
    seen.sort_unstable();
    assert_eq!(seen, (0..3000).collect::<Vec<_>>());
    Ok(())
}
