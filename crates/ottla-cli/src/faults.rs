//! Which of a consumer's errors end a command.

use ottla::{Error, ErrorKind};

/// Warns of an error that the consumer gets over by itself, and gives back any other.
pub(crate) fn ride_out(error: Error) -> Result<(), Error> {
    match error.kind() {
        ErrorKind::Network | ErrorKind::Timeout | ErrorKind::Membership => outlast(error),
        _ => Err(error),
    }
}

/// Warns of any error that someone could mend while the consumer runs, and gives back any other.
pub(crate) fn outlast(error: Error) -> Result<(), Error> {
    if error.is_fatal() || matches!(error.kind(), ErrorKind::Config | ErrorKind::Unsupported) {
        return Err(error);
    }
    tracing::warn!("{error}");
    Ok(())
}
