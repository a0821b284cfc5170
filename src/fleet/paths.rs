//! Gives each rank the facts on its way to other nodes, which take its host's facts as well as its own.

use crate::model::network::path;
use crate::model::{Facts, Node, Role};

pub fn describe(node: &mut Node) {
    let mut workloads = std::mem::take(&mut node.workloads);
    for workload in &mut workloads {
        let ranks = workload
            .processes
            .iter_mut()
            .filter(|it| it.role == Role::Rank);
        // A workload's own facts may join those of its ranks, so it takes its first rank's way.
        let mut of_first_rank = None;
        for rank in ranks {
            let path = Facts::from_iter(path::facts(&rank.facts, node));
            rank.facts = rank.facts.overlaid(&path);
            of_first_rank.get_or_insert(path);
        }
        let predicted = || Facts::from_iter(path::facts(&workload.facts, node));
        let path = of_first_rank.unwrap_or_else(predicted);
        workload.facts = workload.facts.overlaid(&path);
    }
    node.workloads = workloads;
}
