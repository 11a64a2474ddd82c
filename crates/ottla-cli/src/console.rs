//! Messages and results. Unlike `println!`, nothing here panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use tracing::Level;

pub(crate) const CANNOT_PRINT: &str = "cannot write to standard output";

/// Sends the library's warnings, and the command's own, to standard error.
pub(crate) fn show_warnings() {
    tracing_subscriber::fmt()
        .with_max_level(Level::WARN)
        .with_writer(io::stderr)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}

/// Writes an error and its causes to standard error, on one line.
pub(crate) fn show_error(error: &anyhow::Error) {
    let mut line = String::from("ottla");
    for cause in error.chain() {
        line += &format!(": {cause}");
        // The library's messages already end with their causes.
        if cause.is::<ottla::Error>() {
            break;
        }
    }
    let _ = writeln!(io::stderr(), "{}", line.replace(char::is_control, " "));
}

/// Writes a line to standard output, and flushes it.
pub(crate) fn print_line(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").context(CANNOT_PRINT)
}

/// A reader that has gone away, as `head` does, ends a command but is no error.
pub(crate) fn forgive_closed_pipe(result: Result<()>) -> Result<()> {
    result.or_else(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(ErrorKind::BrokenPipe) => Ok(()),
        _ => Err(error),
    })
}
