//! Whether a job moves. CPU time and a GPU's use are no progress, since a rank that waits in NCCL
//! spins on both. Every limit here is goldiff's own, and `docs/why.md` gives the reason for each.

use std::collections::BTreeMap;

use super::accusation::named;
use super::posture::{self, Wait};
use super::sampled::Sampled;
use crate::model::inquiry::{Glance, Watched};
use crate::model::vitals::POWER;
use crate::model::{Inquiry, Node, Progress, text};

/// Heartbeats, monitors and a loop that rereads a small file stay far below this.
const BULK_BYTES_A_SECOND: u128 = 1 << 20;
/// A step's smallest collective over TCP writes more than this, and an event descriptor less.
const LEAST_BYTES_OF_A_STEP: u64 = 128;
/// No step is this short without moving a byte.
const LEAST_POLLS_A_SECOND: u128 = 30;
/// A GPU that waits draws a steady power.
const LEAST_WATTS_OF_WORK: u64 = 20;

/// The node of this name, as the audit read it.
pub type NodeOf<'a> = &'a dyn Fn(&str) -> Option<&'a Node>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Motion {
    /// It sleeps or spins.
    Still,
    /// It wakes and moves no data. A step may look like this, and so does polling.
    Waking,
    Working,
}

impl<'a> Sampled<'a> {
    fn moves_bulk(self, count: fn(&Glance) -> u64) -> bool {
        self.each_second(count) >= BULK_BYTES_A_SECOND
    }

    fn motion(self, node_of: NodeOf<'a>) -> Motion {
        let has_woken = self.rise(|it| it.wakes) > 0;
        let bytes = self.rise(|it| it.io_bytes);
        // Ranks may share a log, so its growth counts only for one that has written something.
        let has_logged = self.rise(|it| it.written_bytes) > 0 && self.rise(|it| it.log_bytes) > 0;
        let has_stepped = has_woken && (bytes >= LEAST_BYTES_OF_A_STEP || has_logged);
        if has_stepped || node_of(&self.watched.node).is_some_and(|it| self.works_on(it)) {
            Motion::Working
        } else if has_woken && self.latest.loaders.is_empty() {
            // A rank that waits for a batch wakes every few seconds, and a batch would have moved bytes.
            Motion::Waking
        } else {
            Motion::Still
        }
    }

    fn works_on(self, node: &Node) -> bool {
        let draws_unevenly = |gpu: &String| {
            let (earlier, _) = node.vitals.earlier.as_ref()?;
            let before = earlier.get(gpu)?.get(POWER)?;
            Some(node.vitals.now(gpu, POWER)?.abs_diff(before) >= LEAST_WATTS_OF_WORK)
        };
        // A node's traffic may be that of another job on it.
        let mut jobs = node.jobs();
        let is_alone = jobs.next().is_none_or(|own| jobs.all(|it| it == own));
        let has_traffic =
            self.moves_bulk(|it| it.network_bytes) || self.moves_bulk(|it| it.rdma_bytes);
        (is_alone && has_traffic)
            || (self.watched.devices.iter()).any(|gpu| draws_unevenly(gpu) == Some(true))
    }
}

/// The ranks that have both samples, by role. The largest role comes first.
pub fn by_role(inquiry: &Inquiry) -> Vec<Vec<Sampled<'_>>> {
    let mut roles: BTreeMap<&Option<String>, Vec<Sampled>> = BTreeMap::new();
    for rank in inquiry.ranks.iter().filter_map(Sampled::of) {
        roles.entry(&rank.watched.role).or_default().push(rank);
    }
    let mut roles: Vec<_> = roles.into_values().collect();
    roles.sort_by_key(|ranks| std::cmp::Reverse(ranks.len()));
    roles
}

/// `2 s`, or `0.5 s`.
pub fn how_long(ranks: &[Sampled]) -> String {
    let shortest = ranks.iter().map(|it| it.interval()).min();
    let seconds = shortest.unwrap_or_default().as_secs_f64();
    let decimals = usize::from(seconds < 0.95);
    format!("{seconds:.decimals$} s")
}

