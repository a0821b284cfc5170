//! CUDA against the driver, and libraries that changed under a process.

use super::driver::module_version;
use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if, is_at_least};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::host::{DRIVER_LIBRARY, DRIVER_VERSION};
use crate::model::catalog::workload::{
    CUDA_DRIVER_LIBRARY, CUDA_RUNTIME, LIBRARIES_REPLACED, NCCL_CUDA,
};
use crate::model::{Key, Version, compatibility};

pub const RULES: &[Rule] = &[
    Rule {
        id: "cuda-too-new",
        fires: "The CUDA runtime, or the CUDA that NCCL was built with, is a major release that the driver cannot run, and no newer `libcuda` is loaded",
        why: "CUDA fails to start: the driver version is insufficient for the runtime.",
        blame: Blame::BROKEN_JOB.after_host(&[DRIVER_VERSION]),
        check: Check::Rank(too_new),
    },
    Rule {
        id: "cuda-compat-stale",
        fires: "The loaded `libcuda` is older than the kernel module",
        why: "A forward-compatibility library works only on older modules; on a newer one CUDA fails with error 803.",
        blame: Blame::BROKEN_JOB.after_host(&[DRIVER_VERSION]),
        check: Check::Rank(compat_stale),
    },
    Rule {
        id: "library-replaced",
        fires: "A mapped library has been deleted or replaced on disk",
        why: "The process runs code that is no longer installed, so it changes at its next restart, and differs from ranks started later.",
        blame: Blame::ODD_JOB,
        check: Check::Rank(replaced),
    },
];

/// A part of a process that needs a release of CUDA.
struct CudaUser<'e> {
    key: &'static Key,
    /// How a sentence introduces the release.
    words: &'static str,
    release: Version,
    text: &'e str,
}

fn cuda_user<'e>(
    exam: &Exam<'e>,
    key: &'static Key,
    words: &'static str,
) -> Result<CudaUser<'e>, Stop> {
    let cuda = exam.need(key)?;
    Ok(CudaUser {
        key,
        words,
        release: cuda.version()?,
        text: cuda.text()?,
    })
}

fn too_new(exam: &Exam) -> Outcome {
    let (module, module_text) = module_version(exam)?;
    let users = [
        exam.go_on(cuda_user(exam, CUDA_RUNTIME, "the CUDA runtime is")),
        exam.go_on(cuda_user(exam, NCCL_CUDA, "NCCL is built for CUDA")),
    ];
    let newest = users
        .into_iter()
        .flatten()
        .max_by_key(|user| user.release.major());
    let CudaUser {
        key,
        words,
        release,
        text,
    } = newest.ok_or(Stop::DoesNotApply)?;
    let Some(floor) = compatibility::cuda_floor(&release) else {
        applies_if(release.major() > 11)?;
        return Err(Stop::NotCovered(format!(
            "CUDA {} is not covered by the table of minimum drivers",
            release.major()
        )));
    };
    let oldest = Version::parse(floor).ok_or(Stop::DoesNotApply)?;
    if is_at_least(&module, &oldest, "the driver")? {
        return HEALTHY;
    }
    if let Some(loaded) = exam.need(CUDA_DRIVER_LIBRARY)?.fact.version()
        && is_at_least(&loaded, &oldest, "libcuda")?
    {
        return HEALTHY;
    }
    let message =
        format!("{words} {text}, which needs driver {floor} or later; the node has {module_text}");
    let fix = format!(
        "Upgrade the driver to {floor} or later, use a build for an older CUDA, or load NVIDIA's cuda-compat package."
    );
    Ok(vec![Fault::new(Error, message, fix).on(key)])
}

fn compat_stale(exam: &Exam) -> Outcome {
    let (module, module_text) = module_version(exam)?;
    let loaded = exam.need(CUDA_DRIVER_LIBRARY)?;
    if is_at_least(&loaded.version()?, &module, "libcuda")? {
        return HEALTHY;
    }
    // Where the host's own libraries are old, the driver's mismatch is the finding.
    applies_if(loaded.fact.version() != exam.host().glance(DRIVER_LIBRARY).version())?;
    let message = format!(
        "libcuda {} from {} is older than the kernel module {module_text}",
        loaded.text()?,
        loaded.fact.origin(),
    );
    let fix = "Take the cuda/compat folder out of LD_LIBRARY_PATH and ld.so.conf, so that the host's libcuda loads.";
    let fault = Fault::new(Error, message, fix)
        .on(CUDA_DRIVER_LIBRARY)
        .expected(format!(">={module_text}"))
        .explains(&[CUDA_DRIVER_LIBRARY]);
    Ok(vec![fault])
}

fn replaced(exam: &Exam) -> Outcome {
    let Some(paths) = exam.need(LIBRARIES_REPLACED)?.fact.value() else {
        return HEALTHY;
    };
    let message = format!("{paths} was deleted or replaced after the process loaded it");
    let fix = "Restart the job once every node has the same files.";
    let fault = Fault::new(Warning, message, fix)
        .on(LIBRARIES_REPLACED)
        .verify(exam.command("grep \"(deleted)\" /proc/PID/maps"));
    Ok(vec![fault])
}
