//! JAX and `torch_xla` against the libtpu that they were built for.

use super::{Check, Exam, Fault, Rule, only_if};
use crate::model::Severity::{Error, Warning};
use crate::model::Version;
use crate::model::compatibility::{self, LibtpuPin};

pub const RULES: &[Rule] = &[Rule {
    id: "jax-libtpu-mismatch",
    fires: "libtpu is not the release that jax or `torch_xla` pins, or jaxlib is outside what jax accepts",
    why: "Their C interface changes from release to release, so the runtime may abort at start-up.",
    check: Check::Workload(mismatch),
}];

fn mismatch(exam: &mut Exam) -> Option<()> {
    only_if(
        exam.peek_host("tpu.chips").value().is_some()
            || exam.peek("python.libtpu").value().is_some(),
    )?;
    // Another libtpu is loaded then, whose version nothing states.
    if let Some(path) = exam
        .peek("env.TPU_LIBRARY_PATH")
        .value()
        .filter(|path| !path.contains("-packages/"))
    {
        return exam.not_checked(format!(
            "TPU_LIBRARY_PATH={path} replaces the libtpu of the wheel"
        ));
    }
    // torch_xla brings jax along, but it is the one that drives the TPU.
    let framework = if exam.need("python.torch-xla")?.value().is_some() {
        "torch-xla"
    } else {
        "jax"
    };
    let release = exam.need(&format!("python.{framework}"))?.value()?;
    let Some(pin) = compatibility::libtpu_pin(framework, release) else {
        return exam.not_checked(format!(
            "{framework} {release} is not covered by the table of libtpu pins"
        ));
    };
    if framework == "jax" {
        jaxlib_mismatch(exam, release, &pin);
    }
    let installed = ["libtpu", "libtpu-nightly"]
        .map(|package| Some((package, exam.need(&format!("python.{package}"))?.value()?)));
    let (package, version) = installed
        .iter()
        .flatten()
        .find(|(package, _)| *package == pin.package)
        .or(installed.iter().flatten().next())?;
    only_if(*package != pin.package || !fits(version, pin.pin))?;
    let message = format!(
        "{package} {version} with {framework} {release}, which pins {} {}",
        pin.package, pin.pin
    );
    let fault = Fault::new(
        Warning,
        message,
        format!("Install {}=={} in the image.", pin.package, pin.pin),
    );
    exam.report(fault.on(format!("python.{package}")).expected(pin.pin))
}

fn fits(version: &str, pin: &str) -> bool {
    match pin.strip_suffix(".*") {
        Some(series) => Version::parse(version)
            .zip(Version::parse(series))
            .is_some_and(|(version, series)| version.starts_with(&series)),
        None => version.split('+').next() == Some(pin),
    }
}

fn jaxlib_mismatch(exam: &mut Exam, jax: &str, pin: &LibtpuPin) -> Option<()> {
    let jaxlib = exam.need("python.jaxlib")?;
    only_if(
        Some(jaxlib.version()?) < pin.minimum_jaxlib || jaxlib.version() > Version::parse(jax),
    )?;
    let fault = Fault::new(
        Error,
        format!("jax {jax} does not accept jaxlib {}", jaxlib.value()?),
        format!("Install \"jax[tpu]=={jax}\", which brings its own jaxlib and libtpu."),
    );
    exam.report(fault.on("python.jaxlib"))
}
