//! Choosing the version of a request.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};

use crate::{Api, Failure, Kind};

/// What one broker said it speaks. It holds for one connection: the broker may have been upgraded
/// or downgraded by the next.
#[derive(Debug, Clone, Default)]
pub struct BrokerVersions {
    ranges: BTreeMap<i16, RangeInclusive<i16>>,
    transaction_version: i16,
}

impl BrokerVersions {
    /// Reads an ApiVersions reply.
    pub fn new(response: &ApiVersionsResponse) -> Self {
        let ranges = response.api_keys.iter();
        let mut features = response.finalized_features.iter();
        Self {
            ranges: ranges
                .map(|api| (api.api_key, api.min_version..=api.max_version))
                .collect(),
            transaction_version: features
                .find(|feature| feature.name.as_str() == "transaction.version")
                .map_or(0, |feature| feature.max_version_level),
        }
    }

    /// The highest version in `wanted` that the broker speaks.
    pub fn choose(&self, key: ApiKey, wanted: &RangeInclusive<i16>) -> Result<i16, Failure> {
        let offer = match self.ranges.get(&(key as i16)) {
            Some(offered) => {
                let highest = *offered.end().min(wanted.end());
                if wanted.contains(&highest) && offered.contains(&highest) {
                    return Ok(highest);
                }
                format!("offers versions {} to {}", offered.start(), offered.end())
            }
            None => "does not offer it".to_owned(),
        };
        let message = format!(
            "this needs {key:?} version {} to {}, and the broker {offer}",
            wanted.start(),
            wanted.end()
        );
        Err(Failure::new(Kind::Unsupported, message))
    }

    /// Whether transactions follow KIP-890's second protocol. The request versions alone do not
    /// tell: a 4.x broker offers them with the feature turned off.
    pub fn has_transactions_v2(&self) -> bool {
        let needed = [
            (ApiKey::Produce, 12),
            (ApiKey::EndTxn, 5),
            (ApiKey::TxnOffsetCommit, 5),
        ];
        let speaks =
            |&(key, version): &(ApiKey, i16)| self.choose(key, &(version..=version)).is_ok();
        self.transaction_version >= 2 && needed.iter().all(speaks)
    }
}

/// A request with the versions that can carry its meaning.
#[derive(Debug, Clone)]
pub struct Versioned<R> {
    /// The request, in its newest shape.
    pub request: R,
    /// The versions that it may be sent in.
    pub versions: RangeInclusive<i16>,
}

impl<R: Api> Versioned<R> {
    /// Fails the request on a broker that would silently drop a field that it depends on.
    pub fn at_least(mut self, version: i16) -> Self {
        self.versions = version.max(*self.versions.start())..=*self.versions.end();
        self
    }

    /// Keeps the request below a version that would mean something else.
    pub fn at_most(mut self, version: i16) -> Self {
        self.versions = *self.versions.start()..=version.min(*self.versions.end());
        self
    }
}

impl<R: Api> From<R> for Versioned<R> {
    fn from(request: R) -> Self {
        let versions = R::SPOKEN;
        Self { request, versions }
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};

    use super::*;

    fn offering(apis: &[(ApiKey, i16, i16)]) -> ApiVersionsResponse {
        let keys = apis.iter().map(|&(key, min, max)| {
            ApiVersion::default()
                .with_api_key(key as i16)
                .with_min_version(min)
                .with_max_version(max)
        });
        ApiVersionsResponse::default().with_api_keys(keys.collect())
    }

    #[test]
    fn the_highest_shared_version_is_chosen() {
        let versions = BrokerVersions::new(&offering(&[(ApiKey::Produce, 0, 11)]));
        assert_eq!(versions.choose(ApiKey::Produce, &(3..=13)).unwrap(), 11);
        assert_eq!(versions.choose(ApiKey::Produce, &(3..=7)).unwrap(), 7);
    }

    #[test]
    fn no_shared_version_names_the_api_and_both_ranges() {
        let versions = BrokerVersions::new(&offering(&[(ApiKey::Fetch, 19, 21)]));
        assert_eq!(
            versions
                .choose(ApiKey::Fetch, &(4..=18))
                .unwrap_err()
                .to_string(),
            "this needs Fetch version 4 to 18, and the broker offers versions 19 to 21"
        );
        assert!(versions.choose(ApiKey::Produce, &(3..=13)).is_err());
    }

    #[test]
    fn new_transactions_need_the_feature_as_well_as_the_versions() {
        let mut response = offering(&[
            (ApiKey::Produce, 0, 13),
            (ApiKey::EndTxn, 0, 5),
            (ApiKey::TxnOffsetCommit, 0, 5),
        ]);
        assert!(!BrokerVersions::new(&response).has_transactions_v2());
        let feature = FinalizedFeatureKey::default()
            .with_name("transaction.version".into())
            .with_max_version_level(2);
        response.finalized_features.push(feature);
        assert!(BrokerVersions::new(&response).has_transactions_v2());
        response.api_keys[1].max_version = 4;
        assert!(!BrokerVersions::new(&response).has_transactions_v2());
    }
}
