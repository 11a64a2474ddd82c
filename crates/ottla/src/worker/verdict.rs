//! The errors by which a handler asks for something else than another attempt.

use std::error::Error;
use std::fmt;

use crate::BoxError;

/// A handler's error for a record that no further attempt could mend. It goes to the dead-letter
/// topic at once.
///
/// ```
/// use ottla::{BoxError, OwnedRecord, Reject};
///
/// async fn handle(record: OwnedRecord) -> Result<(), BoxError> {
///     let text = str::from_utf8(record.value().unwrap_or_default()).map_err(Reject::new)?;
///     println!("{text}");
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Reject(Marked);

/// A handler's error that stops the worker. The record is neither done nor sent to the dead-letter
/// topic, and is the first that the next owner gets.
#[derive(Debug)]
pub struct Stop(Marked);

/// What a handler's error asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Retry,
    Reject,
    Stop,
}

/// The source of a [`Reject`] or a [`Stop`]. Wrappers such as anyhow's hide the type of the error
/// that they hold, but pass its source on.
#[derive(Debug)]
struct Marked {
    verdict: Verdict,
    cause: BoxError,
}

impl Reject {
    /// Rejects the record for this reason, which is an error or a text.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        let (verdict, cause) = (Verdict::Reject, cause.into());
        Self(Marked { verdict, cause })
    }
}

impl Stop {
    /// Stops the worker for this reason, which is an error or a text.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        let (verdict, cause) = (Verdict::Stop, cause.into());
        Self(Marked { verdict, cause })
    }
}

impl Verdict {
    pub(super) fn of(error: &BoxError) -> Self {
        let marked = chain(error).find_map(|link| link.downcast_ref::<Marked>());
        marked.map_or(Self::Retry, |marked| marked.verdict)
    }
}

/// An error and its sources.
pub(super) fn chain(error: &BoxError) -> impl Iterator<Item = &(dyn Error + 'static)> {
    let first: &(dyn Error + 'static) = error.as_ref();
    std::iter::successors(Some(first), |&link| link.source())
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.cause.fmt(f)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.cause.fmt(f)
    }
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Error for Reject {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl Error for Stop {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl Error for Marked {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.cause.as_ref())
    }
}
