//! Which golden applies to which machine type.

use super::layer::{EVERY_TYPE, Golden, SHIPPED, closest};
use super::shipped::{self, shipped_for};
use crate::model::ReadPlan;

/// The goldens of one run: the user's, and the shipped ones that they do not replace.
#[derive(Clone, Debug, Default)]
pub struct Goldens {
    pub(super) own: Vec<Golden>,
}

impl Goldens {
    /// The golden of a type, with any `"*"` golden beneath it. None if neither exists.
    pub fn for_type(&self, machine_type: Option<&str>) -> Option<Golden> {
        let specific =
            machine_type.and_then(|name| closest(&self.own, name).or_else(|| shipped_for(name)));
        let general = self
            .own
            .iter()
            .find(|golden| golden.machine_type == EVERY_TYPE);
        let layers = general
            .into_iter()
            .chain(specific)
            .flat_map(|golden| golden.layers.iter().cloned())
            .collect();
        specific.or(general).map(|golden| Golden {
            machine_type: golden.machine_type.clone(),
            layers,
            joined: Vec::new(),
        })
    }

    pub fn names_type(&self, machine_type: &str) -> bool {
        closest(&self.own, machine_type)
            .or_else(|| shipped_for(machine_type))
            .is_some()
    }

    /// The types that the user's goldens name, without `"*"` and those that have only waivers.
    pub fn own_types(&self) -> impl Iterator<Item = &str> {
        let checking = self.own.iter().filter(|golden| golden.checks_anything());
        let named = checking.map(|golden| golden.machine_type.as_str());
        named.filter(|name| *name != EVERY_TYPE)
    }

    pub fn has_own_for(&self, machine_type: &str) -> bool {
        closest(&self.own, machine_type).is_some_and(Golden::checks_anything)
    }

    /// One golden for each type that has any, the user's first.
    pub fn list(&self) -> impl Iterator<Item = &Golden> {
        let kept = shipped::all()
            .iter()
            .filter(|golden| closest(&self.own, &golden.machine_type).is_none());
        self.own.iter().chain(kept)
    }

    /// The user's files, with those that they extend.
    pub fn own_files(&self) -> impl Iterator<Item = &str> {
        let layers = self.own.iter().flat_map(|golden| &golden.layers);
        layers
            .map(|layer| layer.origin.as_str())
            .filter(|origin| *origin != SHIPPED)
    }

    pub fn plan(&self) -> ReadPlan {
        let blocks = self.list().flat_map(Golden::blocks);
        blocks
            .flat_map(|block| block.conditions.iter().chain(&block.expectations))
            .map(|named| named.key.as_str())
            .collect()
    }
}
