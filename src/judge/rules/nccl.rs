//! The copies of NCCL within a process's reach.

use std::collections::BTreeMap;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Info, Warning};
use crate::model::catalog::workload::{COLLECTED_PYTHON, NCCL_SHADOWED, NCCL_VERSION};
use crate::model::{Family, Key, Unit};

pub const RULES: &[Rule] = &[
    Rule {
        id: "nccl-shadowed",
        fires: "Another version of NCCL is within the process's reach (info)",
        why: "pip, ldconfig and the image's label may all name a version that is not the one in use.",
        blame: Blame::ODD_JOB,
        check: Check::Rank(shadowed),
    },
    Rule {
        id: "nccl-duplicate-wheels",
        fires: "One Python environment has two NCCL wheels",
        why: "Both install the same file, so the one that was installed last wins, whatever pip lists.",
        blame: Blame::ODD_JOB.within(Unit::Software),
        check: Check::Rank(duplicate_wheels),
    },
];

/// Its finding is only info, so no fact of it is needed.
fn shadowed(exam: &Exam) -> Outcome {
    let loaded = exam.glance(NCCL_VERSION);
    let version = loaded.value().ok_or(Stop::DoesNotApply)?;
    let Some(others) = exam.glance(NCCL_SHADOWED).value() else {
        return HEALTHY;
    };
    let message = format!("NCCL {version} from {} shadows {others}", loaded.origin());
    let fix = "Nothing, if this is the one that you mean to run. If not, reorder LD_LIBRARY_PATH.";
    Ok(vec![Fault::new(Info, message, fix).on(NCCL_SHADOWED)])
}

fn duplicate_wheels(exam: &Exam) -> Outcome {
    // An environment that is only guessed may not be this process's.
    applies_if(!exam.need(COLLECTED_PYTHON)?.fact.is_predicted())?;
    let mut by_folder: BTreeMap<&str, Vec<(&Key, String)>> = BTreeMap::new();
    for (key, name) in exam.keys_of(Family::Distribution, |name| name.starts_with("nvidia-nccl")) {
        let installed = exam.need(key)?.fact;
        let wheels = installed
            .items()
            .map(|version| (key, format!("{name} {version}")));
        by_folder
            .entry(installed.origin())
            .or_default()
            .extend(wheels);
    }
    let crowded = by_folder.into_iter().filter(|(_, wheels)| wheels.len() > 1);
    let faults = crowded.map(|(folder, wheels)| {
        let (keys, names): (Vec<&Key>, Vec<String>) = wheels.into_iter().unzip();
        let names = names.join(" and ");
        let message = format!("{names} are both installed in {folder}");
        let fix = "Uninstall both, then install only the one for your CUDA.";
        Fault::new(Warning, message, fix).on(keys[0]).found(names)
    });
    Ok(faults.collect())
}
