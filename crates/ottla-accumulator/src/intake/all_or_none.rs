//! Queueing several records as one: all of them, or none.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::time::Instant;

use ottla_memory::OVERHEAD;
use ottla_protocol::{Failure, Kind};
use ottla_records::NewRecord;

use super::lane::Limits;
use super::{Blocked, Destination, Intake, Receipt, TopicLanes};
use crate::Settings;

/// How the records fall into batches.
struct Plan {
    /// For each partition, the sizes of the records that are still to be appended, last first.
    lens: BTreeMap<u32, Vec<usize>>,
    body_len: usize,
    batch_records: usize,
}

impl TopicLanes {
    /// Queues every record, each in its partition, or else none.
    pub fn append_all(
        &self,
        intake: &Intake,
        records: &[(u32, NewRecord<'_>)],
        since: Instant,
    ) -> Result<Vec<Receipt>, Blocked> {
        let _not_shutting = intake
            .shutting
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        intake.check_open().map_err(Blocked::Failed)?;
        let mut lanes = Vec::with_capacity(records.len());
        for (partition, record) in records {
            self.check_size(intake, record.max_len())
                .map_err(Blocked::Failed)?;
            lanes.push(self.known_lane(Destination::Partition(*partition))?);
        }

        let mut plan = Plan::new(records, self.max_body_len(), &intake.settings);
        let needed = plan.total_bytes();
        check_fits(&intake.settings, needed, records.len()).map_err(Blocked::Failed)?;
        // The count comes first: giving a reservation back would wake this very sender, for ever.
        if needed > intake.room_for(since) || !intake.admit_records(records.len()) {
            return Err(Blocked::Room(needed));
        }
        let Some(_reserved) = intake.budget.try_reserve(needed) else {
            intake.unadmit_records(records.len());
            return Err(Blocked::Room(needed));
        };

        let mut receipts = Vec::with_capacity(records.len());
        for ((partition, record), lane) in records.iter().zip(lanes) {
            let limits = || Ok(plan.limits(*partition));
            receipts.push(lane.append(intake, record, limits, || since)?);
            plan.advance(*partition);
        }
        Ok(receipts)
    }
}

impl Plan {
    fn new(records: &[(u32, NewRecord<'_>)], body_len: usize, settings: &Settings) -> Self {
        let mut lens: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for (partition, record) in records.iter().rev() {
            lens.entry(*partition).or_default().push(record.max_len());
        }
        Self {
            lens,
            body_len,
            batch_records: settings.batch_records as usize,
        }
    }

    /// What the records take of the budget if none finds room in a batch that is already open.
    fn total_bytes(&self) -> usize {
        let mut total = 0;
        for mut lens in self.lens.values().map(Vec::as_slice) {
            while !lens.is_empty() {
                let (records, bytes) = self.next_batch(lens);
                total += bytes + OVERHEAD;
                lens = &lens[..lens.len() - records];
            }
        }
        total
    }

    fn limits(&self, partition: u32) -> Limits {
        let (_, bytes) = self.next_batch(&self.lens[&partition]);
        Limits {
            body_len: self.body_len,
            reserved: Some(bytes),
        }
    }

    fn advance(&mut self, partition: u32) {
        self.lens.entry(partition).or_default().pop();
    }

    /// How many of these records a new batch takes, and their bytes.
    fn next_batch(&self, lens: &[usize]) -> (usize, usize) {
        let (mut records, mut bytes) = (0, 0);
        for len in lens.iter().rev().take(self.batch_records) {
            if records > 0 && bytes + len > self.body_len {
                break;
            }
            records += 1;
            bytes += len;
        }
        (records, bytes)
    }
}

fn check_fits(settings: &Settings, bytes: usize, records: usize) -> Result<(), Failure> {
    let limit = match settings.max_buffered_records {
        Some(most) if records > most => format!("queue.buffering.max.messages ({most})"),
        _ if bytes > settings.buffer_memory => {
            format!("buffer.memory ({} bytes)", settings.buffer_memory)
        }
        _ => return Ok(()),
    };
    let message = format!(
        "{records} records of {bytes} bytes in all can never fit in {limit}; \
         raise that, or send fewer at once"
    );
    Err(Failure::new(Kind::RecordTooLarge, message))
}