/// The job's progress, and the same in words. Its largest role decides, since a server or a
/// launcher beside it may well be idle. In a job that `lacks_ranks`, merely waking is no step.
pub fn of_job<'a>(
    inquiry: &'a Inquiry,
    lacks_ranks: bool,
    node_of: NodeOf<'a>,
) -> (Progress, String) {
    let roles = by_role(inquiry);
    let Some(ranks) = roles.first() else {
        let reason = if inquiry.ranks.iter().all(|it| it.has_ended) {
            "no rank runs"
        } else {
            "no rank could be sampled twice"
        };
        return (Progress::Unknown, reason.into());
    };
    let time = how_long(ranks);
    let motions: Vec<Motion> = ranks.iter().map(|it| it.motion(node_of)).collect();
    let count = |wanted: Motion| motions.iter().filter(|it| **it == wanted).count();
    let (still, working) = (count(Motion::Still), count(Motion::Working));
    // One rank may wake in a loop of its own while all others wait for it.
    if 2 * working > ranks.len() || (still == 0 && !lacks_ranks && !spin_around_a_sleeper(ranks)) {
        // The others moved before that, and now wait for it.
        let was_stopped_since =
            |it: &&Sampled| it.latest.main.state == 'T' && it.earlier.main.state != 'T';
        let stopped: Vec<&Watched> = ranks
            .iter()
            .filter(was_stopped_since)
            .map(|it| it.watched)
            .collect();
        if !stopped.is_empty() {
            let summary = format!("a signal stopped {} during the look", named(&stopped));
            return (Progress::Unknown, summary);
        }
        let all = text::count(ranks.len(), "rank");
        let summary = format!("moving: {} of {all} moved in {time}", ranks.len() - still);
        return (Progress::Moving, summary);
    }
    let in_bulk = ranks.iter().filter(|it| it.moves_bulk(|it| it.io_bytes));
    let (watched, bytes): (Vec<&Watched>, Vec<u64>) = in_bulk
        .map(|it| (it.watched, it.rise(|it| it.io_bytes)))
        .unzip();
    if watched.is_empty() {
        // Rank 0 often evaluates or logs alone. One that retries for ever prints too, so this is no pass.
        let prints = |it: &Sampled| {
            it.rise(|it| it.wakes) > 0 && it.rise(|it| it.written_bytes) >= LEAST_BYTES_OF_A_STEP
        };
        return if ranks
            .iter()
            .any(|it| it.watched.rank == Some(0) && prints(it))
        {
            (
                Progress::Unknown,
                format!("only rank 0 moved in {time}, as when it evaluates"),
            )
        } else {
            (
                Progress::Stalled,
                format!("stalled: nothing moved in {time}"),
            )
        };
    }
    let bytes = text::bytes(bytes.into_iter().fold(0, u64::saturating_add));
    let summary = format!(
        "moving: {} read or wrote {bytes} in {time}, as for a checkpoint",
        named(&watched)
    );
    (Progress::Moving, summary)
}

/// Ranks that poll wake all the time, and those that spin in Python do whenever another thread wants
/// the interpreter. That is no step while one of them sleeps.
fn spin_around_a_sleeper(ranks: &[Sampled]) -> bool {
    let waits: Vec<Wait> = ranks.iter().map(|it| posture::of_rank(*it)).collect();
    let is_restless = |(rank, wait): &(&Sampled, &Wait)| match wait {
        Wait::Polling => rank.each_second(|it| it.wakes) >= LEAST_POLLS_A_SECOND,
        _ => **wait == Wait::Spinning,
    };
    let spinning = ranks.iter().zip(&waits).filter(is_restless).count();
    2 * spinning > ranks.len() && waits.iter().any(|it| !it.may_be_a_collective())
}
