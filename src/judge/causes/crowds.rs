//! The nodes that could have shown a finding.

use std::collections::HashMap;

use crate::judge::case::Case;
use crate::model::JobId;

/// The nodes that have answered, by machine type, and by job and machine type.
pub struct Crowds<'a>(HashMap<(Option<&'a JobId>, &'a str), Vec<usize>>);

impl<'a> Crowds<'a> {
    pub fn of(case: &Case<'a>) -> Self {
        let mut crowds: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, node) in case.nodes.iter().enumerate() {
            if node.has_answered() {
                crowds
                    .entry((None, node.type_name()))
                    .or_default()
                    .push(index);
            }
            for job in node.workloads.iter().filter_map(|it| it.job.as_ref()) {
                let crowd = crowds.entry((Some(job), node.type_name())).or_default();
                if crowd.last() != Some(&index) {
                    crowd.push(index);
                }
            }
        }
        Self(crowds)
    }

    /// The job's nodes of these types, or without a job all nodes of these types.
    pub fn nodes(
        &self,
        job: Option<&'a JobId>,
        types: &[&'a str],
    ) -> impl Iterator<Item = usize> + Clone {
        let crowds = types.iter().filter_map(move |it| self.0.get(&(job, *it)));
        crowds.flatten().copied()
    }
}
