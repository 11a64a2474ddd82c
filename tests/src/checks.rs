//! Waiting for a condition, and checking an error.

use std::time::Duration;

use anyhow::bail;
use ottla::{Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::Result;

const PATIENCE: Duration = Duration::from_secs(120);

/// So many milliseconds.
pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// So many seconds.
pub fn seconds(count: u64) -> Duration {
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

/// Checks an error's kind, and that its message has these phrases.
#[track_caller]
pub fn assert_says(error: &Error, kind: ErrorKind, phrases: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(
            error.to_string().contains(phrase),
            "no {phrase:?} in: {error}"
        );
    }
}
