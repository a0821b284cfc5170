//! NCCL's environment variables.

use super::{Check, Exam, Fault, Rule};
use crate::model::Severity::{Error, Warning};
use crate::model::compatibility;
use crate::model::text::shell_word;

/// Closed plugins read more names than are published, so a name of theirs must be nearer to count as a slip.
const PLUGIN_PREFIXES: &[&str] = &[
    "NCCL_FASTRAK_",
    "NCCL_GPUDIRECTTCPX_",
    "NCCL_SHIMNET_",
    "NCCL_GPUVIZ",
    "NCCL_PROFILER_",
    "NCCL_INSPECTOR_",
];

pub const RULES: &[Rule] = &[
    Rule {
        id: "nccl-env-typo",
        fires: "A variable is one slip away from one that NCCL reads (two, in a long name)",
        why: "NCCL ignores a name that it does not know, so the setting has no effect.",
        check: Check::Workload(typo),
    },
    Rule {
        id: "nccl-profile-mismatch",
        fires: "A setting that Google's checker enforces differs from the `nccl-env-profile*.sh` beside the plugin",
        why: "The checker in the net plugin stops the job at start-up.",
        check: Check::Workload(profile_mismatch),
    },
];

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn typo(exam: &mut Exam) -> Option<()> {
    exam.need("collected.env");
    let is_covered = exam
        .peek("nccl.version")
        .version()
        .is_none_or(|nccl| compatibility::knows_variables_of(&nccl));
    let facts = exam.ledger.facts(exam.subject());
    for (name, fact) in facts
        .family(crate::model::Family::Variable)
        .filter(|(_, fact)| !fact.is_absent())
    {
        let Some(meant) = near_miss(name) else {
            continue;
        };
        let key = format!("env.{name}");
        if exam.need(&key).is_none() || facts.value(&format!("env.{meant}")) == fact.value() {
            continue;
        }
        if is_covered {
            let fault = Fault::new(
                Warning,
                format!("NCCL does not read {name}; did you mean {meant}?"),
                format!("Rename {name} to {meant}, and restart the job."),
            );
            exam.report(fault.on(&key).found(name).expected(meant).explains(&[&key]));
        } else {
            exam.not_checked(format!(
                "{name} is close to {meant}, but this NCCL is newer than the list of its variables, and so not covered"
            ));
        }
    }
    Some(())
}

pub fn near_miss(name: &str) -> Option<&'static str> {
    let known = compatibility::nccl_variables();
    let upper = name.to_ascii_uppercase();
    if !upper.starts_with("NC") || known.contains(name) {
        return None;
    }
    let is_long = name.len() >= 16
        && !PLUGIN_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix));
    let allowed = if is_long { 2 } else { 1 };
    let close = known
        .iter()
        .filter(|real| real.len().abs_diff(upper.len()) <= allowed);
    let (distance, real) = close
        .map(|real| (strsim::osa_distance(&upper, real), *real))
        .min()?;
    // Two edits that replace a whole short word, as IB by RO, make another name rather than a slip.
    let replaces_a_word = upper
        .split('_')
        .zip(real.split('_'))
        .any(|(typed, word)| word.len() <= 3 && strsim::osa_distance(typed, word) > 1)
        && upper.split('_').count() == real.split('_').count();
    (distance <= allowed && !replaces_a_word).then_some(real)
}

fn profile_mismatch(exam: &mut Exam) -> Option<()> {
    exam.peek("nccl.plugin_abi").value()?;
    let profile = exam.need("nccl.profile")?;
    let settings = profile
        .value()?
        .split(' ')
        .filter_map(|setting| setting.split_once('='));
    for (name, wanted) in settings.filter(|(name, _)| compatibility::is_enforced_setting(name)) {
        let key = format!("env.{name}");
        // An unset one may still be set by the program itself, where nobody can see it.
        let is_listed = exam.ledger.facts(exam.subject()).lists(&key)
            && !exam.peek("collected.env").is_predicted();
        let Some(found) = is_listed
            .then(|| exam.need(&key)?.value())
            .flatten()
            .filter(|found| !found.eq_ignore_ascii_case(wanted))
        else {
            continue;
        };
        let fix = format!(
            "Source {} in the job's command, and do not set {name} after it.",
            profile.origin()
        );
        let fault = Fault::new(
            Error,
            format!("{name} is {found}; the plugin's profile has {wanted}"),
            fix,
        );
        let verify = exam.command(&format!(
            "grep {name} /proc/PID/root{}; strings /proc/PID/environ | grep ^{name}=",
            shell_word(profile.origin())
        ));
        exam.report(fault.on(key).expected(wanted).verify(verify));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::near_miss;

    #[test]
    fn slips_are_named_and_other_unknown_names_are_left_alone() {
        for (typed, meant) in [
            ("NCCL_SOCKET_IFNAMES", "NCCL_SOCKET_IFNAME"),
            ("NCCL_IB_DISABEL", "NCCL_IB_DISABLE"),
            ("NCCL_BUFSIZE", "NCCL_BUFFSIZE"),
            ("NCLL_DEBUG", "NCCL_DEBUG"),
            ("nccl_debug", "NCCL_DEBUG"),
            ("NCCL_FASTRAK_IFNAMES", "NCCL_FASTRAK_IFNAME"),
        ] {
            assert_eq!(near_miss(typed), Some(meant));
        }
        for name in [
            "NCCL_IB_TC",
            "NCCL_VERSION",
            "NCCL_MY_TEAM_FLAG",
            "NCCL_FASTRAK_DATA_TRANSFER_TIMEOUT_MS",
            "NCCL_RO_DISABLE_X",
        ] {
            assert_eq!(near_miss(name), None, "{name}");
        }
    }
}
