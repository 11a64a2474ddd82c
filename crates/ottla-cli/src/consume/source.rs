//! Where the records come from.

use std::collections::BTreeSet;

use ottla::{
    Assigned, Consumer, ConsumerBuilder, Event, Partition, Reader, Records, Result, Start,
};

use crate::faults::ride_out;

pub(super) struct Source {
    reading: Reading,
    start: Start,
    /// A partition that comes back after a rebalance goes on from the group's offset. Starting it
    /// over would print records twice, or skip some.
    started: BTreeSet<Partition>,
}

enum Reading {
    Endless(Consumer),
    ToTheEnd(Reader),
}

impl Source {
    /// `start` is for the partitions that a group assigns.
    pub(super) fn new(builder: ConsumerBuilder, start: Start, stops_at_end: bool) -> Result<Self> {
        let reading = match stops_at_end {
            true => Reading::ToTheEnd(builder.build_reader()?),
            false => Reading::Endless(builder.build()?),
        };
        Ok(Self {
            reading,
            start,
            started: BTreeSet::new(),
        })
    }

    /// The next records, or `None` at the end. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Option<Records>> {
        loop {
            let event = match &mut self.reading {
                Reading::Endless(consumer) => consumer.next_event().await.map(Some),
                Reading::ToTheEnd(reader) => reader.next_event().await,
            };
            match event {
                Ok(None) => return Ok(None),
                Ok(Some(Event::Records(records))) => return Ok(Some(records)),
                Ok(Some(Event::Assigned(assigned))) => self.accept(assigned),
                Ok(Some(_)) => {}
                Err(error) => ride_out(error)?,
            }
        }
    }

    /// How many offsets are still to be read, as far as the last fetches tell.
    pub(super) fn lag(&self) -> u64 {
        let partitions = match &self.reading {
            Reading::Endless(consumer) => consumer.assignment(),
            Reading::ToTheEnd(reader) => reader.assignment(),
        };
        partitions.iter().filter_map(|status| status.lag).sum()
    }

    pub(super) async fn close(self) -> Result<()> {
        match self.reading {
            Reading::Endless(consumer) => consumer.close().await,
            Reading::ToTheEnd(reader) => reader.close().await,
        }
    }

    fn accept(&mut self, mut assigned: Assigned) {
        for partition in assigned.partitions() {
            if self.started.insert(partition.clone()) {
                assigned.start_at(&partition, self.start);
            }
        }
        assigned.accept();
    }
}
