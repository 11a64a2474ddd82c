use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::{Call, Handler, Outcome, encode};
use crate::error_code::wire_code;
use crate::ids::{Millis, wire_text};
use crate::settings::Settings;
use crate::state::State;
use crate::{Api, ErrorCode, Release};

/// An `ApiVersions` request of a version that the broker cannot decode.
pub(super) struct TooNew;

impl Handler for TooNew {
    fn handle(&self, state: &mut State, _call: &Call, _now: Millis) -> Outcome {
        unsupported_version(&state.settings)
    }
}

impl Handler for ApiVersionsRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let checked = call.fault.attempt(|| check(self, state, call));
        if checked == Err(ErrorCode::UNSUPPORTED_VERSION) {
            return unsupported_version(&state.settings);
        }
        let mut response = ApiVersionsResponse::default()
            .with_error_code(wire_code(&checked))
            .with_throttle_time_ms(call.throttle_ms());
        if checked.is_ok() {
            response.api_keys = listed(&state.settings);
            add_features(&mut response, &state.settings);
        }
        call.reply(&response)
    }
}

fn check(request: &ApiVersionsRequest, state: &State, call: &Call) -> Result<(), ErrorCode> {
    let software = [
        &request.client_software_name,
        &request.client_software_version,
    ];
    if call.version >= 3 && !software.iter().all(|text| is_software_label(text)) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    match (request.cluster_id.as_deref(), request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ErrorCode::INVALID_REQUEST),
        (Some(cluster), node) if cluster == state.cluster_id && node == call.broker => Ok(()),
        _ => Err(ErrorCode::REBOOTSTRAP_REQUIRED),
    }
}

fn is_software_label(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '.' || c == '-')
}

/// In version 0's layout, the only one that every client can read (KIP-511).
fn unsupported_version(settings: &Settings) -> Outcome {
    let mut api_keys = listed(settings);
    api_keys.retain(|entry| entry.api_key == Api::ApiVersions as i16);
    let response = ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UNSUPPORTED_VERSION.0)
        .with_api_keys(api_keys);
    Outcome::Reply(encode(&response, 0))
}

fn listed(settings: &Settings) -> Vec<ApiVersion> {
    let entries = settings.served_versions().map(|(api, range)| {
        // Kafka 4 lists Produce from 0 too, or librdkafka would turn compression off.
        let oldest = if api == Api::Produce {
            0
        } else {
            *range.start()
        };
        ApiVersion::default()
            .with_api_key(api as i16)
            .with_min_version(oldest)
            .with_max_version(*range.end())
    });
    entries.collect()
}

fn add_features(response: &mut ApiVersionsResponse, settings: &Settings) {
    if settings.release < Release::V4_4 {
        return;
    }
    response.finalized_features_epoch = 1;
    let features = [
        ("group.version", 1, 1),
        ("transaction.version", 2, settings.transaction_version),
    ];
    for (name, newest, level) in features {
        let supported = SupportedFeatureKey::default().with_name(wire_text(name));
        response
            .supported_features
            .push(supported.with_min_version(1).with_max_version(newest));
        if level > 0 {
            let finalized = FinalizedFeatureKey::default()
                .with_name(wire_text(name))
                .with_min_version_level(level)
                .with_max_version_level(level);
            response.finalized_features.push(finalized);
        }
    }
}
