//! A member, driven through its public interface with scripted replies and a made-up clock.

mod assignors;
mod classic;
mod consumer;
mod contract;
mod custom;
mod interop;
mod leader;
mod leaving;
mod rig;
mod stage;
mod timers;
mod walk;
