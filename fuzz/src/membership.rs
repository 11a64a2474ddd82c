//! A member under any order of replies, refusals, metadata and time, which the input chooses.

use crate::rig::{as_static, classic_settings, consumer_settings};
use crate::walk::Walk;
use crate::{choose, steps};

pub fn run(input: &[u8]) {
    let [settings, choices @ ..] = input else {
        return;
    };
    let (classic, kip_848) = (classic_settings(), consumer_settings());
    let all = [
        as_static(classic.clone()),
        as_static(kip_848.clone()),
        classic,
        kip_848,
    ];
    let mut walk = Walk::new(choose(&all, *settings));
    steps(choices).for_each(|rng| walk.step(rng));
    walk.close();
}
