//! The features that pass metrics and traces on to other crates.

mod facade;
mod traces;
