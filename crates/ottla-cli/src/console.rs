//! Messages and results. Unlike `println!`, nothing here panics on a closed pipe.

use std::fmt::{self, Debug, Display};
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

use crate::terminal;

pub(crate) const CANNOT_PRINT: &str = "cannot write to standard output";

/// Sends the library's warnings, and the command's own, to standard error.
pub(crate) fn show_warnings() {
    tracing_subscriber::fmt()
        .with_max_level(Level::WARN)
        .with_writer(io::stderr)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .fmt_fields(debug_fn(write_field).delimited(" "))
        .init();
}

fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn Debug) -> fmt::Result {
    let text = match field.name() {
        "message" => format!("{value:?}"),
        name => format!("{name}={value:?}"),
    };
    line.write_str(&terminal::safe(&text))
}

/// Writes an error and its causes to standard error, on one line.
pub(crate) fn show_error(error: &anyhow::Error) {
    show_note(&format!("ottla: {}", describe(error)));
}

/// An error and its causes.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        causes.push(cause.to_string());
        // The library's messages already end with their causes.
        if cause.is::<ottla::Error>() {
            break;
        }
    }
    causes.join(": ")
}

/// Writes a line for the user to standard error, where it does not mix with results.
pub(crate) fn show_note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", terminal::safe(line));
}

/// Writes a line to standard output, and flushes it.
pub(crate) fn print_line(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").context(CANNOT_PRINT)
}

/// Writes a value to standard output as one line of JSON, with no control character left raw.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(terminal::safe_json(&serde_json::to_string(value)?))
}

/// A reader that has gone away, as `head` does, ends a command but is no error.
pub(crate) fn forgive_closed_pipe(result: Result<()>) -> Result<()> {
    result.or_else(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(ErrorKind::BrokenPipe) => Ok(()),
        _ => Err(error),
    })
}
