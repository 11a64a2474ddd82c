//! Turning keys and values into bytes, and back.

use std::borrow::Cow;

use crate::BoxError;

/// Turns a key or a value into bytes; see [`Topic::typed`](crate::Topic::typed).
pub trait Encoder<T: ?Sized>: Send + Sync {
    /// The bytes, which may be borrowed from `value`.
    fn encode<'a>(&self, value: &'a T) -> Result<Cow<'a, [u8]>, BoxError>;
}

/// Turns bytes into a key or a value; see [`RecordRef::decode_value`](crate::RecordRef::decode_value).
pub trait Decoder<T>: Send + Sync {
    /// What the bytes stand for. It is not called for a null.
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError>;
}

/// Bytes as they are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Raw;

/// Strings, in UTF-8.
#[derive(Debug, Clone, Copy, Default)]
pub struct Text;

/// Anything that serde knows, as JSON.
///
/// It needs the `json` feature.
#[cfg(feature = "json")]
#[derive(Debug, Clone, Copy, Default)]
pub struct Json;

impl<T: AsRef<[u8]> + ?Sized> Encoder<T> for Raw {
    fn encode<'a>(&self, value: &'a T) -> Result<Cow<'a, [u8]>, BoxError> {
        Ok(value.as_ref().into())
    }
}

impl Decoder<Vec<u8>> for Raw {
    fn decode(&self, bytes: &[u8]) -> Result<Vec<u8>, BoxError> {
        Ok(bytes.to_vec())
    }
}

impl<T: AsRef<str> + ?Sized> Encoder<T> for Text {
    fn encode<'a>(&self, value: &'a T) -> Result<Cow<'a, [u8]>, BoxError> {
        Ok(value.as_ref().as_bytes().into())
    }
}

impl Decoder<String> for Text {
    fn decode(&self, bytes: &[u8]) -> Result<String, BoxError> {
        Ok(str::from_utf8(bytes)?.to_owned())
    }
}

#[cfg(feature = "json")]
impl<T: serde_core::Serialize + ?Sized> Encoder<T> for Json {
    fn encode<'a>(&self, value: &'a T) -> Result<Cow<'a, [u8]>, BoxError> {
        Ok(serde_json::to_vec(value)?.into())
    }
}

#[cfg(feature = "json")]
impl<T: serde_core::de::DeserializeOwned> Decoder<T> for Json {
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError> {
        serde_json::from_slice(bytes).map_err(without_content)
    }
}

/// serde quotes what it found ahead of what it expected, and errors get logged.
#[cfg(feature = "json")]
fn without_content(error: serde_json::Error) -> BoxError {
    match error.to_string().rsplit_once(", expected ") {
        Some((_, expected)) => format!("expected {expected}").into(),
        None => error.into(),
    }
}
