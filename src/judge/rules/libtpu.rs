//! JAX and `torch_xla` against the libtpu that they were built for.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::python::{JAX, JAXLIB, LIBTPU, LIBTPU_NIGHTLY, TORCH_XLA};
use crate::model::catalog::{self, env, host};
use crate::model::compatibility::{self, LibtpuPin};
use crate::model::{Key, Scope, Version};

pub const RULES: &[Rule] = &[Rule {
    id: "jax-libtpu-mismatch",
    fires: "libtpu is not the release that jax or `torch_xla` pins, or jaxlib is outside what jax accepts",
    why: "Their C interface changes from release to release, so the runtime may abort at start-up.",
    check: Check::Rank(mismatch),
}];

/// A distribution's name.
fn name(key: &Key) -> &str {
    catalog::label(Scope::Workload, key)
}

fn mismatch(exam: &Exam) -> Outcome {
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
    faults.extend(exam.go_on(libtpu_mismatch(exam, &framework_release, &pin)));
    Ok(faults.concat())
}

fn libtpu_mismatch(exam: &Exam, framework_release: &str, pin: &LibtpuPin) -> Outcome {
    let version_of = |key| exam.go_on(exam.need(key))?.fact.value();
    let installed: Vec<(&Key, &str)> = [LIBTPU, LIBTPU_NIGHTLY]
        .into_iter()
        .filter_map(|key| Some((key, version_of(key)?)))
        .collect();
    let pinned = installed.iter().find(|(key, _)| name(key) == pin.package);
    if pinned.is_some_and(|(_, version)| fits(version, pin.pin)) {
        return HEALTHY;
    }
    let (key, version) = pinned.or(installed.first()).ok_or(Stop::DoesNotApply)?;
    let LibtpuPin { package, pin, .. } = pin;
    let message = format!(
        "{} {version} with {framework_release}, which pins {package} {pin}",
        name(key)
    );
    let fix = format!("Install {package}=={pin} in the image.");
    Ok(vec![
        Fault::new(Warning, message, fix).on(key).expected(*pin),
    ])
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
    let version = Some(jaxlib.version()?);
    if pin.minimum_jaxlib <= version && version <= Version::parse(jax) {
        return HEALTHY;
    }
    let message = format!("jax {jax} does not accept jaxlib {}", jaxlib.text()?);
    let fix = format!("Install \"jax[tpu]=={jax}\", which brings its own jaxlib and libtpu.");
    Ok(vec![Fault::new(Error, message, fix).on(JAXLIB)])
}
