//! Shares out this process's file descriptors between reads and the pool.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// One read holds a master's pipe and pidfd, a mux socket, three pipes, and a websocket or two.
const FOR_ONE_READ: usize = 12;
/// These are left for files, watches and the terminal.
const SPARE: usize = 64;

pub struct Descriptors {
    /// How many nodes can be read at once.
    pub concurrency: usize,
    /// How many descriptors are then left for connections that stay open.
    pub for_the_pool: usize,
}

impl Descriptors {
    pub fn share_out(wanted_concurrency: usize) -> Self {
        let available = raise_limit().saturating_sub(SPARE);
        let concurrency = wanted_concurrency.min(available / FOR_ONE_READ).max(1);
        let for_the_pool = available.saturating_sub(concurrency * FOR_ONE_READ);
        tracing::debug!(available, concurrency, "shared out file descriptors");
        Self {
            concurrency,
            for_the_pool,
        }
    }
}

/// Raises the limit on descriptors as far as it goes, and returns it.
fn raise_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(10_240, |maximum| maximum.min(65_536));
    if limit.current.is_some_and(|current| current < wanted) {
        let raised = Rlimit {
            current: Some(wanted),
            ..limit
        };
        let _ = setrlimit(Resource::Nofile, raised);
    }
    getrlimit(Resource::Nofile)
        .current
        .and_then(|current| current.try_into().ok())
        .unwrap_or(usize::MAX)
}
