//! Which of a consumer's errors end a command.

use ottla::{Error, ErrorKind};

/// The protocol's code for a request that the broker will refuse however often it is sent.
const INVALID_REQUEST: i16 = 42;

/// Warns of an error that the consumer gets over by itself, and gives back any other.
pub(crate) fn ride_out(error: Error) -> Result<(), Error> {
    match error.kind() {
        ErrorKind::Network | ErrorKind::Timeout | ErrorKind::Membership => outlast(error),
        _ => Err(error),
    }
}

/// Warns of any error that someone could mend while the consumer runs, and gives back any other.
pub(crate) fn outlast(error: Error) -> Result<(), Error> {
    let is_final = matches!(
        error.kind(),
        ErrorKind::Config | ErrorKind::Unsupported | ErrorKind::Fenced | ErrorKind::Closed
    );
    if is_final || error.code() == Some(INVALID_REQUEST) {
        return Err(error);
    }
    tracing::warn!("{error}");
    Ok(())
}
