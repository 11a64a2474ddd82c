//! What differs between systems about standard output.

use std::fs::File;
use std::io;

pub(super) fn unbuffered() -> io::Result<File> {
    let stdout = io::stdout();
    #[cfg(unix)]
    let borrowed = std::os::fd::AsFd::as_fd(&stdout);
    #[cfg(windows)]
    let borrowed = std::os::windows::io::AsHandle::as_handle(&stdout);
    Ok(borrowed.try_clone_to_owned()?.into())
}

/// Blocks until the reader has gone, or gives `false` if the system cannot tell.
#[cfg(unix)]
pub(super) fn wait_for_hang_up() -> bool {
    use rustix::event::{PollFd, PollFlags, poll};

    let (stdout, gone) = (io::stdout(), PollFlags::ERR | PollFlags::HUP);
    let mut watched = [PollFd::new(&stdout, gone)];
    let polled = rustix::io::retry_on_intr(|| poll(&mut watched, None));
    polled.is_ok() && watched[0].revents().intersects(gone)
}

#[cfg(windows)]
pub(super) fn wait_for_hang_up() -> bool {
    false
}
