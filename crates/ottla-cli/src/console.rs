//! Messages and results. Unlike `println!`, nothing here panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use tracing::Level;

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

/// Writes a line to standard output, if anyone still reads that.
pub(crate) fn print_line(line: impl Display) -> Result<()> {
    is_still_read(writeln!(io::stdout(), "{line}")).map(drop)
}

/// Judges a write to standard output: a reader that has gone away, as `head` does, is no error.
pub(crate) fn is_still_read(written: io::Result<()>) -> Result<bool> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error).context("cannot write to standard output"),
    }
}
