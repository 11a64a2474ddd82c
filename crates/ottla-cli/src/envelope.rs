//! A record as one line of JSON. The fields are kcat's, and bytes that are not UTF-8, which kcat
//! prints as broken JSON, are `{"base64":"..."}`.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ottla::{Header, Record, RecordRef};
use serde::de::{self, IgnoredAny, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An unknown field is refused: a misspelt `key` would otherwise be dropped without a word.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Envelope<'a> {
    #[serde(borrow)]
    topic: Option<Bytes<'a>>,
    pub(crate) partition: Option<i32>,
    offset: Option<i64>,
    #[serde(borrow)]
    tstype: Option<Bytes<'a>>,
    ts: Option<i64>,
    #[serde(rename = "broker", skip_serializing)]
    _broker: Option<IgnoredAny>,
    /// Names and values in turn, so that their order and repeated names are kept.
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    headers: Option<Vec<Option<Bytes<'a>>>>,
    #[serde(borrow)]
    key: Option<Bytes<'a>>,
    /// It must be there, so that no line deletes a key by an oversight.
    #[serde(borrow, alias = "value", deserialize_with = "Option::deserialize")]
    payload: Option<Bytes<'a>>,
}

struct Bytes<'a>(Cow<'a, [u8]>);

#[derive(Serialize)]
struct Binary {
    base64: String,
}

impl<'a> Envelope<'a> {
    /// The longest line that a record of this size can need: a byte may take six, as in `\u0000`.
    pub(crate) fn max_len(record_bytes: usize) -> usize {
        const OTHER_FIELDS: usize = 1024;
        record_bytes.saturating_mul(6).saturating_add(OTHER_FIELDS)
    }

    pub(crate) fn of(record: RecordRef<'a>) -> Self {
        let tstype = match record.has_log_append_time() {
            true => "logappend",
            false => "create",
        };
        let parts = |header: Header<'a>| [Some(header.name), header.value].map(Bytes::of);
        let headers: Vec<_> = record.headers().flat_map(parts).collect();
        Self {
            topic: Bytes::of(Some(record.topic().as_bytes())),
            partition: Some(record.partition()),
            offset: Some(record.offset()),
            tstype: Bytes::of(Some(tstype.as_bytes())),
            ts: Some(record.timestamp()),
            _broker: None,
            headers: Some(headers).filter(|headers| !headers.is_empty()),
            key: Bytes::of(record.key()),
            payload: Bytes::of(record.value()),
        }
    }

    /// `None` for a blank line. Any line may have a byte order mark, as files get joined.
    pub(crate) fn parse(line: &'a [u8]) -> Result<Option<Self>> {
        let line = str::from_utf8(line).context("JSON must be saved as UTF-8")?;
        let line = line.trim_start_matches('\u{feff}');
        match line.trim_start().as_bytes().first() {
            None => return Ok(None),
            Some(first) => ensure!(*first == b'{', "-J takes one JSON object on each line"),
        }
        serde_json::from_str(line).map(Some).map_err(|error| {
            // The parser has seen only this line, and so calls it line 1.
            let place = format!(" at line {} column {}", error.line(), error.column());
            let cause = error.to_string();
            let cause = cause.strip_suffix(&place).unwrap_or(&cause);
            anyhow!("column {}: {cause}", error.column())
        })
    }

    pub(crate) fn append(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("any record can be written into memory");
    }

    /// All of it but the partition, which a flag may override.
    pub(crate) fn record(&self) -> Result<Record<'_>> {
        let mut record = Record::from_parts(slice(&self.key), slice(&self.payload));
        for pair in self.headers.as_deref().unwrap_or_default().chunks(2) {
            let [Some(Bytes(name)), value] = pair else {
                bail!(r#"headers must be names and values in turn, as in ["a","1"]"#);
            };
            let value = slice(value);
            record = record.headers([Header { name, value }]);
        }
        Ok(match self.ts {
            None => record,
            Some(millis) => record.timestamp(millis),
        })
    }
}

fn slice<'a>(bytes: &'a Option<Bytes<'_>>) -> Option<&'a [u8]> {
    bytes.as_ref().map(|bytes| &*bytes.0)
}

impl<'a> Bytes<'a> {
    fn of(bytes: Option<&'a [u8]>) -> Option<Self> {
        bytes.map(|bytes| Self(Cow::Borrowed(bytes)))
    }
}

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let base64 = BASE64_STANDARD.encode(&self.0);
        Binary { base64 }.serialize(serializer)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Bytes<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BytesVisitor).map(Self)
    }
}

struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a string, null or {"base64":"..."}"#)
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(text.as_bytes()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        if object.next_key::<String>()?.as_deref() == Some("base64") {
            let decoded = BASE64_STANDARD.decode(object.next_value::<String>()?);
            let bytes = decoded.map_err(|error| de::Error::custom(format!("base64: {error}")))?;
            if object.next_key::<IgnoredAny>()?.is_none() {
                return Ok(Cow::Owned(bytes));
            }
        }
        Err(de::Error::invalid_type(Unexpected::Other("object"), &self))
    }
}
