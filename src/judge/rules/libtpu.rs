//! JAX and `torch_xla` against the libtpu that they were built for.

use std::collections::BTreeMap;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if, is_at_least};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::python::{JAX, JAXLIB, LIBTPU, LIBTPU_NIGHTLY, TORCH_XLA};
use crate::model::catalog::{self, env, host};
use crate::model::compatibility::{self, LibtpuPin};
use crate::model::{Key, Scope, Version, roll_up};

pub const RULES: &[Rule] = &[Rule {
    id: "jax-libtpu-mismatch",
    fires: "libtpu is not the release that jax or `torch_xla` pins, or jaxlib is outside what jax accepts. A libtpu newer than jax's pin is info, unless other ranks have the pinned one",
    why: "Their C interface changes from release to release, so the runtime may abort at start-up.",
    blame: Blame::BROKEN_JOB.after_rank(&[JAX, TORCH_XLA]),
    check: Check::Group {
        scope: Scope::Workload,
        groups: jobs,
        check: mismatches,
    },
}];

/// A distribution's name.
fn name(key: &Key) -> &str {
    catalog::label(Scope::Workload, key)
}

/// The ranks of each job. A workload of no known job is alone.
fn jobs(case: &Case) -> Vec<Vec<Subject>> {
    let mut jobs: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    for set in case.rank_sets() {
        let job = &set.workload.job;
        let alone = job.is_none().then(|| set.first());
        jobs.entry((job, alone)).or_default().extend(&set.ranks);
    }
    jobs.into_values().collect()
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn mismatches(ranks: &[Exam]) -> Outcome {
    let some_have_the_pin = ranks.iter().any(has_jax_s_pin);
    let mut faults = Vec::new();
    for rank in ranks {
        let own = rank.go_on(mismatch(rank, some_have_the_pin));
        faults.extend(own.into_iter().flatten().map(|it| it.at(rank.subject)));
    }
    Ok(faults)
}

fn has_jax_s_pin(rank: &Exam) -> bool {
    let jax = rank.glance(JAX).value();
    let Some(pin) = jax.and_then(|release| compatibility::libtpu_pin(name(JAX), release)) else {
        return false;
    };
    let installed = [LIBTPU, LIBTPU_NIGHTLY].map(|key| rank.glance(key).value());
    let mut versions = installed.into_iter().flatten();
    versions.any(|version| fits(version, pin.pin))
}

fn mismatch(exam: &Exam, some_have_the_pin: bool) -> Outcome {
    let has_tpu = exam.host().optional(host::TPU_CHIPS).is_present();
    applies_if(has_tpu || exam.optional(LIBTPU).is_present())?;
    // Such a path loads another libtpu, whose version nothing states.
    if let Some(path) = exam.optional(env::TPU_LIBRARY_PATH).fact.value()
        && !path.contains("-packages/")
    {
        let reason = format!("TPU_LIBRARY_PATH={path} replaces the libtpu of the wheel");
        return Err(Stop::NotCovered(reason));
    }
    // torch_xla brings jax along, but it is the one that drives the TPU.
    let framework = if exam.need(TORCH_XLA)?.is_present() {
        TORCH_XLA
    } else {
        JAX
    };
    let release = exam.need(framework)?.text()?;
    let framework_release = format!("{} {release}", name(framework));
    let Some(pin) = compatibility::libtpu_pin(name(framework), release) else {
        let reason = format!("{framework_release} is not covered by the table of libtpu pins");
        return Err(Stop::NotCovered(reason));
    };
    let mut faults = Vec::new();
    if framework == JAX {
        faults.extend(exam.go_on(jaxlib_mismatch(exam, release, &pin)));
    }
    // Google's own recipes run jax on a later libtpu, while torch_xla is known to abort on one.
    let may_be_newer = framework == JAX && !some_have_the_pin;
    let of_libtpu = libtpu_mismatch(exam, &framework_release, &pin, may_be_newer);
    faults.extend(exam.go_on(of_libtpu));
    Ok(faults.concat())
}

fn libtpu_mismatch(
    exam: &Exam,
    framework_release: &str,
    pin: &LibtpuPin,
    may_be_newer: bool,
) -> Outcome {
    let version_of = |key| exam.go_on(exam.need(key))?.fact.value();
    let installed: Vec<(&Key, &str)> = [LIBTPU, LIBTPU_NIGHTLY]
        .into_iter()
        .filter_map(|key| Some((key, version_of(key)?)))
        .collect();
    let pinned = installed.iter().find(|(key, _)| name(key) == pin.package);
    if pinned.is_some_and(|(_, version)| in_each_rank(version, |own| fits(own, pin.pin))) {
        return HEALTHY;
    }
    let is_allowed = |own: &str| fits(own, pin.pin) || is_newer(own, pin.pin);
    let is_only_newer = pinned.is_some_and(|(_, version)| in_each_rank(version, is_allowed));
    let (key, version) = pinned.or(installed.first()).ok_or(Stop::DoesNotApply)?;
    let LibtpuPin { package, pin, .. } = pin;
    let message = format!(
        "{} {version} with {framework_release}, which pins {package} {pin}",
        name(key)
    );
    let fix = format!("Install {package}=={pin} in the image.");
    let fault = if may_be_newer && is_only_newer {
        let fix = format!("Nothing, if you chose this release. If not: {fix}");
        Fault::new(Info, message, fix)
    } else {
        Fault::new(Warning, message, fix)
    };
    Ok(vec![fault.on(key).expected(*pin)])
}

/// A report of the first release joins the values of a workload's ranks.
fn in_each_rank(joined: &str, holds: impl Fn(&str) -> bool) -> bool {
    roll_up::values_of_ranks(joined).flatten().all(holds)
}

/// Nightlies of one version, such as `0.1.dev20240916`, are in the order of their dates.
fn is_newer(version: &str, pin: &str) -> bool {
    let date = |text: &str| Version::parse(text.split_once(".dev")?.1);
    let is_later_nightly = date(pin).is_some() && date(version) > date(pin);
    let own = Version::parse(version);
    let pinned = Version::parse(pin);
    own > pinned || (own == pinned && is_later_nightly)
}

fn fits(version: &str, pin: &str) -> bool {
    match pin.strip_suffix(".*") {
        Some(series) => Version::parse(version)
            .zip(Version::parse(series))
            .is_some_and(|(version, series)| version.starts_with(&series)),
        None => version.split('+').next() == Some(pin),
    }
}

fn jaxlib_mismatch(exam: &Exam, jax: &str, pin: &LibtpuPin) -> Outcome {
    let jaxlib = exam.need(JAXLIB)?;
    let version = jaxlib.version()?;
    let is_new_enough = match &pin.minimum_jaxlib {
        Some(minimum) => is_at_least(&version, minimum, "jaxlib")?,
        None => true,
    };
    if is_new_enough && Some(version) <= Version::parse(jax) {
        return HEALTHY;
    }
    let message = format!("jax {jax} does not accept jaxlib {}", jaxlib.text()?);
    let fix = format!("Install \"jax[tpu]=={jax}\", which brings its own jaxlib and libtpu.");
    Ok(vec![Fault::new(Error, message, fix).on(JAXLIB)])
}
