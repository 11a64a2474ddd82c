//! A place in a partition, in the words of kcat or of Kafka's own tools.

use anyhow::{Result, bail};
use jiff::Timestamp;
use ottla::Start;

pub(crate) fn parse(text: &str) -> Result<Start> {
    let millis = match text.strip_prefix("s@") {
        Some(millis) => millis.parse().ok(),
        None => text.parse().ok().map(Timestamp::as_millisecond),
    };
    Ok(match (text, millis, text.parse::<i64>()) {
        ("earliest" | "beginning", ..) => Start::Earliest,
        ("latest" | "end", ..) => Start::Latest,
        (_, Some(millis @ 0..), _) => Start::Time(millis),
        (.., Ok(offset @ 0..)) => Start::Offset(offset),
        (.., Ok(distance)) => Start::BeforeEnd(distance.unsigned_abs()),
        _ => bail!(
            "expected earliest, latest, an offset, s@MS, or a time with its zone, as in \
             2026-03-01T12:00:00Z"
        ),
    })
}
