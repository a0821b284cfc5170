//! CUDA against the driver, and libraries that changed under a process.

use super::{Check, Exam, Fault, Rule, only_if};
use crate::model::Severity::{Error, Warning};
use crate::model::{Version, compatibility};

pub const RULES: &[Rule] = &[
    Rule {
        id: "cuda-too-new",
        fires: "The CUDA runtime, or the CUDA that NCCL was built with, is a major release that the driver cannot run, and no newer `libcuda` is loaded",
        why: "CUDA fails to start: the driver version is insufficient for the runtime.",
        check: Check::Workload(too_new),
    },
    Rule {
        id: "cuda-compat-stale",
        fires: "The loaded `libcuda` is older than the kernel module",
        why: "A forward-compatibility library works only on older modules; on a newer one CUDA fails with error 803.",
        check: Check::Workload(compat_stale),
    },
    Rule {
        id: "library-replaced",
        fires: "A mapped library has been deleted or replaced on disk",
        why: "The process runs code that is no longer installed, so it changes at its next restart, and differs from ranks started later.",
        check: Check::Workload(replaced),
    },
];

fn too_new(exam: &mut Exam) -> Option<()> {
    let module = exam.peek_host("driver.version");
    module.version()?;
    let users = [
        ("cuda.runtime", "the CUDA runtime is"),
        ("nccl.cuda", "NCCL is built for CUDA"),
    ];
    let versions = users.map(|(key, words)| Some((exam.need(key)?.version()?, key, words)));
    let (cuda, key, words) = versions
        .into_iter()
        .flatten()
        .max_by_key(|(version, ..)| version.major())?;
    let Some(floor) = compatibility::cuda_floor(&cuda) else {
        only_if(cuda.major() > 11)?;
        return exam.not_checked(format!(
            "CUDA {} is not covered by the table of minimum drivers",
            cuda.major()
        ));
    };
    only_if(
        module.version() < Version::parse(floor)
            && exam.need("cuda.driver_library")?.version() < Version::parse(floor),
    )?;
    let message = format!(
        "{words} {}, which needs driver {floor} or later; the node has {}",
        exam.peek(key).value()?,
        module.value()?
    );
    let fix = format!(
        "Upgrade the driver to {floor} or later, use a build for an older CUDA, or load NVIDIA's cuda-compat package."
    );
    exam.report(Fault::new(Error, message, fix).on(key))
}

fn compat_stale(exam: &mut Exam) -> Option<()> {
    let module = exam.peek_host("driver.version");
    module.version()?;
    let loaded = exam.need("cuda.driver_library")?;
    // The host's own libraries being old is the driver's mismatch, and is reported as that.
    only_if(
        loaded.version()? < module.version()?
            && loaded.version() != exam.hint("driver.library").version(),
    )?;
    let message = format!(
        "libcuda {} from {} is older than the kernel module {}",
        loaded.value()?,
        loaded.origin(),
        module.value()?
    );
    let fault = Fault::new(
        Error,
        message,
        "Take the cuda/compat folder out of LD_LIBRARY_PATH and ld.so.conf, so that the host's libcuda loads.",
    );
    exam.report(
        fault
            .on("cuda.driver_library")
            .expected(format!(">={}", module.value()?))
            .explains(&["cuda.driver_library"]),
    )
}

fn replaced(exam: &mut Exam) -> Option<()> {
    let paths = exam.need("libraries.replaced")?.value()?;
    let fault = Fault::new(
        Warning,
        format!("{paths} was deleted or replaced after the process loaded it"),
        "Restart the job once every node has the same files.",
    );
    let verify = exam.command("grep \"(deleted)\" /proc/PID/maps");
    exam.report(fault.on("libraries.replaced").verify(verify))
}
