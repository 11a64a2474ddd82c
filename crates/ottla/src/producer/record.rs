//! A record to send.

use ottla_records::NewRecord;

use super::header_list::HeaderList;

/// A record to send. It only borrows its parts, which a send copies straight into a batch.
///
/// ```
/// use ottla::Record;
///
/// let paid = Record::new("paid").key("order-7").header("trace", "ab12");
/// let forgotten = Record::tombstone("order-3");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Record<'a> {
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) partition: Option<i32>,
    pub(super) timestamp: Option<i64>,
    headers: HeaderList<'a>,
}

impl<'a> Record<'a> {
    /// A record with this value, and no key.
    #[inline]
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::from_parts(None, Some(value.as_ref()))
    }

    /// A record with this key and a null value, which deletes the key from a compacted topic.
    #[inline]
    pub fn tombstone(key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::from_parts(Some(key.as_ref()), None)
    }

    /// A record whose key and value may each be null, as those of a consumed record may.
    #[inline]
    pub fn from_parts(key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self {
            key,
            value,
            partition: None,
            timestamp: None,
            headers: HeaderList::Empty,
        }
    }

    /// Sets the key, which chooses the partition. An empty key is a key like any other.
    #[inline]
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.key = Some(key.as_ref());
        self
    }

    /// Adds a header. Headers keep their order, and a name may repeat.
    #[inline]
    pub fn header(mut self, name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.headers.push((name.as_bytes(), Some(value.as_ref())));
        self
    }

    /// Adds headers whose values may be null, such as those of a consumed record.
    pub fn headers(mut self, headers: impl IntoIterator<Item = crate::Header<'a>>) -> Self {
        for header in headers {
            self.headers.push((header.name, header.value));
        }
        self
    }

    /// Sends the record to this partition, whatever its key.
    #[inline]
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets the record's time, in milliseconds since the Unix epoch. Unset, it is the time of the send.
    #[inline]
    pub fn timestamp(mut self, millis: i64) -> Self {
        self.timestamp = Some(millis);
        self
    }

    pub(super) fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(it, _)| *it == name.as_bytes())
    }

    pub(super) fn without_header(mut self, name: &str) -> Self {
        for &header in std::mem::take(&mut self.headers).iter() {
            if header.0 != name.as_bytes() {
                self.headers.push(header);
            }
        }
        self
    }

    #[inline(always)]
    pub(super) fn at(&self, timestamp: i64) -> NewRecord<'_> {
        NewRecord::new(timestamp, self.key, self.value, &self.headers)
    }
}
