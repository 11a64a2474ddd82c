//! The events, each one line of JSON.

use std::borrow::Cow;

use anyhow::Result;
use jiff::Timestamp;
use ottla::Partition;
use serde::Serialize;

use crate::console::print_json;

#[derive(Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(super) enum Event<'a> {
    StartupComplete,
    ShutdownComplete,
    ProducerSendSuccess {
        key: Option<&'a str>,
        value: &'a str,
        #[serde(flatten)]
        at: Position<'a>,
    },
    ProducerSendError {
        key: Option<&'a str>,
        value: &'a str,
        topic: &'a str,
        exception: String,
        message: String,
    },
    ToolData {
        sent: u64,
        acked: u64,
        target_throughput: i64,
        avg_throughput: f64,
    },
    PartitionsAssigned {
        partitions: Vec<Place<'a>>,
    },
    PartitionsRevoked {
        partitions: Vec<Place<'a>>,
    },
    RecordData {
        key: Option<Cow<'a, str>>,
        value: Option<Cow<'a, str>>,
        #[serde(flatten)]
        at: Position<'a>,
    },
    RecordsConsumed {
        count: usize,
        partitions: &'a [Summary<'a>],
    },
    OffsetsCommitted {
        offsets: Vec<Position<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        success: bool,
    },
}

#[derive(Serialize)]
pub(super) struct Place<'a> {
    topic: &'a str,
    partition: i32,
}

#[derive(Serialize)]
pub(super) struct Position<'a> {
    pub(super) topic: &'a str,
    pub(super) partition: i32,
    pub(super) offset: i64,
}

/// One partition's share of a poll.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary<'a> {
    pub(super) topic: &'a str,
    pub(super) partition: i32,
    pub(super) count: usize,
    pub(super) min_offset: i64,
    pub(super) max_offset: i64,
}

#[derive(Serialize)]
struct Line<'a> {
    timestamp: i64,
    #[serde(flatten)]
    event: Event<'a>,
}

impl Event<'_> {
    pub(super) fn print(self) -> Result<()> {
        let line = Line {
            timestamp: Timestamp::now().as_millisecond(),
            event: self,
        };
        print_json(&line)
    }
}

pub(super) fn places(partitions: &[Partition]) -> Vec<Place<'_>> {
    let places = partitions.iter().map(|partition| Place {
        topic: partition.topic(),
        partition: partition.index(),
    });
    places.collect()
}
