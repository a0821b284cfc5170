//! Has the source ask about a job's rights once its processes show JAX. Asking about every job would
//! fill the cluster's audit log.

use crate::discover::JaxJobs;
use crate::model::catalog::python;
use crate::model::{Job, Node, Permission};

pub struct JaxRights(pub JaxJobs);

impl JaxRights {
    pub fn note(&self, node: &Node) {
        for workload in &node.workloads {
            if let Some(job) = &workload.job
                && workload.container.is_some()
                && workload.facts.value(python::JAX).is_some()
            {
                self.0.send_if_modified(|jobs| jobs.insert(job.clone()));
            }
        }
    }

    /// Whether the source still owes an answer. Each of its questions has a deadline.
    pub fn are_awaited(&self, jobs: &[Job]) -> bool {
        let seen = self.0.borrow();
        jobs.iter()
            .filter(|job| seen.contains(&job.id))
            .filter_map(Job::launch_with_rights_at_stake)
            .any(|launch| launch.permission == Permission::NotAsked)
    }
}
