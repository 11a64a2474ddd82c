//! Whatever the inputs and their order, events keep their promises and the member can be closed.

use fastrand::Rng;

use crate::rig::*;
use crate::walk::Walk;

#[test]
fn events_stay_consistent_under_random_inputs() {
    for settings in [classic_settings(), consumer_settings()] {
        let (mut rng, mut revocations) = (Rng::with_seed(0), 0);
        for steps in 0..500 {
            let mut walk = Walk::new(settings.clone());
            (0..steps).for_each(|_| walk.step(rng.fork()));
            revocations += walk.revocations;
            walk.close();
        }
        assert!(revocations > 500, "the walks reached only {revocations}");
    }
}
