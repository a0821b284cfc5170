//! A cause's summary, which tells the chain from its root to its effect, and its one next step.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::clue::{Clue, Witness};
use super::links::Bundle;
use crate::judge::sentences::{self, OR_RECORD_IT, quoted};
use crate::model::check::GOLDEN;
use crate::model::text::count;
use crate::model::{CauseKind, Scope, Unit, Version, catalog, nodeset};

/// A summary names this many of its roots, and counts the rest.
const NAMED: usize = 3;

pub struct Story<'c, 'a> {
    /// The findings that it is told by, the most telling first. There is at least one.
    pub voices: Vec<&'c Clue<'a>>,
    pub summary: String,
    pub action: String,
}

pub fn of<'c, 'a>(bundle: &Bundle<'c, 'a>) -> Story<'c, 'a> {
    let voices = voices(bundle);
    let lead = voices[0];
    if lead.kind == CauseKind::Shared {
        return Story {
            summary: what_all_share(bundle),
            action: "Apply the golden's values everywhere. If yours are meant, write a golden that says so, or a waiver.".into(),
            voices,
        };
    }
    let effect = most_telling_effect(bundle, &voices);
    let summary = match (&voices[..], effect) {
        (_, Some((effect, source))) => chain(source, effect),
        ([only], None) => lacking_library(only).unwrap_or_else(|| only.finding.message.clone()),
        ([_, _, _, _, ..], None) if lead.unit() == Some(Unit::Settings) && lead.blame.is_none() => {
            format!(
                "it departs from {} in {}",
                model(lead).0,
                some_settings(&voices)
            )
        }
        (_, None) => side_by_side(&voices),
    };
    let summary = match stuck_job(bundle) {
        Some(stuck) if lead.kind == CauseKind::Sick => {
            format!("{summary}; so {}", stuck.finding.message)
        }
        _ => summary,
    };
    let reaches_a_job = effect.is_some() && lead.unit() == Some(Unit::HostNccl);
    let action = match lead.unit() {
        Some(unit) if voices.len() > 1 || reaches_a_job => for_the_whole(unit, &voices),
        _ => lead.finding.fix.clone(),
    };
    let is_more_than_a_difference = bundle.members().any(|it| it.kind <= CauseKind::Broken);
    let action = match action.strip_suffix(OR_RECORD_IT) {
        Some(step) if is_more_than_a_difference => format!("{step}."),
        _ => action,
    };
    Story {
        voices,
        summary,
        action,
    }
}

/// The most telling finding on the progress of a job that this cause holds up.
fn stuck_job<'c, 'a>(bundle: &Bundle<'c, 'a>) -> Option<&'c Clue<'a>> {
    let is_stuck = |clue: &Clue| clue.unit() == Some(Unit::Progress);
    let mut effects = bundle.effects.iter();
    let (effect, _) = effects.find(|(effect, source)| is_stuck(effect) && !is_stuck(source))?;
    Some(effect)
}

/// The roots, or in their place the findings that say it better.
fn voices<'c, 'a>(bundle: &Bundle<'c, 'a>) -> Vec<&'c Clue<'a>> {
    let says_it_better = |root: &'c Clue<'a>| {
        let mut effects = bundle.effects.iter().map(|(effect, _)| *effect);
        let better = if root.witness == Witness::Tie {
            effects.find(|it| it.witness != Witness::Tie && it.nodes.len() < root.nodes.len())
        } else if root.unit() == Some(Unit::Progress) {
            None
        } else {
            effects
                .find(|it| it.blame.is_some() && it.key == root.key && it.subjects == root.subjects)
        };
        better.unwrap_or(root)
    };
    let mut voices: Vec<&Clue> = bundle.roots.iter().copied().map(says_it_better).collect();
    // What only the golden asks of an odd rank may follow from the very setting that makes it odd.
    if voices.iter().any(|it| it.witness < Witness::Golden) {
        voices.retain(|it| it.witness < Witness::Golden);
    }
    voices.sort_by_key(|it| (it.kind, it.position(), it.index));
    voices.dedup_by_key(|it| it.index);
    voices
}

/// A library that a rank has loaded, or else a rule's fault, with the voice that it goes back to.
fn most_telling_effect<'c, 'a>(
    bundle: &Bundle<'c, 'a>,
    voices: &[&'c Clue<'a>],
) -> Option<(&'c Clue<'a>, &'c Clue<'a>)> {
    let is_voice = |clue: &Clue| voices.iter().any(|it| it.index == clue.index);
    let told = bundle.effects.iter().copied().filter(|(effect, source)| {
        let has_words =
            effect.blame.is_some() || (library(effect).is_some() && effect.values().is_some());
        has_words && is_voice(source) && !is_voice(effect) && source.blame.is_none()
    });
    told.min_by_key(|(effect, _)| (effect.blame.is_some(), effect.index))
}

fn library(clue: &Clue) -> Option<&'static str> {
    clue.row()?.library
}

/// `no plugin is loaded; the other ranks have net plugin ABI 8`
fn lacking_library(clue: &Clue) -> Option<String> {
    let (None, expected) = clue.values().filter(|_| clue.witness == Witness::Peers)? else {
        return None;
    };
    let (name, model) = (library(clue)?, model_has(clue));
    Some(format!(
        "no {name} is loaded; {model} {} {}",
        label(clue),
        quoted(expected)
    ))
}

fn label<'a>(clue: &Clue<'a>) -> Cow<'a, str> {
    let label = clue.key.map(|key| catalog::label(clue.scope(), key));
    quoted(label.unwrap_or_default())
}

fn or_none(value: Option<&str>) -> Cow<'_, str> {
    sentences::or_none(value.unwrap_or("none"))
}

