//! What differs between systems about standard input and output.

use std::fs::File;
use std::io;

/// The stream without the standard library's buffer and lock.
#[cfg(unix)]
pub(crate) fn unbuffered(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

#[cfg(windows)]
pub(crate) fn unbuffered(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}

/// Whether another program is at the other end.
#[cfg(unix)]
pub(crate) fn is_pipe(stream: &File) -> bool {
    use std::os::unix::fs::FileTypeExt;

    let kind = stream.metadata().map(|metadata| metadata.file_type());
    kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket())
}

#[cfg(windows)]
pub(crate) fn is_pipe(stream: &File) -> bool {
    !stream.metadata().is_ok_and(|metadata| metadata.is_file())
}

/// At its usual size, a pipe wakes its two ends for every 64 KiB.
#[cfg(target_os = "linux")]
pub(crate) fn widen_pipe(stream: &File) {
    // It fails on what is no pipe, or past the user's quota, and either way the stream still works.
    let _ = rustix::pipe::fcntl_setpipe_size(stream, 1 << 20);
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn widen_pipe(_: &File) {}

/// Blocks until the reader of standard output has gone, or gives `false` if the system cannot tell.
#[cfg(unix)]
pub(crate) fn wait_for_hang_up() -> bool {
    use rustix::event::{PollFd, PollFlags, poll};

    let (stdout, gone) = (io::stdout(), PollFlags::ERR | PollFlags::HUP);
    let mut watched = [PollFd::new(&stdout, gone)];
    let polled = rustix::io::retry_on_intr(|| poll(&mut watched, None));
    polled.is_ok() && watched[0].revents().intersects(gone)
}

#[cfg(windows)]
pub(crate) fn wait_for_hang_up() -> bool {
    false
}
