//! The tokio runtime that a subcommand runs on.

use anyhow::{Context, Result};
use clap::ValueEnum;
use tokio::runtime::Builder;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Runtime {
    /// tokio's current-thread runtime
    Single,
    /// tokio's multi-thread runtime
    Multi,
}

impl Runtime {
    pub(crate) fn run(self, command: impl Future<Output = Result<()>>) -> Result<()> {
        let mut builder = match self {
            Self::Single => Builder::new_current_thread(),
            Self::Multi => Builder::new_multi_thread(),
        };
        let runtime = builder.enable_all().build();
        let runtime = runtime.context("cannot start the runtime")?;
        let result = runtime.block_on(command);
        // Dropping it would wait for a thread that is blocked on a silent or a full pipe.
        runtime.shutdown_background();
        result
    }
}
