//! The name of a fact.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// Code names a fact by a constant of the catalogue, or by its family and its name there, so a
/// misspelt key does not compile.
#[derive(Clone)]
pub struct Key(Name);

/// A clone copies no text, since every rank at fault has a key for each of its verdicts.
#[derive(Clone)]
enum Name {
    Fixed(&'static str),
    Shared(Arc<str>),
}

/// A family of facts in which a golden may name any member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Module,
    Sysctl,
    Variable,
    Distribution,
    Package,
    File,
    Mount,
    Service,
    Sysfs,
    BootParameter,
    Label,
}

impl Family {
    pub const ALL: [Self; 11] = [
        Self::Module,
        Self::Sysctl,
        Self::Variable,
        Self::Distribution,
        Self::Package,
        Self::File,
        Self::Mount,
        Self::Service,
        Self::Sysfs,
        Self::BootParameter,
        Self::Label,
    ];

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Module => "module.",
            Self::Sysctl => "sysctl.",
            Self::Variable => "env.",
            Self::Distribution => "python.",
            Self::Package => "package.",
            Self::File => "file.",
            Self::Mount => "mount.",
            Self::Service => "service.",
            Self::Sysfs => "sysfs.",
            Self::BootParameter => "cmdline.",
            Self::Label => "label.",
        }
    }

    /// Whether the names of its members are paths.
    pub fn has_paths(self) -> bool {
        matches!(self, Self::File | Self::Mount | Self::Sysfs)
    }

    pub fn key(self, name: &str) -> Key {
        Key::stored(&[self.prefix(), name].concat())
    }

    /// The family of a key, and the key's name in it.
    pub fn of(key: &str) -> Option<(Self, &str)> {
        Self::ALL
            .into_iter()
            .find_map(|family| Some((family, key.strip_prefix(family.prefix())?)))
    }
}

impl Key {
    pub(super) const fn fixed(name: &'static str) -> Self {
        Self(Name::Fixed(name))
    }

    /// A key as a golden or a saved report spells it. The catalogue need not know it.
    pub fn stored(name: &str) -> Self {
        Self(Name::Shared(name.into()))
    }

    pub fn as_str(&self) -> &str {
        match &self.0 {
            Name::Fixed(name) => name,
            Name::Shared(name) => name,
        }
    }

    /// Its name within `family`, if it belongs to that family.
    pub fn name_in(&self, family: Family) -> Option<&str> {
        self.strip_prefix(family.prefix())
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Key {}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Deref for Key {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl From<&Self> for Key {
    fn from(key: &Self) -> Self {
        key.clone()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), out)
    }
}

/// What facts are looked up by.
pub trait AsKey {
    fn as_key(&self) -> &str;
}

impl AsKey for Key {
    fn as_key(&self) -> &str {
        self
    }
}

impl<T: AsKey + ?Sized> AsKey for &T {
    fn as_key(&self) -> &str {
        (**self).as_key()
    }
}

/// Tests spell keys as users do, which also pins the spelling.
#[cfg(test)]
mod spelt {
    use super::{AsKey, Key};

    impl AsKey for str {
        fn as_key(&self) -> &str {
            self
        }
    }

    impl AsKey for String {
        fn as_key(&self) -> &str {
            self
        }
    }

    impl From<&str> for Key {
        fn from(name: &str) -> Self {
            Self::stored(name)
        }
    }

    impl From<String> for Key {
        fn from(name: String) -> Self {
            Self::stored(&name)
        }
    }
}
