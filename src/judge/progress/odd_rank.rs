//! The rank that the others of a stalled job wait for, by how each waits. In doubt it names nobody.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::accusation::{Accusation, Trouble, is_or_are, named, the_others_are};
use super::motion::NodeOf;
use super::posture::{self, Wait};
use super::sampled::Sampled;
use crate::model::catalog::{host, workload};
use crate::model::inquiry::Watched;
use crate::model::text;

/// A minority that is larger than one in so many, and on several nodes, may be a pipeline's stage.
const ONE_IN: usize = 8;

/// The ranks that wait alike.
pub type Side<'a> = (Wait, Vec<Sampled<'a>>);

/// The largest comes first.
pub fn sides<'a>(ranks: &[Sampled<'a>], wait_of: impl Fn(Sampled) -> Wait) -> Vec<Side<'a>> {
    let mut sides: BTreeMap<Wait, Vec<Sampled>> = BTreeMap::new();
    for rank in ranks {
        sides.entry(wait_of(*rank)).or_default().push(*rank);
    }
    let mut sides = Vec::from_iter(sides);
    sides.sort_by_key(|(_, ranks)| Reverse(ranks.len()));
    sides
}

pub fn watched<'a>(ranks: &[Sampled<'a>]) -> Vec<&'a Watched> {
    ranks.iter().map(|it| it.watched).collect()
}

/// A scheduler suspends a job by stopping all of its ranks, and then none is to blame.
pub fn stopped(ranks: &[Sampled]) -> Option<Accusation> {
    let is_stopped = |rank: &Sampled| posture::of_rank(*rank) == Wait::Stopped;
    let (stopped, others): (Vec<Sampled>, Vec<Sampled>) =
        ranks.iter().copied().partition(is_stopped);
    if stopped.is_empty() || (others.is_empty() && stopped.len() > 1) {
        return None;
    }
    let stopped = watched(&stopped);
    let message = format!(
        "{} {} stopped, by a signal or a debugger",
        named(&stopped),
        is_or_are(stopped.len())
    );
    let fix = "Find out who stopped it. Detaching the debugger, or `kill -CONT` on its pid, lets it go on.";
    Some(Accusation::new(Trouble::Stopped, message, fix).against(&stopped))
}

/// `ranks` are those of one role. `caveat` says how long they were watched.
pub fn stalled<'a>(ranks: &[Sampled<'a>], node_of: NodeOf<'a>, caveat: &str) -> Option<Accusation> {
    let odd = without_data(ranks)
        .or_else(|| by_main_thread(ranks))
        .or_else(|| some_of_all(ranks, |it| posture::stuck_loader(it).is_some()))?;
    let first = odd[0];
    let is_odd = |rank: &Sampled| odd.iter().any(|it| std::ptr::eq(it.watched, rank.watched));
    let others: Vec<Sampled> = ranks.iter().copied().filter(|it| !is_odd(it)).collect();
    let (usual, alike) = sides(&others, posture::of_rank).into_iter().next()?;
    let rest = if alike.len() == others.len() {
        the_others_are(others.len())
    } else {
        format!("{} of the other {} are", alike.len(), others.len())
    };
    let (mut doing, fix) = describe(first, node_of);
    let frame = first.watched.stacks.first().and_then(|it| it.last());
    let fix = match (fix, frame) {
        (Some(fix), _) => fix,
        (None, Some(_)) => {
            "Read the program at that line. If it does not go on, restart the job from its last checkpoint."
        }
        (None, None) => {
            "See where it is with `--stacks`. If it does not go on, restart the job from its last checkpoint."
        }
    };
    if let Some(frame) = frame.filter(|_| posture::awaited_loader(first).is_none()) {
        doing = format!("{doing} in {frame}");
    }
    let odd = watched(&odd);
    let message = format!(
        "{} {} {doing}, while {rest} {}; {caveat}",
        named(&odd),
        is_or_are(odd.len()),
        usual.words()
    );
    Some(Accusation::new(Trouble::Stalled, message, fix).against(&odd))
}

/// The ranks for which this holds, unless they are none or all.
fn some_of_all<'a>(
    ranks: &[Sampled<'a>],
    holds: impl Fn(Sampled) -> bool,
) -> Option<Vec<Sampled<'a>>> {
    let some: Vec<Sampled> = ranks.iter().copied().filter(|it| holds(*it)).collect();
    (!some.is_empty() && some.len() < ranks.len()).then_some(some)
}

