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
        let plural = feed.resource.plural();
        let is_vital = matches!(feed.resource, Resource::Nodes | Resource::Pods);
        // A feed of all namespaces that was refused has given way to one feed a namespace.
        let is_superseded = feed.resource.is_namespaced() && !scopes.contains(&feed.namespace);
        let is_needed = match feed.resource {
            Resource::Services => false,
            Resource::Claims(_) | Resource::Slices(_) => uses_claims,
            _ => true,
        };
        match &shelf.refusal {
            None | Some(Refusal::NotFound) => {}
            Some(_) if !is_needed => {}
            Some(Refusal::Forbidden(_)) if is_superseded && !is_vital => {}
            Some(Refusal::Forbidden(_)) => {
                notes.insert(missing_right(&feed.resource, sight, &names));
            }
            Some(refusal) if is_vital => {
                inventory
                    .gaps
                    .push(format!("{plural} were not all listed: {refusal}"));
            }
            Some(refusal) => {
                notes.insert(format!("{plural} were not listed: {refusal}"));
            }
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
                inventory.gaps.push(note);
            } else {
                notes.insert(note);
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

/// What the user misses by not being allowed to list a resource. `namespaces` are those that are followed.
fn missing_right(resource: &Resource, sight: Sight, namespaces: &str) -> String {
    match resource {
Resource::Pods if !sight.any_pods => "you lack \"list pods\", so workloads were found by their processes; apply the role that `goldiff reference rbac-reader` prints".into(),
Resource::Pods => format!("you lack \"list pods\" in all namespaces, so only the workloads of {namespaces} were read"),
Resource::Nodes => format!("you lack \"list nodes\", so only the nodes that run workloads of {namespaces} were read; the role that `goldiff reference rbac-reader` prints grants it"),
other => format!("you lack \"list {}\", so they were not listed; the role that `goldiff reference rbac-reader` prints grants it for the known kinds", other.plural()),
}
}
