//! A producer's dispatcher under any order of sends, replies, failures and time, which the input
//! chooses. In the end each record's outcome must agree with the log.

#[path = "../../crates/ottla-accumulator/tests/accumulator/log.rs"]
mod log;
#[allow(dead_code)]
#[path = "../../crates/ottla-accumulator/tests/accumulator/rig.rs"]
mod rig;
#[path = "../../crates/ottla-accumulator/tests/accumulator/walk.rs"]
mod walk;

pub fn run(input: &[u8]) {
    walk::walk(crate::steps(input));
}
