//! The rank that failed first, by a job's logs. A launcher's own "root cause" is only the first exit
//! that it saw on its node, so it counts for nothing here.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::from_ref;

use jiff::Timestamp;

use super::accusation::{Accusation, Trouble, numbered};
use super::log_signs::{End, Sign, Signs};
use crate::model::job_log::{JobLog, LineRole};
use crate::model::text::abridged;

const LONGEST_QUOTE: usize = 300;
const MEND_AND_RESTART: &str =
    "Mend what that line says, and restart the job from its last checkpoint.";

/// The surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Killed,
    Fatal,
    Named,
    Crashed,
    /// An exception that the program may have caught.
    Logged,
    Exited,
}

/// A possible first cause, with all that show it.
struct Candidate {
    weight: Weight,
    words: String,
    at: Option<Timestamp>,
    ranks: BTreeSet<u32>,
    /// Those of the lines that name no rank.
    nodes: BTreeSet<String>,
}

pub struct Testimony<'a> {
    signs: Signs<'a>,
    /// The ranks whose first word of trouble is that they waited for another, or lost it.
    victims: BTreeSet<u32>,
    /// Every rank of the job, as far as anything tells.
    world: BTreeSet<u32>,
    /// The ranks that the audit or a launcher has counted, and not only a line of their own.
    listed: BTreeSet<u32>,
    /// The logs with a consequence of which nothing tells the rank.
    with_unnamed_victims: BTreeSet<*const JobLog>,
    /// The ranks of each other log that ended by themselves, and are no victims.
    failed_in: BTreeMap<*const JobLog, Vec<u32>>,
}

impl<'a> Testimony<'a> {
    pub fn new(signs: Signs<'a>, known_ranks: impl Iterator<Item = u32>) -> Self {
        let mut has_failed = BTreeSet::new();
        let mut victims = BTreeSet::new();
        for sign in &signs.said {
            let Some(rank) = sign.rank else { continue };
            match sign.role {
                LineRole::Cause | LineRole::Killed => drop(has_failed.insert(rank)),
                LineRole::Exception if sign.is_fatal => drop(has_failed.insert(rank)),
                LineRole::Waited | LineRole::Lost | LineRole::NamesCoordinator
                    if !has_failed.contains(&rank) =>
                {
                    victims.insert(rank);
                }
                _ => {}
            }
        }
        let listed: BTreeSet<u32> = signs.ends.keys().copied().chain(known_ranks).collect();
        let unnamed = signs
            .said
            .iter()
            .filter(|it| it.rank.is_none() && it.role.is_consequence());
        let with_unnamed_victims: BTreeSet<_> = unnamed.map(|it| from_ref(it.log)).collect();
        let mut failed_in: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for (rank, (end, log)) in &signs.ends {
            let is_innocent = *end == End::Dismissed || victims.contains(rank);
            if !is_innocent && !with_unnamed_victims.contains(&from_ref(*log)) {
                failed_in.entry(from_ref(*log)).or_default().push(*rank);
            }
        }
        Self {
            world: signs.ranks.union(&listed).copied().collect(),
            signs,
            victims,
            listed,
            with_unnamed_victims,
            failed_in,
        }
    }

    /// Whether the rank ended only because of another.
    pub fn clears(&self, rank: u32) -> bool {
        let end = self.signs.ends.get(&rank);
        self.victims.contains(&rank) || matches!(end, Some((End::Dismissed, _)))
    }

    pub fn node_of(&self, rank: u32) -> Option<&str> {
        self.signs.nodes.get(&rank).map(String::as_str)
    }

