//! Keeping a warning that repeats from flooding the log.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(10);
const MOST_PER_PERIOD: u32 = 5;

/// Lets one kind of warning through five times in ten seconds, and counts the rest.
#[derive(Debug, Default)]
pub struct Nag(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    period_ends: Option<Instant>,
    logged: u32,
    withheld: u64,
}

/// The end of a warning's text, which tells of those that are not logged.
#[derive(Debug)]
pub struct Others {
    withheld: u64,
    is_last: bool,
}

impl Nag {
    /// `None` if this warning should not be logged.
    pub fn permit(&self, now: Instant) -> Option<Others> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if state.period_ends.is_none_or(|end| end <= now) {
            (state.period_ends, state.logged) = (Some(now + PERIOD), 0);
        }
        if state.logged == MOST_PER_PERIOD {
            state.withheld += 1;
            return None;
        }
        state.logged += 1;
        Some(Others {
            withheld: std::mem::take(&mut state.withheld),
            is_last: state.logged == MOST_PER_PERIOD,
        })
    }
}

impl fmt::Display for Others {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.withheld {
            0 if self.is_last => write!(f, " (no more like this is logged for up to {PERIOD:?})"),
            0 => Ok(()),
            withheld => write!(f, " ({withheld} more like this went unlogged)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted_in_the_next_warning() {
        let (nag, start) = (Nag::default(), Instant::now());
        let flood: Vec<_> = (0..100).filter_map(|_| nag.permit(start)).collect();
        assert_eq!(flood.len(), 5);
        assert_eq!(flood[0].to_string(), "");
        assert!(flood[4].to_string().contains("no more like this"));
        let next = nag.permit(start + PERIOD).unwrap();
        assert_eq!(next.to_string(), " (95 more like this went unlogged)");
    }
}
