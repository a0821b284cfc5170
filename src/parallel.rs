//! Shares pure work among a few threads.
//!
//! A pool such as rayon's panics where it cannot start its threads, and a login node may allow its
//! users few. Here, if a thread cannot be started, the calling thread does its share.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// The machine is often a login node, whose cores belong to others too.
const MOST_THREADS: usize = 4;

fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| {
        thread::available_parallelism().map_or(1, |it| it.get().min(MOST_THREADS))
    });
    *THREADS
}

/// The results are in the order of the items.
pub fn map<'i, T: Sync, R: Send>(items: &'i [T], work: impl Fn(&'i T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::from_fn(|| {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, work(items.get(index)?)))
        });
        turns.collect::<Vec<_>>()
    };
    let mut done = thread::scope(|scope| {
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_turns).ok();
        let helpers: Vec<_> = (1..threads().min(items.len())).map_while(start).collect();
        let mut done = take_turns();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|it| resume_unwind(it)));
        }
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn results_keep_the_order_of_their_items_whichever_ends_first() {
        let milliseconds = [30, 1, 20, 2, 10, 3];
        let slept = map(&milliseconds, |time| {
            thread::sleep(Duration::from_millis(*time));
            *time
        });
        assert_eq!(slept, milliseconds);
    }
}
