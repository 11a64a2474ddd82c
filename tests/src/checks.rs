//! Waiting for a condition, and checking an error.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{bail, ensure};
use ottla::{Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::Result;

pub(crate) const PATIENCE: Duration = seconds(120);

/// So many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// So many seconds.
pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Waits until something holds, and fails after two minutes.
pub async fn eventually(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !holds()? {
        if Instant::now() > deadline {
            bail!("waited {PATIENCE:?} until {what}");
        }
        sleep(millis(50)).await;
    }
    Ok(())
}

/// Waits until `look` gives what is expected, and fails after two minutes with what it gave.
pub async fn settles_on<Expected: Debug, Found: Debug + PartialEq<Expected>>(
    expected: Expected,
    mut look: impl AsyncFnMut() -> Result<Found>,
) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = look().await?;
        if found == expected {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "{found:?} is not {expected:?}");
        sleep(millis(50)).await;
    }
}

/// Checks that an error's message has this phrase.
#[track_caller]
pub fn assert_mentions(error: &Error, phrase: &str) {
    let message = error.to_string();
    assert!(message.contains(phrase), "no {phrase:?} in: {message}");
}

/// Checks an error's kind, and that its message has these phrases.
#[track_caller]
pub fn assert_says(error: &Error, kind: ErrorKind, phrases: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert_mentions(error, phrase);
    }
}
