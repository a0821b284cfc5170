//! NCCL's environment variables.

use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use super::spelling::{may_be_meant_for_nccl, near_miss};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::workload::{
    COLLECTED_ENV, NCCL_KNOWN_VARIABLES, NCCL_PLUGIN_ABI, NCCL_PROFILE, NCCL_VERSION,
};
use crate::model::text::shell_word;
use crate::model::{Family, Key, Unit, compatibility};

pub const RULES: &[Rule] = &[
    Rule {
        id: "nccl-env-typo",
        fires: "A variable is one slip away from one that NCCL reads (two, in a long name)",
        why: "NCCL ignores a name that it does not know, so the setting has no effect.",
        blame: Blame::ODD_JOB.within(Unit::Settings),
        check: Check::Rank(typos),
    },
    Rule {
        id: "nccl-profile-mismatch",
        fires: "A setting that Google's checker enforces differs from the `nccl-env-profile*.sh` beside the plugin",
        why: "The checker in the net plugin stops the job at start-up.",
        blame: Blame::BROKEN_JOB.within(Unit::Settings),
        check: Check::Rank(profile_mismatch),
    },
];

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn typos(exam: &Exam) -> Outcome {
    exam.go_on(exam.need(COLLECTED_ENV));
    let nccl = exam.optional(NCCL_VERSION).fact.version();
    let is_in_table = nccl.is_none_or(|nccl| compatibility::knows_variables_of(&nccl));
    let variables = exam
        .keys_of(Family::Variable, may_be_meant_for_nccl)
        .into_iter();
    let faults = variables.filter_map(|(key, name)| exam.go_on(typo(exam, key, name, is_in_table)));
    Ok(faults.collect())
}

/// `is_in_table` says that our list of variables was made with this NCCL in view.
fn typo<'e>(exam: &Exam<'e>, key: &'e Key, name: &str, is_in_table: bool) -> Result<Fault, Stop> {
    let meant = near_miss(name).ok_or(Stop::DoesNotApply)?;
    let in_library = exam.glance(NCCL_KNOWN_VARIABLES);
    applies_if(!in_library.items().any(|known| known == name))?;
    let value = exam.need(key)?.text()?;
    // A slip does no harm beside the right name with the same value.
    applies_if(exam.glance(&Family::Variable.key(meant)).value() != Some(value))?;
    if !is_in_table && in_library.value().is_none() {
        return Err(Stop::NotCovered(format!(
            "{name} is close to {meant}, but this NCCL is newer than the list of its variables, and so not covered"
        )));
    }
    let message = format!("NCCL does not read {name}; did you mean {meant}?");
    let fix = format!("Rename {name} to {meant}, and restart the job.");
    let fault = Fault::new(Warning, message, fix)
        .on(key)
        .found(name)
        .expected(meant)
        .explains(&[key]);
    Ok(fault)
}

fn profile_mismatch(exam: &Exam) -> Outcome {
    applies_if(exam.optional(NCCL_PLUGIN_ABI).is_present())?;
    let profile = exam.need(NCCL_PROFILE)?;
    let settings = profile
        .text()?
        .split(' ')
        .filter_map(|setting| setting.split_once('='));
    // Until a rank runs, its command may still source the profile.
    applies_if(exam.subject.is_process() || !exam.optional(COLLECTED_ENV).fact.is_predicted())?;

    let path = profile.fact.origin();
    let mut faults = Vec::new();
    for (name, wanted) in settings.filter(|(name, _)| compatibility::is_enforced_setting(name)) {
        let key = Family::Variable.key(name);
        // An unset one may still be set by the program itself, where nobody can see it.
        let Some(found) = exam.optional(&key).fact.value() else {
            continue;
        };
        if found.eq_ignore_ascii_case(wanted) {
            continue;
        }
        let message = format!("{name} is {found}; the plugin's profile has {wanted}");
        let fix = format!(
            "Source {} in the job's command, and do not set {name} after it.",
            shell_word(path)
        );
        let verify = exam.command(&format!(
            "grep {name} /proc/PID/root{}; strings /proc/PID/environ | grep ^{name}=",
            shell_word(path)
        ));
        faults.push(
            Fault::new(Error, message, fix)
                .on(&key)
                .expected(wanted)
                .verify(verify),
        );
    }
    Ok(faults)
}
