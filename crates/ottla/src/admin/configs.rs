//! The settings of topics and brokers.

use std::collections::BTreeMap;
use std::fmt;

use ottla_protocol::messages::describe_configs_request::DescribeConfigsResource;
use ottla_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use ottla_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use ottla_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use ottla_protocol::{Failure, StrBytes, TopicName};

use super::engine::{Answer, Key, Route, accepted, entries, text};
use super::{Admin, Call, Results, Validation};
use crate::Secret;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// Something that has settings.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ConfigResource {
    /// The topic of this name.
    Topic(String),
    /// The broker with this `node.id`.
    Broker(i32),
    /// What every broker follows unless it has a dynamic setting of its own.
    AllBrokers,
}

/// A resource's settings, by name.
pub type Configs = BTreeMap<String, ConfigEntry>;

/// One setting.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigEntry {
    /// Its value, unless it has none or is sensitive.
    pub value: Option<String>,
    /// Where the value comes from.
    pub source: ConfigSource,
    /// Whether it is a password or the like, which brokers never show.
    pub is_sensitive: bool,
    /// Whether only a restart can change it.
    pub is_read_only: bool,
}

/// Where a setting's value comes from. Each overrides those after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigSource {
    /// It was set on the topic.
    Topic,
    /// It was set on [`ConfigResource::Broker`].
    Broker,
    /// It was set on [`ConfigResource::AllBrokers`].
    AllBrokers,
    /// The broker's properties file.
    BrokerFile,
    /// Kafka's default.
    Default,
    /// The broker does not say, or names a source that this version does not know.
    Unknown,
}

/// Changes to some settings of one resource. They are made together or not at all, and its other
/// settings stay as they are. `Debug` hides the values, since some are passwords.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ConfigChange {
    resource: ConfigResource,
    edits: Vec<(Edit, String, Option<Secret>)>,
}

/// Numbered as in IncrementalAlterConfigs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Edit {
    Set = 0,
    Reset = 1,
    Append = 2,
    Subtract = 3,
}

impl Admin {
    /// Every setting of these resources, defaults included.
    pub fn describe_configs(
        &self,
        resources: impl IntoIterator<Item = ConfigResource>,
    ) -> Call<Results<ConfigResource, Configs>> {
        let items = resources.into_iter().map(|resource| {
            let (kind, name) = resource.to_wire();
            let entry = DescribeConfigsResource::default()
                .with_resource_type(kind)
                .with_resource_name(name)
                .with_configuration_keys(None);
            (resource, Ok(entry))
        });
        let items: Vec<_> = items.collect();
        self.call(async move |session| {
            let job = session.job("read the settings of", items);
            // A topic's settings take about 2 KB.
            let job = job.to(|it| it.route(Route::Any)).per_request(500);
            job.run(
                |batch| {
                    DescribeConfigsRequest::default()
                        .with_resources(entries(batch))
                        .into()
                },
                |response, _| {
                    let answers = response.results.into_iter().filter_map(|it| {
                        let resource =
                            ConfigResource::from_wire(it.resource_type, &it.resource_name)?;
                        let answer = accepted(it.error_code, &it.error_message);
                        Some((
                            resource,
                            answer.map(|()| it.configs.iter().map(entry).collect()),
                        ))
                    });
                    Ok(answers.collect())
                },
            )
            .await
        })
    }

    /// Changes settings. The brokers take a moment to hear of it.
    pub fn alter_configs(
        &self,
        changes: impl IntoIterator<Item = ConfigChange>,
    ) -> Call<Results<ConfigResource>, Validation> {
        let changes = changes.into_iter();
        let items: Vec<_> = changes
            .map(|it| (it.resource.clone(), it.to_wire()))
            .collect();
        self.call_with(Validation::default(), async move |session, validation| {
            let job = session.job("change the settings of", items);
            let job = job
                .changing(|it| it.route(Route::Controller))
                .per_request(500);
            job.run(
                |batch| {
                    IncrementalAlterConfigsRequest::default()
                        .with_resources(entries(batch))
                        .with_validate_only(validation.only)
                        .into()
                },
                |response, _| {
                    let answers = response.responses.iter().filter_map(|it| {
                        let resource =
                            ConfigResource::from_wire(it.resource_type, &it.resource_name)?;
                        Some((resource, accepted(it.error_code, &it.error_message)))
                    });
                    Ok(answers.collect())
                },
            )
            .await
        })
    }
}

