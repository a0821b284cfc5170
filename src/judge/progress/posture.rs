//! How a rank waits. Kernels name one wait differently, so the names are put into kinds before
//! ranks are compared. The comparison decides who is to blame, and no kind does by itself.

use super::sampled::Sampled;
use crate::model::inquiry::{Glance, Thread};

/// A thread that has had this share of a CPU is not asleep, however crowded its node is.
const BUSY_PERCENT: u128 = 10;
/// A rank that wakes this often polls, and one that wakes less often has a timeout.
const POLLS_A_SECOND: u128 = 5;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Stopped,
    Spinning,
    Lock,
    Timer,
    /// It sleeps on a timer, and wakes all the time.
    Polling,
    Events,
    Pipe,
    Socket,
    FileSystem,
    Child,
    Other(String),
    /// It sleeps, and the kernel does not say where.
    Unseen,
}

/// Parts of the names of kernel functions. The first that fits counts.
#[rustfmt::skip]
const KINDS: &[(&[&str], Wait)] = &[
    (&["futex"], Wait::Lock),
    (&["nanosleep"], Wait::Timer),
    (&["poll", "select", "schedule_hrtimeout"], Wait::Events),
    (&["pipe_", "fifo_open", "wait_for_partner"], Wait::Pipe),
    (&["nfs", "rpc_wait", "ptlrpc", "fuse", "request_wait_answer", "folio_wait", "wait_on_page", "io_schedule",
       "d_alloc_parallel", "balance_dirty", "cl_sync_io", "ceph", "cxiWait"], Wait::FileSystem),
    (&["sk_wait", "unix_stream", "inet_", "skb_wait"], Wait::Socket),
    (&["do_wait"], Wait::Child),
];

impl Wait {
    fn of(earlier: &Thread, latest: &Thread, rank: Sampled) -> Self {
        let is_in_both =
            |states: &str| [earlier, latest].iter().all(|it| states.contains(it.state));
        let cpu_time = latest.cpu_time.saturating_sub(earlier.cpu_time);
        if is_in_both("Tt") {
            return Self::Stopped;
        }
        if is_in_both("R")
            || cpu_time.as_millis() * 100 >= rank.interval().as_millis() * BUSY_PERCENT
        {
            return Self::Spinning;
        }
        let asleep = if latest.state == 'R' { earlier } else { latest };
        let Some(function) = &asleep.wait_point else {
            return Self::Unseen;
        };
        let fits = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
        match KINDS.iter().find(|(parts, _)| fits(parts)) {
            Some((_, kind)) => kind.clone(),
            None if (asleep.descriptor.as_ref()).is_some_and(|it| it.starts_with("socket")) => {
                Self::Socket
            }
            // Compilers add endings such as ".constprop.0".
            None => Self::Other(function.split('.').next().unwrap_or_default().into()),
        }
    }

    /// Whether some library waits for a collective in this way.
    pub fn may_be_a_collective(&self) -> bool {
        !matches!(
            self,
            Self::Timer | Self::Pipe | Self::FileSystem | Self::Child
        )
    }

    /// What follows "is".
    pub fn words(&self) -> String {
        let words = match self {
            Self::Stopped => "stopped",
            Self::Spinning => "spinning",
            Self::Lock => "asleep on a lock",
            Self::Timer => "asleep on a timer",
            Self::Polling => "polling",
            Self::Events => "asleep in poll",
            Self::Pipe => "asleep on a pipe",
            Self::Socket => "asleep on a socket",
            Self::FileSystem => "stuck on a file system",
            Self::Child => "waiting for a child process",
            Self::Other(function) => return format!("asleep in {function}"),
            Self::Unseen => "asleep",
        };
        words.into()
    }

    /// The same, with the file or the peer that the thread's system call names.
    pub fn words_about(&self, thread: &Thread) -> String {
        match (self, &thread.descriptor) {
            (Self::Socket, Some(socket)) if socket.starts_with("socket to") => {
                format!("asleep on a {socket}")
            }
            (Self::Pipe, Some(path)) if path.starts_with('/') => {
                format!("asleep on the pipe {path}")
            }
            (Self::FileSystem, Some(path)) if path.starts_with('/') => format!("stuck on {path}"),
            _ => self.words(),
        }
    }
}

pub fn of_rank(rank: Sampled) -> Wait {
    match Wait::of(&rank.earlier.main, &rank.latest.main, rank) {
        Wait::Timer if rank.each_second(|it| it.wakes) >= POLLS_A_SECOND => Wait::Polling,
        // In the backward pass the main thread only waits for the one that does the work.
        Wait::Lock => not_idle(rank, |it| &it.autograd).map_or(Wait::Lock, |(wait, _)| wait),
        wait => wait,
    }
}

/// The first of these threads that waits for something other than its next order.
fn not_idle(rank: Sampled<'_>, threads: fn(&Glance) -> &Vec<Thread>) -> Option<(Wait, &Thread)> {
    threads(rank.latest).iter().find_map(|latest| {
        let earlier = threads(rank.earlier)
            .iter()
            .find(|it| it.pid == latest.pid)?;
        let wait = Wait::of(earlier, latest, rank);
        let is_idle = matches!(wait, Wait::Events | Wait::Lock | Wait::Unseen);
        (!is_idle).then_some((wait, latest))
    })
}

pub fn stuck_loader(rank: Sampled<'_>) -> Option<(Wait, &Thread)> {
    not_idle(rank, |it| &it.loaders)
}

/// A stuck loader, if the rank sleeps as one does that waits for its next batch.
pub fn awaited_loader(rank: Sampled<'_>) -> Option<(Wait, &Thread)> {
    stuck_loader(rank).filter(|_| matches!(of_rank(rank), Wait::Events | Wait::Lock | Wait::Pipe))
}

/// Two ranks in one polling loop can seem to wait differently, by where a sample caught them.
pub fn poll_alike(one: Sampled, other: Sampled) -> bool {
    let rates = [one, other].map(|rank| rank.each_second(|it| it.wakes));
    let (slower, faster) = (rates[0].min(rates[1]), rates[0].max(rates[1]));
    slower >= POLLS_A_SECOND && faster <= 4 * slower
}
