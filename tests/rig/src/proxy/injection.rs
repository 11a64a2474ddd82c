//! Rules in force: which request each picks, and how often it has fired.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::Result;

use super::frame::RequestHeader;
use super::rule::{Fault, Rule, Schedule};
use crate::sync::lock;
use crate::wait_for;

/// A [`Rule`] in force. Dropping it lifts the rule.
#[derive(Debug)]
#[must_use = "dropping an injection lifts its rule"]
pub struct Injection(Arc<Armed>);

#[derive(Debug)]
struct Armed {
    rule: Rule,
    tally: Mutex<Tally>,
}

#[derive(Debug, Default)]
struct Tally {
    seen: u64,
    /// Requests that were picked and whose fault has neither struck nor been called off.
    pending: u64,
    fired: u64,
}

impl Injection {
    pub(crate) fn new(rule: Rule) -> Self {
        let tally = Mutex::default();
        Self(Arc::new(Armed { rule, tally }))
    }

    /// How often the fault has struck. A fault on a reply counts once the broker has answered,
    /// which it never does to a Produce with `acks=0`.
    pub fn fired(&self) -> u64 {
        lock(&self.0.tally).fired
    }

    /// Waits until the fault has struck at least so many times.
    pub fn wait_until_fired(&self, times: u64, timeout: Duration) -> Result<()> {
        let what = format!("{:?} to fire {times} times", self.0.rule);
        wait_for(&what, timeout, || Ok((self.fired() >= times).then_some(())))
    }
}

/// The rules in force at one proxy.
#[derive(Debug, Default)]
pub(super) struct Rulebook(Mutex<Vec<Weak<Armed>>>);

impl Rulebook {
    pub(super) fn add(&self, injection: &Injection) {
        let mut rules = lock(&self.0);
        rules.retain(|rule| rule.strong_count() > 0);
        rules.push(Arc::downgrade(&injection.0));
    }

    /// Counts the request under every rule that it concerns, and gives it to the first that is due.
    pub(super) fn pick(&self, request: &RequestHeader<'_>) -> Option<Claim> {
        let mut claim = None;
        for armed in lock(&self.0).iter().filter_map(Weak::upgrade) {
            if !armed.rule.concerns(request) {
                continue;
            }
            let mut tally = lock(&armed.tally);
            tally.seen += 1;
            if claim.is_none() && tally.is_due(armed.rule.schedule) {
                tally.pending += 1;
                claim = Some(Claim(Arc::downgrade(&armed)));
            }
        }
        claim
    }
}

impl Tally {
    fn is_due(&self, schedule: Schedule) -> bool {
        match schedule {
            Schedule::Nth(n) => self.seen >= n && self.pending + self.fired == 0,
            Schedule::Every(n) => self.seen.is_multiple_of(n),
        }
    }
}

/// A rule's hold on one request. Dropping it without firing calls the fault off.
#[derive(Debug)]
pub(super) struct Claim(Weak<Armed>);

impl Claim {
    pub(super) fn awaits_reply(&self) -> bool {
        self.0.upgrade().is_some_and(|armed| {
            matches!(
                armed.rule.fault,
                Fault::DropReply(_) | Fault::CutReply | Fault::DelayReply(_)
            )
        })
    }

    /// Counts the fault and returns it, unless the rule has been lifted.
    pub(super) fn fire(self) -> Option<Fault> {
        let armed = self.0.upgrade()?;
        lock(&armed.tally).fired += 1;
        Some(armed.rule.fault)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(armed) = self.0.upgrade() {
            lock(&armed.tally).pending -= 1;
        }
    }
}
