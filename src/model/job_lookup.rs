//! Which jobs a word of the user's names.

use std::collections::HashSet;

use super::{Job, JobId, JobState, nodeset};

/// The jobs that have `wanted` as their id, or else as their name, or else as one of their pods.
pub fn named<'a>(wanted: &str, jobs: &'a [Job]) -> Vec<&'a Job> {
    let by_id: Vec<&Job> = jobs.iter().filter(|job| has_id(job, wanted)).collect();
    if !by_id.is_empty() {
        return by_id;
    }
    let mut by_name: Vec<&Job> = jobs.iter().filter(|job| job.name == wanted).collect();
    if by_name.is_empty() {
        return jobs.iter().filter(|job| has_pod(job, wanted)).collect();
    }
    // Slurm lists an ended job for some minutes, beside the one that was submitted in its place.
    let live: Vec<&Job> = by_name
        .iter()
        .copied()
        .filter(|job| !has_ended(job))
        .collect();
    if !live.is_empty() {
        let live_wholes: HashSet<&str> = live.into_iter().filter_map(shared_number).collect();
        let goes_on = |job: &Job| shared_number(job).is_some_and(|it| live_wholes.contains(it));
        by_name.retain(|job| !is_slurm_s(job) || !has_ended(job) || goes_on(job));
    }
    by_name
}

/// Whether `wanted` is the job's id, its name or one of its pods.
pub fn answers_to(job: &Job, wanted: &str) -> bool {
    has_id(job, wanted) || job.name == wanted || has_pod(job, wanted)
}

/// The id of the array or heterogeneous job of which all of these are parts.
pub fn whole_of(parts: &[&Job]) -> Option<JobId> {
    let number = shared_number(parts.first()?)?;
    let is_shared = parts.iter().all(|job| shared_number(job) == Some(number));
    is_shared.then(|| JobId::slurm(number))
}

/// Whether the job has this id, or is a task or a component of the Slurm job that has it.
pub fn is_part_of(job: &Job, id: &JobId) -> bool {
    job.id == *id || shared_number(job).is_some_and(|number| id.slurm_number() == Some(number))
}

fn shared_number(job: &Job) -> Option<&str> {
    job.alias.as_ref()?.slurm_number()?.split(['_', '+']).next()
}

/// The id that names this job and no other.
pub fn sole_id(job: &Job) -> JobId {
    job.alias.as_ref().unwrap_or(&job.id).clone()
}

fn is_slurm_s(job: &Job) -> bool {
    job.id.slurm_number().is_some()
}

fn has_ended(job: &Job) -> bool {
    matches!(
        job.state,
        JobState::Finished | JobState::Failed | JobState::Preempted
    )
}

/// Whether `wanted` is one of the job's pods, with or without its namespace. A bare pod is a job
/// by itself until it proves to be part of a larger one.
fn has_pod(job: &Job, wanted: &str) -> bool {
    let Some(namespace) = &job.namespace else {
        return false;
    };
    let pod = match wanted.split_once('/') {
        Some((stated, pod)) if stated == namespace => pod,
        _ => wanted,
    };
    job.members.iter().any(|member| member.name == pod)
}

fn has_id(job: &Job, wanted: &str) -> bool {
    let Some(number) = job.id.slurm_number() else {
        return job.id.as_str() == wanted;
    };
    let as_id = JobId::stored(wanted);
    let wanted = as_id.slurm_number().unwrap_or(wanted);
    let shown = job.alias.as_ref().and_then(JobId::slurm_number);
    number == wanted || shown.is_some_and(|shown| is_shown_as(shown, wanted))
}

/// As in Slurm's own commands, the number of an array or a heterogeneous job stands for all of its parts.
fn is_shown_as(shown: &str, wanted: &str) -> bool {
    if shown == wanted || shown.split(['_', '+']).next() == Some(wanted) {
        return true;
    }
    // The waiting tasks of an array share one row, such as `9_[2-5,8%2]`.
    let Some((array, tasks)) = shown.split_once("_[") else {
        return false;
    };
    let Some((wanted_array, task)) = wanted.split_once('_') else {
        return false;
    };
    let ranges = tasks.split(['%', ']']).next().unwrap_or_default();
    wanted_array == array
        && nodeset::expand(&format!("_[{ranges}]"))
            .is_ok_and(|names| names.contains(&format!("_{task}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(number: &str, shown: &str, name: &str, state: JobState) -> Job {
        Job {
            id: JobId::slurm(number),
            alias: (shown != number).then(|| JobId::slurm(shown)),
            name: name.into(),
            state,
            ..Job::default()
        }
    }

    #[test]
    fn a_slurm_job_is_found_by_the_id_that_squeue_shows_and_an_array_s_number_names_every_task() {
        let jobs = [
            job("10", "9_0", "sweep", JobState::Failed),
            job("11", "9_1", "sweep", JobState::Running),
            job("9", "9_[2-4,7%2]", "sweep", JobState::Starting),
            job("20", "20+0", "het", JobState::Running),
            job("21", "20+1", "het", JobState::Running),
            job("90", "90", "again", JobState::Failed),
            job("91", "91", "again", JobState::Running),
            job("92", "92", "lost", JobState::Failed),
            job("93", "80_0", "sweep", JobState::Finished),
        ];
        for (wanted, numbers) in [
            ("9_0", "10"),
            ("slurm:9_1", "11"),
            ("slurm:11", "11"),
            ("9_3", "9"),
            ("9_5", ""),
            ("slurm:9", "10 11 9"),
            ("sweep", "10 11 9"),
            ("20+1", "21"),
            ("20", "20 21"),
            ("90", "90"),
            ("again", "91"),
            ("lost", "92"),
        ] {
            let found = named(wanted, &jobs);
            let found: Vec<&str> = found
                .iter()
                .filter_map(|job| job.id.slurm_number())
                .collect();
            assert_eq!(found.join(" "), numbers, "{wanted}");
        }
        assert_eq!(whole_of(&named("sweep", &jobs)), Some(JobId::slurm("9")));
        assert_eq!(whole_of(&[&jobs[0], &jobs[3]]), None);
    }

    #[test]
    fn an_ended_slurm_job_gives_way_to_a_live_one_of_any_source() {
        let pods = Job {
            id: JobId::stored("ml/llama"),
            name: "llama".into(),
            state: JobState::Running,
            ..Job::default()
        };
        let jobs = [job("7", "7", "llama", JobState::Finished), pods];
        assert_eq!(named("llama", &jobs), [&jobs[1]]);
    }
}