    fn with_role(&self, role: LineRole) -> impl DoubleEndedIterator<Item = &Sign<'a>> {
        self.signs.said.iter().filter(move |it| it.role == role)
    }

    /// A rank that says why it failed, or that a launcher or its peers saw die.
    pub fn stated_cause(&self) -> Option<Accusation> {
        let mut candidates = self.candidates();
        // An order from outside explains the end better than an error that may have been caught.
        if self.with_role(LineRole::Outside).next().is_some() {
            candidates.retain(|it| it.weight < Weight::Logged);
        }
        self.first_of(&candidates)
    }

    /// The same for a job whose ranks all run, where only an error that nothing caught counts.
    pub fn fatal_cause(&self) -> Option<Accusation> {
        let is_fatal = |sign: &&Sign| {
            sign.is_fatal && matches!(sign.role, LineRole::Exception | LineRole::Cause)
        };
        let fatal = self.signs.said.iter().filter(is_fatal);
        let failed: BTreeSet<u32> = fatal.filter_map(|it| it.rank).collect();
        let mut candidates = self.candidates();
        candidates.retain(|it| it.weight == Weight::Fatal && !it.ranks.is_disjoint(&failed));
        self.first_of(&candidates)
            .filter(Accusation::blames_someone)
    }

    fn first_of(&self, candidates: &[Candidate]) -> Option<Accusation> {
        let is_shared =
            |it: &Candidate| self.world.len() > 1 && 2 * it.ranks.len() > self.world.len();
        let has_one_clock = candidates.iter().all(|it| it.at.is_some());
        // Of equals, the first in its log stays first.
        let first = candidates.iter().min_by_key(|it| {
            let is_weak = it.weight > Weight::Named;
            let is_placed = !it.ranks.is_empty();
            let at = it.at.filter(|_| has_one_clock);
            (
                is_weak,
                is_shared(it),
                it.weight,
                !is_placed,
                at,
                it.ranks.len(),
            )
        })?;
        let words = abridged(&first.words, LONGEST_QUOTE);
        let ranks: Vec<u32> = first.ranks.iter().copied().collect();
        let named = ranks.iter().filter_map(|rank| self.node_of(*rank));
        let nodes: BTreeSet<&str> = named
            .chain(first.nodes.iter().map(String::as_str))
            .collect();
        let all_nodes: BTreeSet<&String> = self.signs.nodes.values().collect();
        if is_shared(first)
            || (ranks.is_empty() && nodes.len() > 1 && 2 * nodes.len() > all_nodes.len())
        {
            let message = format!("most ranks failed alike, so no one rank is to blame: {words}");
            let fix = "Look at the program, or at a service that all ranks use.";
            return Some(Accusation::new(Trouble::DiedFirst, message, fix));
        }
        let who = if ranks.is_empty() {
            "a rank".into()
        } else {
            numbered(&ranks)
        };
        let fix = match first.weight {
            Weight::Killed => {
                "Look for who killed it: the kernel, for lack of memory, or the scheduler. Then restart the job."
            }
            Weight::Named | Weight::Exited => {
                "Read the end of that rank's own log, and its node's kernel log. Then restart the job."
            }
            _ => MEND_AND_RESTART,
        };
        let message = format!("{who} failed first: {words}");
        Some(Accusation::new(Trouble::DiedFirst, message, fix).against_numbers(&ranks, nodes))
    }

    fn candidates(&self) -> Vec<Candidate> {
        let mut found: Vec<Candidate> = Vec::new();
        let mut places: BTreeMap<(Weight, String), usize> = BTreeMap::new();
        let mut add = |weight, words: &str, at, ranks: &[u32], node: Option<&String>| {
            let kind = without_numbers(words);
            let place = *places.entry((weight, kind)).or_insert(found.len());
            if place == found.len() {
                found.push(Candidate {
                    weight,
                    words: words.into(),
                    at,
                    ranks: BTreeSet::new(),
                    nodes: BTreeSet::new(),
                });
            }
            let candidate = &mut found[place];
            candidate.at = candidate.at.min(at);
            candidate.ranks.extend(ranks);
            candidate
                .nodes
                .extend(node.filter(|_| ranks.is_empty()).cloned());
        };
        let is_victim = |sign: &Sign| sign.rank.is_some_and(|it| self.victims.contains(&it));
        let mut seen = BTreeSet::new();
        for sign in &self.signs.said {
            // Every rank of a large job may print one line, with nothing to tell them apart.
            if sign.rank.is_none()
                && !seen.insert((
                    from_ref(sign.log),
                    sign.is_fatal,
                    without_numbers(&sign.text),
                ))
            {
                continue;
            }
            let own = Vec::from_iter(sign.rank);
            let node = sign.node.as_ref();
            match sign.role {
                LineRole::NamesTasks => {
                    add(
                        Weight::Named,
                        "JAX says that its heartbeats stopped",
                        sign.at,
                        &own,
                        None,
                    );
                }
                LineRole::NamesCoordinator => {
                    add(
                        Weight::Named,
                        "the others lost JAX's coordinator, which runs in it",
                        sign.at,
                        &[0],
                        None,
                    );
                }
                _ if is_victim(sign) => {}
                LineRole::Killed => add(Weight::Killed, &sign.text, sign.at, &own, node),
                LineRole::Exception if !sign.is_fatal => {}
                LineRole::Cause | LineRole::Exception => {
                    add(
                        Weight::Fatal,
                        &sign.text,
                        sign.at,
                        self.ranks_of(sign),
                        node,
                    );
                }
                _ => {}
            }
        }
        // Only a log's last exception can have ended it.
        let mut logs = BTreeSet::new();
        let has_timeouts = self.with_role(LineRole::Waited).next().is_some();
        for sign in self.with_role(LineRole::Exception).rev() {
            if !sign.is_fatal && !is_victim(sign) && logs.insert(from_ref(sign.log)) {
                let ranks = self.ranks_of(sign);
                // Where ranks timed out and none is tied to it, the program has caught it.
                if !ranks.is_empty() || !has_timeouts {
                    add(
                        Weight::Logged,
                        &sign.text,
                        sign.at,
                        ranks,
                        sign.node.as_ref(),
                    );
                }
            }
        }
        for (rank, (end, log)) in &self.signs.ends {
            let (weight, words) = match end {
                _ if self.victims.contains(rank) => continue,
                End::Killed(words) => (Weight::Killed, words),
                End::Crashed(words) => (Weight::Crashed, words),
                End::Exited(words) if !self.with_unnamed_victims.contains(&from_ref(*log)) => {
                    (Weight::Exited, words)
                }
                _ => continue,
            };
            add(weight, words, None, &[*rank], None);
        }
        found
    }

    /// A line that names no rank is taken to be of those in its log that failed without a word.
    fn ranks_of<'s>(&'s self, sign: &'s Sign) -> &'s [u32] {
        match self.failed_in.get(&from_ref(sign.log)) {
            Some(failed) if sign.rank.is_none() => failed,
            _ => sign.rank.as_slice(),
        }
    }

    /// A rank that logs a timeout was waiting, so the one that logs none is the one that it waited for.
    pub fn silent_rank(&self, has_every_log: bool) -> Option<Accusation> {
        let waited = self.with_role(LineRole::Waited).next();
        // Ranks lose each other when the whole job is ended.
        if waited.is_none() && self.with_role(LineRole::Outside).next().is_some() {
            return None;
        }
        let complaint = waited.or_else(|| self.with_role(LineRole::Lost).next())?;
        let quote = abridged(&complaint.text, LONGEST_QUOTE);
        // A tail may have lost the line of a rank, and then a gap in the numbers shows it.
        let last = self.world.last().copied().unwrap_or(0).min(1 << 20);
        let silent: Vec<u32> = (0..=last).filter(|it| !self.victims.contains(it)).collect();
        // Without a count of the ranks, more may be silent above the highest that speaks.
        let stands_alone = |rank: &u32| self.listed.contains(rank) || self.victims.len() > 1;
        // A rank that its launcher had to end was alive, and so not the one that the others lost.
        let fits = |rank: &u32| waited.is_some() || !self.clears(*rank);
        let is_sure = has_every_log
            && self.with_role(LineRole::Mismatch).next().is_none()
            && !self.victims.is_empty()
            && matches!(&silent[..], [only] if stands_alone(only) && fits(only));
        if is_sure {
            let verb = if waited.is_some() {
                "timed out waiting for"
            } else {
                "lost"
            };
            let message = format!(
                "{} failed first: {} {verb} it, and it alone logged nothing like this: {quote}",
                numbered(&silent),
                numbered(&self.victims.iter().copied().collect::<Vec<_>>())
            );
            let fix = "Look at what that rank did last. If it happens again, run `goldiff why JOB --stacks` before the timeout.";
            let accusation = Accusation::new(Trouble::DiedFirst, message, fix);
            return Some(accusation.against_numbers(&silent, self.node_of(silent[0])));
        }
        let suspects = if self.victims.is_empty() || silent.is_empty() {
            "the logs do not say which".into()
        } else {
            format!("{} logged nothing like this", numbered(&silent))
        };
        let message = format!("ranks waited for another or lost it, and {suspects}: {quote}");
        let fix = "Gather the Flight Recorder's dumps for `goldiff why --dumps`, or next time ask before the timeout.";
        Some(Accusation::new(Trouble::DiedFirst, message, fix))
    }

    /// Collectives that did not fit each other. The rank that notices is as likely to be the innocent one.
    pub fn mismatch(&self) -> Option<Accusation> {
        let sign = self.with_role(LineRole::Mismatch).next()?;
        let message = format!(
            "the ranks entered different collectives, and the one that says so need not be the odd one: {}",
            abridged(&sign.text, LONGEST_QUOTE)
        );
        let fix = "Run it with TORCH_DISTRIBUTED_DEBUG=DETAIL, which names each rank's collective.";
        Some(Accusation::new(Trouble::DiedFirst, message, fix))
    }

    pub fn ended_from_outside(&self) -> Option<Accusation> {
        let sign = self.with_role(LineRole::Outside).next()?;
        let message = format!(
            "no rank failed first; the job was ended from outside: {}",
            sign.text
        );
        // Slurm's line names the node that wrote it, which is seldom the one that failed.
        let fix = if sign.text.contains("NODE FAILURE") {
            "Find the node that failed, with sinfo -R or in slurmctld's log. Resume from the last checkpoint without it."
        } else {
            "Resume it from its last checkpoint, with more time if it ran out of that."
        };
        Some(Accusation::new(Trouble::DiedFirst, message, fix))
    }

    /// Megascale names workers in its own way, so its verdict is quoted and blames no rank.
    pub fn megascale_s_verdict(&self) -> Option<Accusation> {
        let lines: Vec<&Sign> = self.with_role(LineRole::Verdict).collect();
        let last = lines.iter().rposition(|it| it.text.contains("Megascale"))?;
        let words = lines[last..].iter().take(3).map(|it| {
            let start = it.text.find("Megascale").or(it.text.find("Potential"));
            abridged(&it.text[start.unwrap_or(0)..], LONGEST_QUOTE)
        });
        let fix = "Follow Megascale's verdict: move the job off a faulty worker, or mend its program or its input.";
        Some(Accusation::new(
            Trouble::JobStalled,
            words.collect::<Vec<_>>().join(" "),
            fix,
        ))
    }
}

/// The lines of one cause differ in sizes, addresses and ranks.
fn without_numbers(line: &str) -> String {
    line.replace(|c: char| c.is_ascii_digit(), "")
}
