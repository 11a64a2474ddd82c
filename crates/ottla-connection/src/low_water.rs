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

#[cfg(target_os = "linux")]
mod system {
    use std::sync::LazyLock;

    use nix::sys::socket::setsockopt;
    use nix::{libc, setsockopt_impl, sockopt_impl};
    use tokio::net::TcpStream;

    /// From here on, Linux makes room for the mark, and wakes the reader when the mark is lowered or
    /// the window closes below it. On an older one a mark could stall the connection.
    const FIRST_SAFE_RELEASE: [u32; 2] = [5, 10];

    static IS_SAFE: LazyLock<bool> = LazyLock::new(|| {
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease");
        release.is_ok_and(|release| is_safe(&release))
    });

    sockopt_impl!(
        #[allow(unreachable_pub, reason = "the macro makes it public")]
        ReceiveLowWater,
        SetOnly,
        libc::SOL_SOCKET,
        libc::SO_RCVLOWAT,
        usize
    );

    pub(super) fn set_low_water(socket: &TcpStream, bytes: usize) -> bool {
        *IS_SAFE && setsockopt(socket, ReceiveLowWater, &bytes).is_ok()
    }

    fn is_safe(release: &str) -> bool {
        let numbers = release
            .split(['.', '-'])
            .map_while(|it| it.parse::<u32>().ok());
        numbers.ge(FIRST_SAFE_RELEASE)
    }

    #[test]
    fn old_and_unknown_kernels_get_no_mark() {
        let new = ["5.10.0-28-amd64\n", "6.1.77+\n", "10.0-rc1"];
        let old = ["3.10.0-1160.el7.x86_64\n", "4.14.336", "5.4.0", ""];
        assert_eq!(new.map(is_safe), [true; 3]);
        assert_eq!(old.map(is_safe), [false; 4]);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub(super) fn set_low_water(_: &tokio::net::TcpStream, _: usize) -> bool {
        false
    }
}