/// `driver is 550.90.07`
fn finding_alone(clue: &Clue) -> Option<String> {
    let (found, _) = clue.values().filter(|_| clue.blame.is_none())?;
    Some(format!(
        "{} is {}",
        label(clue),
        quoted(found.unwrap_or("absent"))
    ))
}

/// Whose value a finding expects, with the verb for that. A golden's comes first.
fn model(clue: &Clue) -> (&'static str, &'static str) {
    match (clue.witness, clue.scope()) {
        _ if clue.finding.checks.contains(&GOLDEN) => ("the golden", "wants"),
        (Witness::Baseline, _) => ("the baseline", "had"),
        (_, Scope::Host) => ("its peers", "have"),
        _ => ("the other ranks", "have"),
    }
}

fn model_has(clue: &Clue) -> String {
    let (model, verb) = model(clue);
    format!("{model} {verb}")
}

fn chain(source: &Clue, effect: &Clue) -> String {
    let Some(cause) = finding_alone(source) else {
        return format!("{}; so {}", source.finding.message, effect.finding.message);
    };
    let Some((found, expected)) = effect.values().filter(|_| effect.blame.is_none()) else {
        return format!("{cause}, so {}", effect.finding.message);
    };
    let ranks = match &effect.finding.ranks[..] {
        [] => "the job".into(),
        [only] => format!("rank {only}"),
        several => format!("ranks {}", nodeset::ranges(several)),
    };
    let name = label(effect);
    let on_host = source.values().filter(|_| source.scope() == Scope::Host);
    let told = match (on_host.map(|(on_host, _)| on_host), found.map(quoted)) {
        (Some(None), Some(found)) => {
            format!("the host has no {name}, so {ranks} loaded the image's {found}")
        }
        (Some(None), None) => format!("the host has no {name}, so {ranks} loaded none"),
        (Some(Some(_)), Some(found)) => format!("{cause}, so {ranks} loaded {found}"),
        (_, Some(found)) => format!("{cause}, so {ranks} loaded {name} {found}"),
        (_, None) => format!("{cause}, so {ranks} loaded no {name}"),
    };
    format!("{told}; {} {}", model_has(effect), or_none(Some(expected)))
}

/// Several findings about one unit.
fn side_by_side(voices: &[&Clue]) -> String {
    let (named, more) = voices.split_at(voices.len().min(NAMED));
    let lead = named[0];
    let more = match more.len() {
        0 => String::new(),
        number => format!(", and {number} more"),
    };
    let found: Option<Vec<String>> = named.iter().map(|it| finding_alone(it)).collect();
    let Some(found) = found else {
        let messages: Vec<&str> = named.iter().map(|it| it.finding.message.as_str()).collect();
        return messages.join("; ") + &more;
    };
    let wanted = named.chunk_by(|a, b| model(a) == model(b)).map(|alike| {
        let expected = alike.iter().filter_map(|it| it.values());
        let expected: Vec<Cow<str>> = expected.map(|(_, it)| or_none(Some(it))).collect();
        format!("{} {}", model_has(alike[0]), expected.join(", "))
    });
    let heading = match lead.unit() {
        Some(Unit::NodeImage) if named.iter().all(|it| is_older(it)) => "an older image: ",
        Some(Unit::NodeImage) => "another image: ",
        _ => "",
    };
    format!(
        "{heading}{}{more}; {}",
        found.join(", "),
        wanted.collect::<Vec<_>>().join(", and ")
    )
}

fn is_older(clue: &Clue) -> bool {
    let versions = || {
        let (found, expected) = clue.values()?;
        Version::parse(found?).zip(Version::parse(expected.trim_start_matches(">=")))
    };
    versions().is_some_and(|(found, expected)| found < expected)
}

fn what_all_share(bundle: &Bundle) -> String {
    let members: Vec<&Clue> = bundle.members().collect();
    if let [only] = members[..] {
        return only.finding.message.clone();
    }
    let who = if members[0].nodes.len() == 1 {
        "it departs from the golden"
    } else {
        "all depart from the golden alike"
    };
    format!("{who} in {}", some_settings(&members))
}

/// `17 settings, such as NCCL_PROTO and NCCL_ALGO`
fn some_settings(clues: &[&Clue]) -> String {
    let mut names: Vec<Cow<str>> = clues.iter().map(|it| label(it)).collect();
    names.sort();
    names.dedup();
    let all = count(names.len(), "setting");
    names.truncate(2);
    format!("{all}, such as {}", names.join(" and "))
}

/// One step for all of a unit's findings, whose own fixes may fight.
fn for_the_whole(unit: Unit, voices: &[&Clue]) -> String {
    let lead = voices[0];
    let (model, _) = model(lead);
    match unit {
        Unit::Startup => "Mend each of these, as its finding says, and create the job anew.".into(),
        _ if lead.blame.is_some() => {
            let furthest = voices.iter().min_by_key(|it| Reverse(it.remedy));
            furthest.unwrap_or(&lead).finding.fix.clone()
        }
        _ if lead.witness == Witness::Tie => lead.finding.fix.clone(),
        Unit::Progress => lead.finding.fix.clone(),
        Unit::NodeImage | Unit::Accelerators => {
            format!("Drain the node and reimage it to match {model}{OR_RECORD_IT}")
        }
        Unit::HostNccl => format!(
            "Install NCCL and its plugin on the node again, to match {model}. Then restart the job, whose image needs no change."
        ),
        Unit::Software if lead.row().is_some_and(|row| row.from_host.is_some()) => format!(
            "Make its image match {model}, and restart the job. If the image is the same, the library comes from the node: ask its owner."
        ),
        Unit::Software => {
            format!("Make its image and its Python environment match {model}, and restart the job.")
        }
        Unit::Settings => {
            format!("Make these variables match {model} where they are set, and restart the job.")
        }
    }
}
