//! `ottla doctor`.

mod embedded;
mod real;

use serde_json::Value;

use crate::process::Ottla;

/// What one run has found.
struct Report(Value);

impl Report {
    /// The flags are split at spaces.
    async fn of(servers: &str, flags: &str) -> Self {
        let command = Ottla::new(&format!("doctor --json -b {servers} {flags}"));
        let ended = command.run().await.0;
        let report = Self(serde_json::from_slice(&ended.stdout).unwrap());
        let is_ok = report.with_status("failure").next().is_none();
        assert_eq!(report.0["ok"], is_ok);
        assert_eq!(ended.status.code(), Some(if is_ok { 0 } else { 1 }));
        report
    }

    fn with_status(&self, status: &str) -> impl Iterator<Item = &Value> {
        let findings = self.0["findings"].as_array().unwrap().iter();
        findings.filter(move |finding| finding["status"] == status)
    }

    fn has(&self, status: &str, check: &str, words: &[&str]) -> bool {
        let mut findings = self.with_status(status).filter(|it| it["check"] == check);
        findings.any(|finding| {
            let message = finding["message"].as_str().unwrap();
            words.iter().all(|word| message.contains(word))
        })
    }

    #[track_caller]
    fn assert_has(&self, status: &str, check: &str, words: &[&str]) {
        let has = self.has(status, check, words);
        assert!(has, "no {status} of {check} with {words:?} in {:#}", self.0);
    }

    /// Every other check must have passed.
    #[track_caller]
    fn assert_only(&self, status: &str, check: &str, words: &[&str]) {
        self.assert_has(status, check, words);
        let is_expected = |it: &&Value| it["status"] == status && it["check"] == check;
        let others = self.troubles().filter(|it| !is_expected(it));
        assert_eq!(others.count(), 0, "{:#}", self.0);
    }

    #[track_caller]
    fn assert_healthy(&self) {
        assert_eq!(self.troubles().count(), 0, "{:#}", self.0);
    }

    fn troubles(&self) -> impl Iterator<Item = &Value> {
        let statuses = ["skipped", "advice", "failure"].into_iter();
        statuses.flat_map(|status| self.with_status(status))
    }
}
