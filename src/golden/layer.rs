//! A golden, and the layers, blocks and expectations that it is made of.

use std::sync::Arc;

use super::ignore::Ignore;
use super::test::Test;
use crate::model::{Key, Scope, Severity, catalog, machine_type};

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
    /// The files of waivers alone that were put beneath it.
    pub joined: Vec<String>,
}

impl Golden {
    /// The topmost file, or `shipped`.
    pub fn origin(&self) -> &str {
        self.layers.last().map_or("", |layer| &layer.origin)
    }

    /// The files that `--golden` named for its type.
    pub fn named_files(&self) -> Vec<&str> {
        let joined = self.joined.iter().map(String::as_str);
        std::iter::once(self.origin()).chain(joined).collect()
    }

    /// Puts a file of waivers beneath this one.
    pub fn join(&mut self, waivers: Self) {
        self.joined
            .extend(waivers.named_files().into_iter().map(String::from));
        self.layers.splice(..0, waivers.layers);
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.layers.iter().flat_map(|layer| &layer.blocks)
    }

    /// A file of `[[ignore]]` entries alone does not.
    pub fn checks_anything(&self) -> bool {
        self.blocks().any(|block| !block.expectations.is_empty())
    }

    /// The blocks that the user wrote, without the shipped ones.
    pub fn own_blocks(&self) -> impl Iterator<Item = &Block> {
        self.layers
            .iter()
            .filter(|layer| layer.origin != SHIPPED)
            .flat_map(|layer| &layer.blocks)
    }

    /// A team asks that a file or a package be there so that peers compare it, which allows no value.
    pub fn has_own_test(&self, scope: Scope, key: &str) -> bool {
        let is_named = catalog::row(scope, key).is_read_by_name();
        self.own_blocks()
            .flat_map(|block| &block.expectations)
            .filter(|it| it.scope == scope && it.key.as_str() == key)
            .any(|it| !is_named || it.test.has_range() || it.test.compares_text())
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

/// The golden for a machine type. A variant's own golden comes before its base type's.
pub fn closest<'a>(goldens: &'a [Golden], machine_type: &str) -> Option<&'a Golden> {
    let fitting = goldens
        .iter()
        .filter(|golden| machine_type::matches(&golden.machine_type, machine_type));
    fitting.max_by_key(|golden| golden.machine_type.len())
}
