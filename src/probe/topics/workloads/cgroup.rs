//! Which container or Slurm job a process belongs to, by its cgroup paths.

/// The innermost container's id.
pub fn container_id<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let is_id = |part: &&str| part.len() == 64 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    // CRI-O's monitor carries the id of the container that it watches.
    let paths = lines.iter().filter(|line| !line.contains("crio-conmon-"));
    paths
        .max_by_key(|line| line.len())?
        .rsplit(['/', ':', '-', '.'])
        .find(is_id)
}

/// None under Slurm 26.05, whose paths hold an opaque id: the environment tells the job there.
pub fn slurm_job<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let parts = lines
        .iter()
        .filter(|line| line.contains("slurm"))
        .flat_map(|line| line.split('/'));
    parts
        .filter_map(|part| part.strip_prefix("job_"))
        .find(|id| id.parse::<u64>().is_ok())
}
