//! Sleeping until a frame has arrived, instead of waking for each of its pieces.
//!
//! A broker writes a fetch reply in two pieces for each partition. At low rates, being woken for each
//! of them is half of a consumer's cost.

use std::any::Any;

use tokio::net::TcpStream;

use crate::Stream;

/// Beyond this, copying what has come should overlap with the arrival of the rest.
const HIGHEST: usize = 256 << 10;

/// How many bytes must be there before the socket counts as readable: `SO_RCVLOWAT`.
#[derive(Debug)]
pub(crate) struct LowWater(usize);

impl LowWater {
    pub(crate) fn new() -> Self {
        Self(1)
    }

    /// Call it before every wait, with the bytes that are sure to come. A mark that was left higher
    /// would never be reached. Only plain TCP has one: TLS may hold some of those bytes already.
    pub(crate) fn expect(&mut self, stream: &dyn Stream, bytes: usize) {
        let mark = bytes.clamp(1, HIGHEST);
        if mark != self.0
            && let Some(socket) = (stream as &dyn Any).downcast_ref::<TcpStream>()
            && system::set_low_water(socket, mark)
        {
            self.0 = mark;
        }
    }
}

/// Linux wakes the reader below the mark when the peer's window closes, so no mark can stall it.
#[cfg(target_os = "linux")]
mod system {
    use nix::sys::socket::setsockopt;
    use nix::{libc, setsockopt_impl, sockopt_impl};
    use tokio::net::TcpStream;

    sockopt_impl!(
        #[allow(unreachable_pub, reason = "the macro makes it public")]
        ReceiveLowWater,
        SetOnly,
        libc::SOL_SOCKET,
        libc::SO_RCVLOWAT,
        usize
    );

    pub(super) fn set_low_water(socket: &TcpStream, bytes: usize) -> bool {
        setsockopt(socket, ReceiveLowWater, &bytes).is_ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub(super) fn set_low_water(_: &tokio::net::TcpStream, _: usize) -> bool {
        false
    }
}
