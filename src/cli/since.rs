//! `--since`: keeps an audit supplied with its baseline from the history.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::output;
use crate::audit::Recall;
use crate::fleet;
use crate::history::{History, Recollection};
use crate::model::{Report, Snapshot, Unchecked};

/// While goldiff watches, the moment to compare with moves on, and the baseline follows this often.
const GOOD_FOR: SignedDuration = SignedDuration::from_mins(10);

pub struct Since {
    history: History,
    age: SignedDuration,
    /// Whether stderr is free, as it is not under the screen.
    may_print: bool,
    sought: HashSet<String>,
    recalled_at: Timestamp,
    gap: Option<String>,
    notes: Vec<String>,
}

impl Since {
    pub fn new(history: History, age: SignedDuration, may_print: bool) -> Self {
        Self {
            history,
            age,
            may_print,
            sought: HashSet::new(),
            recalled_at: Timestamp::UNIX_EPOCH,
            gap: None,
            notes: Vec::new(),
        }
    }

    fn recall(&mut self, snapshot: &Snapshot) -> Option<Snapshot> {
        let now = snapshot.taken_at;
        let until = now.checked_sub(self.age).unwrap_or(Timestamp::MIN);
        let Recollection {
            mut baseline,
            oldest,
            notes,
        } = self.history.recall(snapshot, until);
        self.sought = snapshot.nodes.iter().map(|it| it.name.clone()).collect();
        self.recalled_at = now;
        if self.may_print && notes != self.notes {
            for note in &notes {
                output::note(note);
            }
        }
        self.notes = notes;
        // A question about yesterday that nothing answers must not read as "nothing has changed".
        let reason = match oldest {
            Some(at) if at > until => format!(
                "this cluster's oldest stored run is {} old; ask for less",
                age_in_words(now.duration_since(at))
            ),
            _ => "no stored run that old has these nodes; `goldiff history` lists the runs".into(),
        };
        self.gap = baseline
            .is_none()
            .then(|| format!("{}: {reason}", Report::NO_EARLIER_RUN));
        fleet::regroup_pods(baseline.as_mut()?);
        baseline
    }
}

impl Recall for Since {
    fn baseline_for(&mut self, snapshot: &mut Snapshot) -> Option<Snapshot> {
        if snapshot.nodes.is_empty() {
            return None;
        }
        let has_new_nodes = snapshot
            .nodes
            .iter()
            .any(|it| !self.sought.contains(&it.name));
        let is_stale = snapshot.taken_at.duration_since(self.recalled_at) > GOOD_FOR;
        let baseline = if has_new_nodes || is_stale {
            self.recall(snapshot)
        } else {
            None
        };
        snapshot.gaps.extend(self.gap.clone());
        snapshot
            .unchecked
            .extend(self.notes.iter().map(Unchecked::in_discovery));
        baseline
    }
}

/// As `--since` takes it, rounded down, so that asking for a run's age finds that run.
pub fn age_in_words(age: SignedDuration) -> String {
    match age.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
