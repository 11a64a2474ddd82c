//! Adding the broker's own limits to a refusal that does not give them.

use std::collections::BTreeMap;

use ottla_protocol::{Code, Failure};

/// A refusal that the coordinator's settings can explain.
#[derive(Debug)]
pub struct BrokenLimit(Failure);

impl BrokenLimit {
    /// The settings to ask the coordinator for.
    pub const SETTINGS: [&str; 2] = [
        "group.min.session.timeout.ms",
        "group.max.session.timeout.ms",
    ];

    /// Gives the failure back if no setting would add to it.
    pub fn behind(failure: Failure) -> Result<Self, Failure> {
        match failure.code() {
            Some(Code::InvalidSessionTimeout) => Ok(Self(failure)),
            _ => Err(failure),
        }
    }

    /// The refusal, with the limits if the client was allowed to read them.
    pub fn explain(self, settings: &BTreeMap<String, String>) -> Failure {
        let [Some(min), Some(max)] = Self::SETTINGS.map(|name| settings.get(name)) else {
            return self.0;
        };
        let limits = format!("the broker allows sessions of {min} to {max} ms");
        self.0.in_context(limits)
    }
}
