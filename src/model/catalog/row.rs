//! All that goldiff knows about one fact.

use crate::model::{Family, Key, Scope, Topic, Unit};

#[derive(Clone, Copy, Debug)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a property of its own"
)]
pub struct Row {
    pub kind: Kind,
    pub compare: Compare,
    /// The part of the probe that reads it. None where the orchestrator tells it.
    pub topic: Option<Topic>,
    /// It changes with these facts, so it is compared only among peers that agree on them.
    pub follows: &'static [&'static Key],
    /// A finding on one of these facts is the cause of one on this, as on those that it follows.
    pub after: &'static [&'static Key],
    /// A rank may have this library from its host, which has it under that key.
    pub from_host: Option<&'static Key>,
    /// What is mended as a whole when it is at fault.
    pub unit: Option<Unit>,
    /// The facts that it follows decide it, so a captured golden does not pin it as well.
    pub is_implied: bool,
    /// It counts the parts that work, and this fact lists those that do not.
    pub missing: Option<&'static Key>,
    pub roll_up: RollUp,
    /// How a sentence names it, where the key itself will not do.
    pub label: Option<&'static str>,
    pub column: Option<Column>,
    /// It has no column, and its verdict shows in this fact's.
    pub shown_under: Option<&'static Key>,
    pub by_hand: ByHand,
    /// It is not compared with peers, but a change in it is still worth showing.
    pub is_news: bool,
    /// It agrees among peers, but changes from job to job, so a captured golden leaves it out.
    pub is_transient: bool,
    /// Only some routes read it, so it is not listed at all where it was not read.
    pub is_optional: bool,
    /// It names something that the process does not use, so a search for a value passes it over.
    pub is_unused: bool,
    /// It lists the members of this family that were looked for, and its column stands for them all.
    pub covers: Option<Family>,
    /// It is the version of a library that the process loads. This is the library's short name.
    pub library: Option<&'static str>,
    /// The fact that lists other versions of that library, which this one hides.
    pub shadows: Option<&'static Key>,
    /// A faulty part has a lower value, so a tie between peers blames the lower side alone.
    pub is_speed: bool,
    pub in_cloud: InCloud,
    pub about: &'static str,
}

/// What is otherwise about a fact on a node that is rented from a cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InCloud {
    AsElsewhere,
    /// A tenant cannot change it, so a difference between peers is only info.
    SetByProvider,
    /// EKS attaches network interfaces to a node as its pods need addresses.
    FollowsPodsOnAws,
}

/// What a present value looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Tools differ in its letter case. It is kept in lower case, and a golden may use either.
    TextInAnyCase,
    /// It starts with a number, or is `loaded` for a kernel module that states no version.
    Version,
    Number,
    /// A number of bytes, or `unlimited`.
    Bytes,
    /// `true` or `false`.
    Flag,
    /// The N of `ncclNetPlugin_vN`.
    Abi,
    /// Numbers, separated by commas.
    Numbers,
    /// Texts, separated by commas.
    List,
    /// A moment, as in RFC 3339.
    Time,
}

/// How a fact is compared between peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    /// It differs by nature, or only serves a rule.
    Never,
    Peers,
    /// As [`Compare::Peers`], but sizes that follow a machine's memory may be a tenth apart.
    Roughly,
    /// Ranks that disagree cannot work together, whatever a golden allows.
    MustMatch,
    /// As [`Compare::MustMatch`], among the ranks of one TPU slice.
    WithinSlice,
}

/// How a host's value comes from those of its devices, or a workload's from those of its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollUp {
    /// The first one's.
    First,
    /// Every distinct value.
    Distinct,
    /// The first value that is present, since a fault in any of them is the whole's.
    AnyPresent,
}

/// A fact's place in the table of a machine type.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub header: &'static str,
    /// Columns stand in this order.
    pub order: u8,
    /// Where there is room for only some that agree, the lowest are kept.
    pub priority: u8,
    pub shown: Shown,
}

/// When a column is shown although nothing is wrong in it.
#[derive(Clone, Copy, Debug)]
pub enum Shown {
    /// Where a node has a value.
    WithValue,
    /// The same, and also while no node has been read.
    FromTheStart,
    /// Where a node has a value, and none has one for this other fact, which says more.
    InPlaceOf(Scope, &'static Key),
    /// Never, since it only repeats a neighbour.
    OnlyWhenOdd,
    /// Its cells hold the node's health, and not the fact's own value.
    AsHealth,
}

/// The command that shows a fact by hand. `/proc/PID/` in a script stands for the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByHand {
    /// Print the file, or list the folder, that the fact was read from.
    Source,
    /// List the libraries that the process has mapped.
    Mappings,
    /// Show which NCCL the process has mapped, and that file's version.
    MappedNccl,
    /// Show the variable in the process's environment, or the conf file that sets it.
    Variable,
    /// Have the orchestrator describe the node or the pod.
    Describe,
    /// Ask what the probe asks for a fact that a team has named.
    Named,
    Script(&'static str),
    /// A script in which `SOURCE` stands for the file that the fact was read from, and another for
    /// when there is no such file.
    OnSource(&'static str, Option<&'static str>),
}

impl Row {
    /// Whether it is a package, a file or the like, which is read only when a team names it.
    pub fn is_read_by_name(&self) -> bool {
        self.topic == Some(Topic::Named)
    }