fn is_on_storage(rank: Sampled) -> bool {
    posture::of_rank(rank) == Wait::FileSystem
        || posture::stuck_loader(rank).is_some_and(|(wait, _)| wait == Wait::FileSystem)
}

/// Storage can hold up most ranks at once, and the few that got their data are then the victims.
fn without_data<'a>(ranks: &[Sampled<'a>]) -> Option<Vec<Sampled<'a>>> {
    let lacks_data = |rank: Sampled| is_on_storage(rank) || posture::awaited_loader(rank).is_some();
    some_of_all(ranks, lacks_data).filter(|stuck| 2 * stuck.len() >= ranks.len())
}

fn by_main_thread<'a>(ranks: &[Sampled<'a>]) -> Option<Vec<Sampled<'a>>> {
    // A wait point that could not be read is no difference from one that could.
    let is_any_unseen = ranks.iter().any(|it| posture::of_rank(*it) == Wait::Unseen);
    let mut sides = sides(ranks, |rank| match posture::of_rank(rank) {
        wait if !is_any_unseen || wait == Wait::Spinning => wait,
        _ => Wait::Unseen,
    });
    let has_majority = 2 * sides.first()?.1.len() > ranks.len();
    if has_majority {
        let (wait, usual) = sides.remove(0);
        // No collective is one long sleep, so these wait for no rank, and the rest may wait for them.
        if wait == Wait::Timer {
            return None;
        }
        for (_, own) in &mut sides {
            own.retain(|rank| !posture::poll_alike(*rank, usual[0]));
        }
        sides.retain(|(_, own)| !own.is_empty());
    }
    // Ranks that wait for one rank need not all wait alike, above all while a job starts.
    let is_outside = |(wait, own): &Side| {
        !wait.may_be_a_collective() || own.iter().all(|it| posture::stuck_loader(*it).is_some())
    };
    let outside: Vec<&Side> = sides.iter().filter(|side| is_outside(side)).collect();
    match (&outside[..], &sides[..]) {
        ([(_, only)], _) => Some(only.clone()),
        ([], [(_, only)]) if has_majority => {
            let is_one_node = only
                .iter()
                .all(|it| it.watched.node == only[0].watched.node);
            (is_one_node || ONE_IN * only.len() <= ranks.len()).then(|| only.clone())
        }
        _ => None,
    }
}

/// What the rank is doing, in words that follow "is", and the next step where that decides it.
pub fn describe<'a>(rank: Sampled<'a>, node_of: NodeOf<'a>) -> (String, Option<&'static str>) {
    const MEND_STORAGE: &str = "Have the file system checked from this node. If it does not come back, restart the job elsewhere.";
    const MEND_LOADER: &str = "Check what that loader reads. If it does not go on, restart the job from its last checkpoint.";
    let words = |wait: &Wait, thread| match silent_mounts(rank.watched, node_of) {
        Some(mounts) if *wait == Wait::FileSystem => {
            format!("{} ({mounts} does not answer)", wait.words_about(thread))
        }
        _ => wait.words_about(thread),
    };
    let own = posture::of_rank(rank);
    let (doing, fix) = match posture::awaited_loader(rank) {
        Some((wait, thread)) => {
            let doing = words(&wait, thread);
            let pid = thread.pid;
            (
                format!("waiting for a data loader (pid {pid}), which is {doing}"),
                Some(MEND_LOADER),
            )
        }
        None => (words(&own, &rank.latest.main), None),
    };
    (
        doing,
        if is_on_storage(rank) {
            Some(MEND_STORAGE)
        } else {
            fix
        },
    )
}

fn silent_mounts(rank: &Watched, node_of: NodeOf) -> Option<String> {
    let node = node_of(&rank.node)?;
    let own = node.workloads.iter().find(|it| it.id() == rank.workload);
    let own = own.map(|it| it.facts.get(workload::MOUNTS_SILENT));
    let mut facts = own.into_iter().chain([node.facts.get(host::MOUNTS_SILENT)]);
    Some(text::some_of(
        facts.find(|it| it.value().is_some())?.items(),
    ))
}
