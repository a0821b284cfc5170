//! Facts in order of key, and how one of them is found.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Fact, Key};

/// Each entry has its own `Arc`, since the ranks of a job differ in only a few.
pub type Entry = Arc<(Key, Fact)>;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Debug, Default)]
pub struct Listing {
    entries: Vec<Entry>,
    /// The entries' positions, by the hash of their keys. Without it they are found by bisection.
    index: Option<Arc<HashTable<usize>>>,
}

impl Listing {
    /// `entries` are in order of key, and no key comes twice.
    pub fn new(entries: Vec<Entry>) -> Self {
        Self {
            entries,
            index: None,
        }
    }

    /// For facts that will be judged, since the rules look up a few hundred keys in each rank. It
    /// takes the index of `similar` if that has the same keys, so that one index stays in the CPU's
    /// cache for all the ranks of a job.
    pub fn indexed(self, similar: Option<&Self>) -> Self {
        let alike = similar.filter(|it| it.has_the_keys_of(&self));
        let index = alike.and_then(|it| it.index.clone());
        Self {
            index: index.or_else(|| Some(Arc::new(self.new_index()))),
            ..self
        }
    }

    fn has_the_keys_of(&self, other: &Self) -> bool {
        let mut pairs = self.iter().zip(other.iter());
        self.len() == other.len() && pairs.all(|(a, b)| Arc::ptr_eq(a, b) || a.0 == b.0)
    }

    fn new_index(&self) -> HashTable<usize> {
        let hash = |position: &usize| HASHER.hash_one(self[*position].0.as_str());
        let mut index = HashTable::with_capacity(self.len());
        for position in 0..self.len() {
            index.insert_unique(hash(&position), position, hash);
        }
        index
    }

    pub fn find(&self, key: &str) -> Option<&Entry> {
        let position = match &self.index {
            Some(index) => *index.find(HASHER.hash_one(key), |it| self[*it].0.as_str() == key)?,
            None => self.position(key).ok()?,
        };
        Some(&self[position])
    }

    /// Where the key is, or else where it would go.
    pub fn position(&self, key: &str) -> Result<usize, usize> {
        // Keys mostly differ within a few bytes, where a loop is quicker than the call to `memcmp`.
        self.entries
            .binary_search_by(|entry| entry.0.bytes().cmp(key.bytes()))
    }

    /// The caller keeps them in order.
    pub fn edit(&mut self) -> &mut Vec<Entry> {
        self.index = None;
        &mut self.entries
    }
}

impl Deref for Listing {
    type Target = [Entry];

    fn deref(&self) -> &[Entry] {
        &self.entries
    }
}

/// A copy is made only to be edited, so it needs no index.
impl Clone for Listing {
    fn clone(&self) -> Self {
        Self::new(self.entries.clone())
    }
}

impl PartialEq for Listing {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl Eq for Listing {}

impl Hash for Listing {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.entries.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(keys: &[&str], similar: Option<&Listing>) -> Listing {
        let entry = |key: &&str| Arc::new((Key::stored(key), Fact::absent("")));
        Listing::new(keys.iter().map(entry).collect()).indexed(similar)
    }

    fn finds_all_its_keys(listing: &Listing) -> bool {
        listing.iter().all(|it| listing.find(&it.0) == Some(it))
    }

    #[test]
    fn every_key_is_found_whatever_keys_the_similar_listing_has() {
        let similar = listing(&["a", "b", "c"], None);
        for keys in [&["a", "b", "c"][..], &["a", "c", "d"], &["a", "b"], &[]] {
            let listing = listing(keys, Some(&similar));
            assert!(finds_all_its_keys(&listing), "{keys:?}");
            assert_eq!(listing.find("c").is_some(), keys.contains(&"c"));
        }
    }

    #[test]
    fn keys_are_found_in_their_new_places_after_an_edit() {
        let mut listing = listing(&["a", "b", "c"], None);
        listing.edit().remove(0);
        assert!(finds_all_its_keys(&listing));
        assert_eq!(listing.find("a"), None);
    }
}
