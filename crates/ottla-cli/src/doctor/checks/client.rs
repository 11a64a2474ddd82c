//! The way to the brokers, and the settings that can be judged without one.

use ottla::{Advice, ErrorKind, Probe, Step, Walk};

use crate::doctor::finding::{Check, Finding, Status};

const TIMERS: [(&str, &str, &str); 2] = [
    (
        "heartbeat",
        "heartbeat.interval.ms",
        "is at most a third of session.timeout.ms",
    ),
    (
        "commits",
        "auto.commit.interval.ms",
        "commits at most once a second",
    ),
];

pub(in crate::doctor) fn reach(probe: &Probe) -> Vec<Finding> {
    // An address that is also a broker's would say the same twice.
    let is_advertised = |seed: &Walk| probe.brokers.iter().any(|it| it.address == seed.address);
    let seeds = probe.bootstrap.iter().filter(|seed| !is_advertised(seed));
    // One bootstrap server that works is enough.
    let seed_status = match probe.brokers.is_empty() {
        true => Status::Failure,
        false => Status::Advice,
    };
    let seeds = seeds.map(|seed| walk(seed, seed_status));
    let brokers = probe.brokers.iter().map(|it| walk(it, Status::Failure));
    seeds.chain(brokers).collect()
}

fn walk(walk: &Walk, status_if_failed: Status) -> Finding {
    let name = walk
        .broker
        .map_or("bootstrap".to_owned(), |id| format!("broker {id}"));
    let Some((step, error)) = &walk.failure else {
        let steps = Vec::from_iter(walk.passed.iter().map(Step::to_string)).join(", ");
        return Finding::new(Status::Ok, &name, format!("{}: {steps}", walk.address));
    };
    let (setting, remedy) = match (step, walk.broker, error.kind()) {
        (Step::NameLookup | Step::Tcp, None, _) => (
            Some("bootstrap.servers"),
            "; correct bootstrap.servers, or see that a broker listens there",
        ),
        // The same settings have passed at a bootstrap server.
        (_, Some(_), ErrorKind::Network | ErrorKind::Timeout | ErrorKind::Protocol) => (
            Some("advertised.listeners"),
            "; if the broker is running, its advertised.listeners must give an address that leads \
             to it from here",
        ),
        _ => (None, ""),
    };
    let message = format!("fails at {step}: {error}{remedy}");
    let finding = Finding::new(status_if_failed, &name, message);
    match setting {
        Some(setting) => finding.about(setting),
        None => finding,
    }
}

pub(in crate::doctor) fn settings(probe: &Probe, advice: &[Advice]) -> Vec<Finding> {
    let advised = |name, concerns: &dyn Fn(&str) -> bool| {
        let mut check = Check::new(name);
        for advice in advice.iter().filter(|advice| concerns(advice.setting)) {
            check.find(Status::Advice, advice.setting, advice.to_string());
        }
        check
    };
    let is_timer = |setting: &str| TIMERS.iter().any(|(_, timer, _)| *timer == setting);
    let mut others = advised("settings", &|setting| !is_timer(setting));
    for conflict in &probe.conflicts {
        others.note(Status::Failure, conflict.to_string());
    }
    let mut findings = others.or_passed("none is at odds with another");
    for (name, timer, wisdom) in TIMERS {
        let check = advised(name, &|setting| setting == timer);
        findings.extend(check.or_passed(format!("{timer} {wisdom}")));
    }
    findings
}
