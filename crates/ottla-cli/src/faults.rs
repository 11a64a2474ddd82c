//! Which of a consumer's errors end a command.

use ottla::{Error, ErrorKind};

/// Warns of an error that the consumer gets over by itself, and gives back any other.
pub(crate) fn ride_out(error: Error) -> Result<(), Error> {
    match error.kind() {
        ErrorKind::Network | ErrorKind::Timeout | ErrorKind::Membership => {
            tracing::warn!("{error}");
            Ok(())
        }
        _ => Err(error),
    }
}
