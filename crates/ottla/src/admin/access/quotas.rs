//! Limits on what users, clients and addresses may use.

use std::collections::BTreeMap;
use std::fmt;

use ottla_protocol::StrBytes;
use ottla_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use ottla_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use crate::Result;
use crate::admin::engine::{Answer, Key, Route, accepted, entries, text};
use crate::admin::{Admin, Call, Results, Validation};

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";
const IP: &str = "ip";

/// Whom quotas apply to: a user, a client id, both together, or an address.
///
/// Each is named, or `None` for the default, which applies to all that have no quota of their own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaEntity(BTreeMap<String, Option<String>>);

/// An entity's limits, by names such as `producer_byte_rate`.
pub type Quotas = BTreeMap<String, f64>;

/// Changes to some quotas of one entity. Its others stay as they are.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct QuotaChange {
    entity: QuotaEntity,
    limits: BTreeMap<String, Option<f64>>,
}

impl Admin {
    /// Every quota that is set. It needs Kafka 2.6.
    pub fn list_quotas(&self) -> Call<Result<BTreeMap<QuotaEntity, Quotas>>> {
        self.call(async |session| {
            let job = session.about("list", vec!["the quotas"]).since("2.6");
            job.once(DescribeClientQuotasRequest::default(), |response| {
                accepted(response.error_code, &response.error_message)?;
                let quotas = response.entries.iter().flatten().map(|entry| {
                    let parts = entry
                        .entity
                        .iter()
                        .map(|it| (&it.entity_type, &it.entity_name));
                    let limits = entry.values.iter().map(|it| (it.key.to_string(), it.value));
                    (QuotaEntity::from_wire(parts), limits.collect())
                });
                Ok(quotas.collect())
            })
            .await
        })
    }

    /// Sets and removes quotas. The brokers take a moment to hear of it. It needs Kafka 2.6.
    pub fn alter_quotas(
        &self,
        changes: impl IntoIterator<Item = QuotaChange>,
    ) -> Call<Results<QuotaEntity>, Validation> {
        let changes = changes.into_iter();
        let items: Vec<_> = changes
            .map(|it| (it.entity.clone(), it.to_wire()))
            .collect();
        self.call_with(Validation::default(), async move |session, validation| {
            let job = session.job("change the quotas of", items).since("2.6");
            job.changing(|_| Route::Controller)
                .per_request(1000)
                .run(
                    |batch| {
                        AlterClientQuotasRequest::default()
                            .with_entries(entries(batch))
                            .with_validate_only(validation.only)
                            .into()
                    },
                    |response, _| {
                        let answers = response.entries.iter().map(|entry| {
                            let parts = entry.entity.iter();
                            let parts = parts.map(|it| (&it.entity_type, &it.entity_name));
                            let answer = accepted(entry.error_code, &entry.error_message);
                            (QuotaEntity::from_wire(parts), answer)
                        });
                        Ok(answers.collect())
                    },
                )
                .await
        })
    }
}

impl QuotaEntity {
    /// The connections of a user.
    pub fn user<'a>(name: impl Into<Option<&'a str>>) -> Self {
        Self::of(USER, name.into())
    }

    /// The connections with a `client.id`.
    pub fn client_id<'a>(id: impl Into<Option<&'a str>>) -> Self {
        Self::of(CLIENT_ID, id.into())
    }

    /// The connections from an IP address.
    pub fn ip<'a>(address: impl Into<Option<&'a str>>) -> Self {
        Self::of(IP, address.into())
    }

    /// The connections that belong to both: a user's with one client id.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Its parts, each as Kafka's word for its kind (`user`, `client-id` or `ip`) and its name.
    pub fn parts(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0
            .iter()
            .map(|(kind, name)| (kind.as_str(), name.as_deref()))
    }

    fn of(kind: &str, name: Option<&str>) -> Self {
        Self([(kind.to_owned(), name.map(str::to_owned))].into())
    }

    fn from_wire<'a>(parts: impl Iterator<Item = (&'a StrBytes, &'a Option<StrBytes>)>) -> Self {
        let parts = parts.flat_map(|(kind, name)| Self::of(kind, name.as_deref()).0);
        Self(parts.collect())
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts().map(|(kind, name)| match name {
            Some(name) => format!("{kind} {name}"),
            None => format!("the default {kind}"),
        });
        f.write_str(&parts.collect::<Vec<_>>().join(" of "))
    }
}

impl Key for QuotaEntity {
    fn label(&self) -> String {
        self.to_string()
    }
}

impl QuotaChange {
    /// No change yet, to this entity.
    pub fn new(entity: QuotaEntity) -> Self {
        let limits = BTreeMap::new();
        Self { entity, limits }
    }

    /// Sets a quota, such as `producer_byte_rate`, `consumer_byte_rate` or `request_percentage`.
    pub fn set(mut self, name: impl Into<String>, limit: f64) -> Self {
        self.limits.insert(name.into(), Some(limit));
        self
    }

    /// Removes a quota.
    pub fn reset(mut self, name: impl Into<String>) -> Self {
        self.limits.insert(name.into(), None);
        self
    }

    fn to_wire(&self) -> Answer<EntryData> {
        let entity = self.entity.parts().map(|(kind, name)| {
            let part = EntityData::default().with_entity_type(text(kind)?);
            Ok(part.with_entity_name(name.map(text).transpose()?))
        });
        let edits = self.limits.iter().map(|(name, limit)| {
            Ok(OpData::default()
                .with_key(text(name)?)
                .with_value(limit.unwrap_or_default())
                .with_remove(limit.is_none()))
        });
        Ok(EntryData::default()
            .with_entity(entity.collect::<Answer<_>>()?)
            .with_ops(edits.collect::<Answer<_>>()?))
    }
}
