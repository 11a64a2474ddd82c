//! What borrowed and owned records have in common: reading their parts as more than bytes.

use std::borrow::Cow;
use std::fmt;

use ottla_protocol::{Failure, Kind, TopicPartition};
use ottla_records::Entry;

use crate::{Decoder, Error, OwnedRecord, RecordRef, Result, payload};

/// A consumed record. It is displayed as its place.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) place: &'a TopicPartition,
    pub(crate) entry: &'a Entry,
    pub(super) bytes: &'a [u8],
    pub(super) max_plain_len: usize,
}

impl<'a> RecordRef<'a> {
    /// The value, decompressed if it was sent through
    /// [`Topic::compress_values`](crate::Topic::compress_values). Any other is passed through.
    ///
    /// # Errors
    ///
    /// If it is damaged, or larger than `max.decompressed.batch.bytes`. Other records are not affected.
    pub fn plain_value(&self) -> Result<Option<Cow<'a, [u8]>>> {
        self.view().plain_value()
    }

    /// The key as a type, or `None` if it is null.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Encoding`](crate::ErrorKind::Encoding), with this record's place.
    pub fn decode_key<T>(&self, decoder: &impl Decoder<T>) -> Result<Option<T>> {
        self.view().decode_key(decoder)
    }

    /// The [plain value](RecordRef::plain_value) as a type, or `None` in a tombstone.
    ///
    /// # Errors
    ///
    /// As for [`RecordRef::plain_value`] and [`RecordRef::decode_key`].
    pub fn decode_value<T>(&self, decoder: &impl Decoder<T>) -> Result<Option<T>> {
        self.view().decode_value(decoder)
    }
}

impl OwnedRecord {
    /// As [`RecordRef::plain_value`].
    pub fn plain_value(&self) -> Result<Option<Cow<'_, [u8]>>> {
        self.view().plain_value()
    }

    /// As [`RecordRef::decode_key`].
    pub fn decode_key<T>(&self, decoder: &impl Decoder<T>) -> Result<Option<T>> {
        self.view().decode_key(decoder)
    }

    /// As [`RecordRef::decode_value`].
    pub fn decode_value<T>(&self, decoder: &impl Decoder<T>) -> Result<Option<T>> {
        self.view().decode_value(decoder)
    }
}

impl<'a> View<'a> {
    /// The value of the last header with this name, unless that is null.
    pub(crate) fn header(self, name: &str) -> Option<&'a [u8]> {
        let headers = self.entry.headers(self.bytes);
        let named = headers.filter(|(known, _)| *known == name.as_bytes());
        named.last()?.1
    }

    /// Makes a failure this record's.
    pub(crate) fn blame(self, failure: Failure) -> Error {
        let failure = failure.in_partition(self.place);
        Error::new(failure.at_offset(self.entry.offset))
    }

    fn plain_value(self) -> Result<Option<Cow<'a, [u8]>>> {
        let Some(value) = self.entry.value(self.bytes) else {
            return Ok(None);
        };
        let label = self.header(payload::HEADER);
        let plain = payload::decompress(label, value, self.max_plain_len);
        plain.map(Some).map_err(|failure| {
            self.blame(failure.in_context(format!("the value of {self} cannot be read")))
        })
    }

    fn decode_key<T>(self, decoder: &impl Decoder<T>) -> Result<Option<T>> {
        self.decode("key", self.entry.key(self.bytes), decoder)
    }

    fn decode_value<T>(self, decoder: &impl Decoder<T>) -> Result<Option<T>> {
        self.decode("value", self.plain_value()?.as_deref(), decoder)
    }

    fn decode<T>(
        self,
        part: &str,
        bytes: Option<&[u8]>,
        decoder: &impl Decoder<T>,
    ) -> Result<Option<T>> {
        let decoded = bytes.map(|bytes| decoder.decode(bytes)).transpose();
        decoded.map_err(|error| {
            let message = format!("the {part} of {self} cannot be decoded");
            self.blame(Failure::new(Kind::Encoding, message).caused_by(error))
        })
    }
}

impl fmt::Display for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.place, self.entry.offset)
    }
}
