//! What a check has to say, and how that is printed.

use std::cmp::Reverse;

use anyhow::Result;
use ottla::{Error, ErrorKind};
use serde::Serialize;
use serde_json::json;

use crate::console::{print_json, print_line};
use crate::terminal;

/// One fault can concern every topic of a cluster. JSON has them all.
const MOST_ALIKE: usize = 10;

#[derive(Serialize)]
pub(super) struct Finding {
    check: String,
    status: Status,
    /// The property that is most likely to need a change.
    setting: Option<&'static str>,
    message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Ok,
    /// This client may not ask, or the broker is too old to answer.
    Skipped,
    Advice,
    Failure,
}

/// The findings of one check. It has passed if it has none.
pub(super) struct Check {
    name: &'static str,
    findings: Vec<Finding>,
}

impl Finding {
    pub(super) fn new(status: Status, check: &str, message: String) -> Self {
        Self {
            check: check.to_owned(),
            status,
            setting: None,
            message,
        }
    }

    pub(super) fn about(mut self, setting: &'static str) -> Self {
        self.setting = Some(setting);
        self
    }
}

impl Check {
    pub(super) fn new(name: &'static str) -> Self {
        let findings = Vec::new();
        Self { name, findings }
    }

    pub(super) fn find(&mut self, status: Status, setting: &'static str, message: String) {
        let finding = Finding::new(status, self.name, message);
        self.findings.push(finding.about(setting));
    }

    /// Gives the fact, or notes why it is not known, so that the check does not pass blindly.
    pub(super) fn known<'a, T>(&mut self, fact: &'a Result<T, Error>) -> Option<&'a T> {
        if let Err(error) = fact {
            let status = match error.kind() {
                ErrorKind::Authorization | ErrorKind::Unsupported => Status::Skipped,
                _ => Status::Failure,
            };
            self.note(status, error.to_string());
        }
        fact.as_ref().ok()
    }

    /// A finding that no setting explains.
    pub(super) fn note(&mut self, status: Status, message: String) {
        self.findings.push(Finding::new(status, self.name, message));
    }

    pub(super) fn or_passed(mut self, message: impl Into<String>) -> Vec<Finding> {
        if self.findings.is_empty() {
            self.note(Status::Ok, message.into());
        }
        // The gravest first, and those alike together.
        self.findings.sort_by_key(|it| Reverse(it.status));
        self.findings
    }
}

pub(super) fn failed_checks(findings: &[Finding]) -> Vec<&str> {
    let failures = findings.iter().filter(|it| it.status == Status::Failure);
    let mut checks = Vec::from_iter(failures.map(|it| it.check.as_str()));
    checks.dedup();
    checks
}

pub(super) fn print_as_json(findings: &[Finding]) -> Result<()> {
    print_json(&json!({ "ok": failed_checks(findings).is_empty(), "findings": findings }))
}

pub(super) fn print_as_text(findings: &[Finding]) -> Result<()> {
    let width = findings.iter().map(|it| it.check.len()).max().unwrap_or(0);
    for alike in findings.chunk_by(|a, b| (&a.check, a.status) == (&b.check, b.status)) {
        let Finding { check, status, .. } = &alike[0];
        let label = match status {
            Status::Ok => "ok",
            Status::Skipped => "skipped",
            Status::Advice => "advice",
            Status::Failure => "FAILURE",
        };
        let print = |message: &str| {
            let message = terminal::safe(message);
            print_line(format_args!("{label:7}  {check:width$}  {message}"))
        };
        let (shown, others) = alike.split_at(alike.len().min(MOST_ALIKE));
        shown.iter().try_for_each(|it| print(&it.message))?;
        if !others.is_empty() {
            print(&format!("and {} more, which --json lists", others.len()))?;
        }
    }
    Ok(())
}
