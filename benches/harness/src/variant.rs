//! The clients, and the ways in which each is run.

use std::fmt;

use anyhow::{Result, ensure};
use ottla_bench_job::{Job, Runtime};

/// Something that has a driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Client {
    /// ottla as it comes.
    Ottla,
    /// ottla on the caller's runtime instead of its own I/O thread.
    OttlaInline,
    /// The least work that the job needs.
    Floor,
    /// franz-go.
    Franz,
    /// Kafka's own client.
    Java,
    /// librdkafka, through the rdkafka crate.
    Rdkafka,
    /// A peer on tokio, by the name of its driver.
    Tokio(&'static str),
}

/// A client with its settings and its runtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Variant {
    pub(crate) client: Client,
    tuned: bool,
    runtime: Option<Runtime>,
}

impl Client {
    const ALL: [Self; 11] = [
        Self::Ottla,
        Self::OttlaInline,
        Self::Floor,
        Self::Franz,
        Self::Java,
        Self::Rdkafka,
        Self::Tokio("barnabas"),
        Self::Tokio("confluent"),
        Self::Tokio("kacrab"),
        Self::Tokio("krafka"),
        Self::Tokio("partitionline"),
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ottla => "ottla",
            Self::OttlaInline => "ottla-inline",
            Self::Floor => "floor",
            Self::Franz => "franz",
            Self::Java => "java",
            Self::Rdkafka => "rdkafka",
            Self::Tokio(name) => name,
        }
    }

    pub(crate) fn is_ottla(self) -> bool {
        matches!(self, Self::Ottla | Self::OttlaInline)
    }

    pub(crate) fn is_peer(self) -> bool {
        !self.is_ottla() && self != Self::Floor
    }

    fn variants(self) -> Vec<Variant> {
        let mut runtimes = vec![None];
        if self.is_ottla() || matches!(self, Self::Tokio(_)) {
            runtimes = vec![Some(Runtime::Single), Some(Runtime::Multi)];
        }
        let settings = [false, true].into_iter();
        let mut variants = Vec::new();
        for tuned in settings.filter(|tuned| !tuned || self.is_peer()) {
            variants.extend(runtimes.iter().map(|&runtime| Variant {
                client: self,
                tuned,
                runtime,
            }));
        }
        variants
    }
}

impl Variant {
    /// Writes backlogs and reads records back, so that every consumer meets the same batches.
    pub(crate) const HELPER: Self = Self {
        client: Client::Franz,
        tuned: true,
        runtime: None,
    };

    /// Writes and reads what [`Self::HELPER`] cannot.
    pub(crate) const OTTLA: Self = Self {
        client: Client::Ottla,
        tuned: false,
        runtime: Some(Runtime::Single),
    };

    pub(crate) fn all() -> Vec<Self> {
        Client::ALL.into_iter().flat_map(Client::variants).collect()
    }

    /// The variants whose names begin with one of these, up to a slash.
    pub(crate) fn named(names: &[String]) -> Result<Vec<Self>> {
        let mut all = Self::all();
        for name in names {
            let known = all.iter().any(|variant| variant.answers_to(name));
            let clients = Client::ALL.map(Client::name).join(", ");
            ensure!(
                known,
                "no client or variant is named {name:?}; the clients are {clients}"
            );
        }
        all.retain(|variant| names.iter().any(|name| variant.answers_to(name)));
        Ok(all)
    }

    fn answers_to(self, name: &str) -> bool {
        format!("{self}/").starts_with(&format!("{name}/"))
    }

    pub(crate) fn apply(self, job: &Job) -> Job {
        Job {
            tuned: self.tuned,
            runtime: self.runtime.unwrap_or_default(),
            on_callers_runtime: self.client == Client::OttlaInline,
            ..job.clone()
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = match self.client {
            Client::Floor => "",
            _ if self.tuned => "/tuned",
            _ => "/default",
        };
        let runtime = match self.runtime {
            None => "",
            Some(Runtime::Single) => "/single",
            Some(Runtime::Multi) => "/multi",
        };
        formatter.pad(&format!("{}{settings}{runtime}", self.client.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Result<Vec<String>> {
        let variants = Variant::named(&[name.to_owned()])?;
        Ok(variants.iter().map(Variant::to_string).collect())
    }

    #[test]
    fn a_name_selects_up_to_a_slash() -> Result<()> {
        assert_eq!(
            named("ottla")?,
            ["ottla/default/single", "ottla/default/multi"]
        );
        assert_eq!(named("java")?, ["java/default", "java/tuned"]);
        assert_eq!(named("kacrab/tuned/multi")?, ["kacrab/tuned/multi"]);
        assert!(named("ottla/tuned").is_err() && named("ja").is_err());
        Ok(())
    }
}
