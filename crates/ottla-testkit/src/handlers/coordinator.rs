use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::metadata::endpoint;
use super::{Call, Handler, Outcome};
use crate::ErrorCode;
use crate::ids::Millis;
use crate::state::State;
use crate::state::coordinators::Coordinated;

const BATCHED_SINCE: i16 = 4;

impl Handler for FindCoordinatorRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let response = FindCoordinatorResponse::default().with_throttle_time_ms(call.throttle_ms());
        if call.version >= BATCHED_SINCE {
            let found = self
                .coordinator_keys
                .iter()
                .map(|key| find(self.key_type, key, state, call));
            return call.reply(&response.with_coordinators(found.collect()));
        }
        let found = find(self.key_type, &self.key, state, call);
        let response = response
            .with_error_code(found.error_code)
            .with_error_message(None)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port);
        call.reply(&response)
    }
}

fn find(key_type: i8, key: &StrBytes, state: &mut State, call: &Call) -> Coordinator {
    let found = call.fault.attempt(|| match key_type {
        0 => state.find_coordinator(&Coordinated::group(key)),
        1 => state.find_coordinator(&Coordinated::transaction(key)),
        _ => Err(ErrorCode::INVALID_REQUEST),
    });
    let answer = Coordinator::default()
        .with_key(key.clone())
        .with_error_message(None);
    match found.map(|id| endpoint(state, id)) {
        Ok(broker) => answer
            .with_node_id(broker.node_id)
            .with_host(broker.host)
            .with_port(broker.port),
        Err(error) => answer
            .with_error_code(error.0)
            .with_node_id(BrokerId(-1))
            .with_port(-1),
    }
}
