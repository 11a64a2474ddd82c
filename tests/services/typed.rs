//! Keys and values that are not bytes.

use std::collections::BTreeMap;

use ottla::{ErrorKind, Json, Outcome, Raw, Record, Text, TypedRecord, TypedTopic};
use ottla_tests::{Result, Stage, assert_says, scenario};

use crate::read;

type Order = BTreeMap<String, u32>;

scenario!(typed_records_are_plain_bytes_to_other_clients_and_fail_one_by_one);
async fn typed_records_are_plain_bytes_to_other_clients_and_fail_one_by_one(
    stage: &Stage,
) -> Result<()> {
    let name = stage.topic(1)?;
    let producer = stage.client().await?.producer().build()?;
    let orders: TypedTopic<str, Order> = producer.topic(&name).typed(Text, Json);
    let order = Order::from([("äpfel".to_owned(), 3)]);
    let record = TypedRecord::new(&order).key("order-7").header("by", "web");
    orders.send(record.timestamp(1_900_000)).await?;
    let garbled = Record::new("{\"äpfel\":").key(b"\xff");
    orders.untyped().send(garbled).await?;
    orders.write(TypedRecord::tombstone("order-7")).await?;

    let stored = stage.read(&name)?;
    assert_eq!(stored[0].text(), r#"{"äpfel":3}"#);
    assert_eq!(stored[0].key.as_deref(), Some(&b"order-7"[..]));
    assert_eq!(stored[0].headers, [(b"by".into(), Some(b"web".into()))]);
    assert_eq!((stored[0].timestamp, &stored[2].value), (1_900_000, &None));

    let records = read(stage, &name, &[]).await?;
    assert_eq!(records[0].decode_key(&Text)?.as_deref(), Some("order-7"));
    assert_eq!(records[0].decode_value(&Json)?, Some(order));
    assert_eq!(records[2].decode_value::<Order>(&Json)?, None);
    assert_eq!(records[1].decode_key(&Raw)?, Some(vec![0xff]));
    let bad_key = records[1].decode_key(&Text).unwrap_err();
    assert_says(&bad_key, ErrorKind::Encoding, &["key", "-0@1", "utf-8"]);
    let bad_value = records[1].decode_value::<Order>(&Json).unwrap_err();
    assert_says(&bad_value, ErrorKind::Encoding, &["value", "EOF"]);
    assert_eq!(bad_value.topic(), Some(name.as_str()));
    assert_eq!(bad_value.offset(), Some(1));
    Ok(())
}

scenario!(a_value_that_cannot_be_encoded_is_not_written);
async fn a_value_that_cannot_be_encoded_is_not_written(stage: &Stage) -> Result<()> {
    let name = stage.topic(1)?;
    let producer = stage.client().await?.producer().build()?;
    let maps: TypedTopic<[u8], _> = producer.topic(&name).typed(Raw, Json);
    let keyed_by_pairs = BTreeMap::from([((1, 2), 3)]);
    let error = maps.send(TypedRecord::new(&keyed_by_pairs)).await;
    let error = error.unwrap_err();
    assert_says(&error, ErrorKind::Encoding, &["value", &name]);
    assert_eq!(error.outcome(), Some(Outcome::NotWritten));
    maps.write(TypedRecord::new(&BTreeMap::new())).await?;
    assert_eq!(stage.values(&name)?, ["{}"]);
    Ok(())
}
