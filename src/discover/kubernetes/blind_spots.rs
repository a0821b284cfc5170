//! Everything that the inventory may lack, and why.

use std::collections::BTreeSet;

use super::feed::{Object, Resource};
use super::refusal::Refusal;
use super::store::Store;
use super::targets::Sight;
use crate::model::{Inventory, Unchecked};

/// `scopes` are the namespaces that are followed, where None stands for all.
pub fn describe(
    store: &Store,
    scopes: &[Option<String>],
    kinds_failure: Option<&Refusal>,
    sight: Sight,
    inventory: &mut Inventory,
) {
    let mut notes: BTreeSet<String> = kinds_failure
        .iter()
        .map(|refusal| format!("jobs were not listed: {refusal}"))
        .collect();
    let names = scopes
        .iter()
        .flatten()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(", ");
    let uses_claims = store.uses_claims();

    let mut down: Vec<(&str, &String)> = Vec::new();
    for (feed, shelf) in &store.shelves {
        let (plural, is_vital) = (
            feed.resource.plural(),
            matches!(feed.resource, Resource::Nodes | Resource::Pods),
        );
        let is_superseded = feed.resource.is_namespaced() && !scopes.contains(&feed.namespace);
        match (&shelf.refusal, &feed.resource) {
                (None | Some(Refusal::NotFound), _) | (_, Resource::Services) => {}
                (_, Resource::Claims(_) | Resource::Slices(_)) if !uses_claims => {}
                (Some(Refusal::Forbidden(_)), Resource::Pods) if !sight.any_pods => {
                    notes.insert("you lack \"list pods\", so workloads were found by their processes; apply assets/rbac/reader.yaml".into());
                }
                (Some(Refusal::Forbidden(_)), Resource::Pods) => {
                    notes.insert(format!("you lack \"list pods\" in all namespaces, so only the workloads of {names} were read"));
                }
                (Some(Refusal::Forbidden(_)), Resource::Nodes) => {
                    notes.insert(format!("you lack \"list nodes\", so only the nodes that run workloads of {names} were read; assets/rbac/reader.yaml grants it"));
                }
                (Some(Refusal::Forbidden(_)), _) if is_superseded => {}
                (Some(Refusal::Forbidden(_)), _) => notes.extend([format!("you lack \"list {plural}\", so they were not listed; assets/rbac/reader.yaml grants it for the known kinds")]),
                (Some(refusal), _) if is_vital => inventory.gaps.push(format!("{plural} were not all listed: {refusal}")),
                (Some(refusal), _) => notes.extend([format!("{plural} were not listed: {refusal}")]),
            }
        down.extend(shelf.down.as_ref().map(|why| (plural, why)));
        if shelf.down.is_some() && is_vital {
            inventory.gaps.push(format!(
                "the watch on {plural} is down, so their list may be old"
            ));
        }
        for ((namespace, name), _) in shelf
            .objects
            .iter()
            .filter(|(_, object)| matches!(object, Object::Undecodable(_)))
        {
            let note = format!(
                "{plural} {} could not be decoded",
                format!("{namespace}/{name}").trim_start_matches('/')
            );
            if feed.resource == Resource::Nodes {
                inventory.gaps.push(note)
            } else {
                notes.extend([note])
            }
        }
    }
    if let Some((_, why)) = down.first() {
        let plurals: BTreeSet<&str> = down.iter().map(|(plural, _)| *plural).collect();
        inventory.degraded.push(format!(
            "watch down ({}): {why}",
            Vec::from_iter(plurals).join(", ")
        ));
    }
    inventory.gaps.dedup();
    inventory.unchecked = notes.into_iter().map(Unchecked::in_discovery).collect();
}
