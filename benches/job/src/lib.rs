//! What a benchmark's driver is asked to do, and the loops that do it.
//!
//! A driver is a process that runs one client. It reads a [`Job`] from its environment, prints
//! `ready` once it is set up, prints a [`Report`] as one line of JSON when it has finished, and
//! then stays alive until its standard input closes, so that the harness can read what it has cost.
//!
//! A driver in Rust implements [`Sender`] and [`Receiver`], and calls [`run`].

#![allow(async_fn_in_trait, reason = "tasks are spawned only on known types")]

mod client;
mod items;
mod job;
mod report;
mod run;
mod sending;

pub use client::{Receiver, Sender};
pub use items::{Item, Items};
pub use job::{Codec, HOT_KEY, Job, Layer, Mode, Need, PREFIX, Runtime, Style};
pub use report::{READY, Report};
pub use run::{block_on, perform, run, take_job};
pub use sending::in_tasks;