    /// Whether all peers should have the very same value.
    pub fn is_compared_exactly(&self) -> bool {
        matches!(self.compare, Compare::Peers | Compare::MustMatch)
    }

    /// A fact that the orchestrator tells.
    pub(super) const fn declared(kind: Kind, compare: Compare, about: &'static str) -> Self {
        Self {
            kind,
            compare,
            topic: None,
            follows: &[],
            after: &[],
            from_host: None,
            unit: None,
            is_implied: false,
            missing: None,
            roll_up: if matches!(compare, Compare::Never) {
                RollUp::First
            } else {
                RollUp::Distinct
            },
            label: None,
            column: None,
            shown_under: None,
            by_hand: ByHand::Describe,
            is_news: false,
            is_transient: false,
            is_optional: false,
            is_unused: false,
            covers: None,
            library: None,
            shadows: None,
            is_speed: false,
            in_cloud: InCloud::AsElsewhere,
            about,
        }
    }

    /// A fact that the probe reads.
    pub(super) const fn read(
        topic: Topic,
        kind: Kind,
        compare: Compare,
        about: &'static str,
    ) -> Self {
        let by_hand = if matches!(topic, Topic::Workloads) {
            ByHand::Mappings
        } else {
            ByHand::Source
        };
        Self {
            topic: Some(topic),
            by_hand,
            ..Self::declared(kind, compare, about)
        }
    }

    /// A fact that only rules and views read. Where a route cannot see it, they do not run.
    pub(super) const fn evidence(topic: Topic, kind: Kind, about: &'static str) -> Self {
        Self::read(topic, kind, Compare::Never, about)
            .optional()
            .unused()
    }

    pub(super) const fn follows(self, follows: &'static [&'static Key]) -> Self {
        Self { follows, ..self }
    }

    pub(super) const fn implied_by(self, follows: &'static [&'static Key]) -> Self {
        Self {
            follows,
            is_implied: true,
            ..self
        }
    }

    pub(super) const fn after(self, after: &'static [&'static Key]) -> Self {
        Self { after, ..self }
    }

    pub(super) const fn or_the_host_s(self, key: &'static Key) -> Self {
        Self {
            from_host: Some(key),
            ..self
        }
    }

    pub(super) const fn within(self, unit: Unit) -> Self {
        Self {
            unit: Some(unit),
            ..self
        }
    }

    pub(super) const fn missing(self, key: &'static Key) -> Self {
        Self {
            missing: Some(key),
            ..self
        }
    }

    pub(super) const fn rolled_up(self, roll_up: RollUp) -> Self {
        Self { roll_up, ..self }
    }

    pub(super) const fn label(self, label: &'static str) -> Self {
        Self {
            label: Some(label),
            ..self
        }
    }

    pub(super) const fn column(
        self,
        header: &'static str,
        order: u8,
        priority: u8,
        shown: Shown,
    ) -> Self {
        Self {
            column: Some(Column {
                header,
                order,
                priority,
                shown,
            }),
            ..self
        }
    }

    pub(super) const fn shown_under(self, key: &'static Key) -> Self {
        Self {
            shown_under: Some(key),
            ..self
        }
    }

    pub(super) const fn by_hand(self, by_hand: ByHand) -> Self {
        Self { by_hand, ..self }
    }

    pub(super) const fn news(self) -> Self {
        Self {
            is_news: true,
            ..self
        }
    }

    pub(super) const fn transient(self) -> Self {
        Self {
            is_transient: true,
            ..self
        }
    }

    pub(super) const fn unused(self) -> Self {
        Self {
            is_unused: true,
            ..self
        }
    }

    pub(super) const fn covers(self, family: Family) -> Self {
        Self {
            covers: Some(family),
            is_unused: true,
            ..self
        }
    }

    pub(super) const fn library(self, name: &'static str) -> Self {
        Self {
            library: Some(name),
            ..self
        }
    }

    pub(super) const fn shadows(self, key: &'static Key) -> Self {
        Self {
            shadows: Some(key),
            ..self
        }
    }

    pub(super) const fn in_cloud(self, in_cloud: InCloud) -> Self {
        Self { in_cloud, ..self }
    }

    pub(super) const fn speed(self) -> Self {
        Self {
            is_speed: true,
            ..self
        }
    }

    pub(super) const fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }
}

/// The priority of a column that is shown only where there is room to spare.
pub const SPARE: u8 = u8::MAX;

/// Declares each key as a constant, and lists them all with their rows in `ROWS`.
macro_rules! rows {
    ($($name:ident $key:literal => $row:expr;)*) => {
        $(pub const $name: &$crate::model::Key = &$crate::model::Key::fixed($key);)*
        pub const ROWS: &[(&$crate::model::Key, Row)] = &[$(($name, $row)),*];
    };
}
pub(super) use rows;
