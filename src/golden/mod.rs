//! Loads, checks, layers and captures golden configs. A golden is data: nothing in it is ever run.

pub mod capture;
mod load;
mod parse;
mod qualified;
pub mod schema;
mod shipped;
mod test;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::civil::Date;
pub use load::{Loader, files_of};
pub use test::Test;

use crate::model::{Key, ReadPlan, Scope, Severity, machine_type};

/// What reports call the goldens that are embedded in the binary.
pub const SHIPPED: &str = "shipped";
pub const EVERY_TYPE: &str = "*";

#[derive(Clone, Debug)]
pub struct Expectation {
    pub scope: Scope,
    pub key: Key,
    pub test: Test,
    pub severity: Severity,
    pub why: Option<String>,
    pub source: Option<String>,
}

/// A file's own expectations, or those of one `[[when]]`.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub conditions: Vec<Expectation>,
    pub expectations: Vec<Expectation>,
}

#[derive(Clone, Debug, Default)]
pub struct Ignore {
    pub check: Option<String>,
    pub fact: Option<Key>,
    pub nodes: Option<BTreeSet<String>>,
    pub job: Option<String>,
    /// The last day, in UTC, on which it holds.
    pub until: Option<Date>,
    pub reason: String,
}

/// One file as it was written.
#[derive(Debug, Default)]
pub struct Layer {
    pub origin: String,
    pub text: String,
    pub blocks: Vec<Block>,
    pub ignores: Vec<Ignore>,
}

/// Everything that applies to one machine type. A later layer or block wins, key by key.
#[derive(Clone, Debug, Default)]
pub struct Golden {
    pub machine_type: String,
    pub layers: Vec<Arc<Layer>>,
}

impl Golden {
    /// The topmost file, or `shipped`.
    pub fn origin(&self) -> &str {
        self.layers.last().map_or("", |layer| &layer.origin)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.layers.iter().flat_map(|layer| &layer.blocks)
    }

    /// The blocks that the user wrote, without the shipped ones.
    pub fn own_blocks(&self) -> impl Iterator<Item = &Block> {
        self.layers
            .iter()
            .filter(|layer| layer.origin != SHIPPED)
            .flat_map(|layer| &layer.blocks)
    }

    pub fn has_own_test(&self, scope: Scope, key: &str) -> bool {
        self.own_blocks()
            .flat_map(|block| &block.expectations)
            .any(|test| test.scope == scope && test.key.as_str() == key)
    }

    pub fn ignores(&self) -> impl Iterator<Item = &Ignore> {
        self.layers.iter().flat_map(|layer| &layer.ignores)
    }

    /// The facts that a `"*"` golden names in vain, because the shipped golden above it names them too.
    pub fn hidden_by_shipped(&self) -> Vec<&str> {
        let [under @ .., top] = &self.layers[..] else {
            return Vec::new();
        };
        let always = top
            .blocks
            .iter()
            .filter(|block| top.origin == SHIPPED && block.conditions.is_empty());
        let shipped: Vec<&Expectation> = always.flat_map(|block| &block.expectations).collect();
        let own = under
            .iter()
            .flat_map(|layer| &layer.blocks)
            .flat_map(|block| &block.expectations);
        own.filter(|own| {
            shipped
                .iter()
                .any(|top| (top.scope, &top.key) == (own.scope, &own.key))
        })
        .map(|own| own.key.as_str())
        .collect()
    }
}

/// The goldens of one run: the user's, and the shipped ones that they do not replace.
#[derive(Clone, Debug, Default)]
pub struct Goldens {
    own: Vec<Golden>,
}

impl Goldens {
    /// With a `"*"` golden beneath it. None if nothing at all applies.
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
        })
    }

    pub fn names_type(&self, machine_type: &str) -> bool {
        closest(&self.own, machine_type)
            .or_else(|| shipped_for(machine_type))
            .is_some()
    }

    /// One for each type that has a golden, the user's first.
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

pub fn shipped_for(machine_type: &str) -> Option<&'static Golden> {
    closest(shipped::all(), machine_type)
}

/// A variant's own golden comes before its base type's.
fn closest<'a>(goldens: &'a [Golden], machine_type: &str) -> Option<&'a Golden> {
    let fitting = goldens
        .iter()
        .filter(|golden| machine_type::matches(&golden.machine_type, machine_type));
    fitting.max_by_key(|golden| golden.machine_type.len())
}
