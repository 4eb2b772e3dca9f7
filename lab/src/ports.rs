//! Finds ports for servers that cannot choose their own.

use std::net::TcpListener;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

/// These ports are below the range that the system assigns by itself. Any socket could take a port
/// in that range before the server is up.
const RANGE: Range<u16> = 10_000..32_000;

/// Returns ports that are free on loopback, and that this process has not given out before.
pub fn free_ports<const N: usize>() -> [u16; N] {
    // The random start keeps two test processes apart.
    static LAST: LazyLock<Mutex<u16>> = LazyLock::new(|| Mutex::new(fastrand::u16(RANGE)));
    let mut last = LAST.lock().unwrap();
    let mut candidates = (*last + 1..RANGE.end).chain(RANGE.start..*last);
    [(); N].map(|()| {
        let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
        *last = candidates.find(is_free).expect("a free port");
        *last
    })
}