fn entry(config: &DescribeConfigsResourceResult) -> (String, ConfigEntry) {
    let entry = ConfigEntry {
        value: config.value.as_ref().map(StrBytes::to_string),
        source: match config.config_source {
            1 => ConfigSource::Topic,
            2 => ConfigSource::Broker,
            3 => ConfigSource::AllBrokers,
            4 => ConfigSource::BrokerFile,
            5 => ConfigSource::Default,
            _ => ConfigSource::Unknown,
        },
        is_sensitive: config.is_sensitive,
        is_read_only: config.read_only,
    };
    (config.name.to_string(), entry)
}

impl ConfigResource {
    /// The topic of this name.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::Topic(name.into())
    }

    /// Only a broker itself can show or check its own settings.
    fn route(&self, otherwise: Route) -> Route {
        match self {
            Self::Broker(id) => Route::Broker(*id),
            Self::Topic(_) | Self::AllBrokers => otherwise,
        }
    }

    fn to_wire(&self) -> (i8, StrBytes) {
        match self {
            Self::Topic(name) => (TOPIC, name.clone().into()),
            Self::Broker(id) => (BROKER, id.to_string().into()),
            Self::AllBrokers => (BROKER, StrBytes::default()),
        }
    }

    fn from_wire(kind: i8, name: &str) -> Option<Self> {
        match (kind, name) {
            (TOPIC, _) => Some(Self::topic(name)),
            (BROKER, "") => Some(Self::AllBrokers),
            (BROKER, _) => name.parse().ok().map(Self::Broker),
            _ => None,
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::AllBrokers => f.write_str("all brokers"),
        }
    }
}

impl Key for ConfigResource {
    fn label(&self) -> String {
        self.to_string()
    }

    fn check(&self) -> Answer<()> {
        match self {
            Self::Topic(name) => TopicName::new(name).check(),
            Self::Broker(_) | Self::AllBrokers => Ok(()),
        }
    }

    fn place(&self, failure: Failure) -> Failure {
        match self {
            Self::Topic(name) => TopicName::new(name).place(failure),
            Self::Broker(id) => id.place(failure),
            Self::AllBrokers => failure,
        }
    }
}

impl ConfigChange {
    /// No change yet, to this resource.
    pub fn new(resource: ConfigResource) -> Self {
        let edits = Vec::new();
        Self { resource, edits }
    }

    /// Gives a setting this value.
    pub fn set(self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.edit(Edit::Set, name.into(), Some(value.into()))
    }

    /// Removes the resource's own value, so that the next [`ConfigSource`] applies.
    pub fn reset(self, name: impl Into<String>) -> Self {
        self.edit(Edit::Reset, name.into(), None)
    }

    /// Adds to a setting that is a list.
    pub fn append(self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.edit(Edit::Append, name.into(), Some(value.into()))
    }

    /// Takes from a setting that is a list.
    pub fn subtract(self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.edit(Edit::Subtract, name.into(), Some(value.into()))
    }

    fn edit(mut self, edit: Edit, name: String, value: Option<Secret>) -> Self {
        self.edits.push((edit, name, value));
        self
    }

    fn to_wire(&self) -> Answer<AlterConfigsResource> {
        let configs = self.edits.iter().map(|(edit, name, value)| {
            Ok(AlterableConfig::default()
                .with_name(text(name)?)
                .with_config_operation(*edit as i8)
                .with_value(value.as_ref().map(|it| text(it.expose())).transpose()?))
        });
        let (kind, name) = self.resource.to_wire();
        Ok(AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_configs(configs.collect::<Answer<_>>()?))
    }
}
