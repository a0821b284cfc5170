//! Which devices differ from their counterparts on other hosts.
//!
//! Names cannot be trusted to match between hosts, and a host may lack a device for a reason that is
//! reported elsewhere, or is no fault. So a device is odd only where it stands in the place of one
//! with another value.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::judge::case::Case;
use crate::judge::ledger::Majority;
use crate::judge::subject::Subject;
use crate::model::catalog::device::RDMA_BOARD;
use crate::model::{Device, DeviceKind, Key, Node, Version, roll_up};

/// A device's name and board. Another board under the same name is another device.
type Place<'a> = (&'a str, Option<&'a str>);

#[derive(Clone, Copy)]
struct Stated<'a> {
    /// Among the node's devices.
    index: usize,
    place: Place<'a>,
    value: &'a str,
}

/// What one host's devices say of a fact.
struct Outfit<'a> {
    stated: Vec<Stated<'a>>,
    /// The devices that have no value, such as ports that are down.
    silent: Vec<Place<'a>>,
    /// The values alone, sorted.
    values: Vec<&'a str>,
    /// The fact is unknown for some device, as for a GPU that no process has opened yet.
    has_unknown: bool,
}

/// The outfits of the hosts that can be compared device by device. Equal hosts share one.
#[derive(Default)]
pub struct Outfits<'a> {
    distinct: Vec<Outfit<'a>>,
    by_host: HashMap<Subject, usize>,
    is_speed: bool,
}

#[derive(Clone)]
pub struct OddDevice<'a> {
    /// Among the node's devices.
    pub index: usize,
    /// In a tie there is none.
    pub majority: Option<Majority<'a>>,
}

/// A device, and the value that other hosts have in its place.
struct Mismatch<'a> {
    own: Stated<'a>,
    other: &'a str,
    /// How many hosts have the other value.
    votes: usize,
    is_tie: bool,
}

impl<'a> Outfit<'a> {
    /// None where the devices do not add up to the host's own fact, which then has the last word.
    fn of(node: &'a Node, kind: DeviceKind, key: &Key, is_speed: bool) -> Option<Self> {
        node.devices_of(kind).next()?;
        let mut stated = Vec::new();
        let mut silent = Vec::new();
        let of_kind = node
            .devices
            .iter()
            .enumerate()
            .filter(|(_, device)| device.kind == kind);
        for (index, device) in of_kind {
            let place = (device.id.as_str(), device.facts.value(RDMA_BOARD));
            let is_down = kind == DeviceKind::RdmaPort && !device.is_active_port();
            match device.facts.value(key) {
                Some(value) if !(is_speed && is_down) => stated.push(Stated {
                    index,
                    place,
                    value,
                }),
                _ => silent.push(place),
            }
        }
        let mut values: Vec<&str> = stated.iter().map(|device| device.value).collect();
        values.sort_unstable();

        let was_lost =
            |device: &Device| device.facts.lists(key) && !device.facts.get(key).is_known();
        let were_all_lost = node.devices_of(kind).all(was_lost);
        let holds_a_list = values.iter().any(|value| value.contains(','));
        let adds_up = roll_up::distinct(&values).as_deref() == node.facts.value(key);
        (adds_up && !were_all_lost && !holds_a_list).then_some(Self {
            stated,
            silent,
            values,
            has_unknown: node.devices_of(kind).any(was_lost),
        })
    }

    fn places(&self) -> impl Iterator<Item = Place<'a>> {
        let stated = self.stated.iter().map(|device| device.place);
        stated.chain(self.silent.iter().copied())
    }

    fn has_all_places_of(&self, other: &Self) -> bool {
        let own: HashSet<Place> = self.places().collect();
        other.places().all(|place| own.contains(&place))
    }
}

impl<'a> Outfits<'a> {
    pub fn of(case: &Case<'a>, hosts: &[Subject], key: &Key, is_speed: bool) -> Self {
        let mut outfits = Self {
            is_speed,
            ..Self::default()
        };
        let mut devices = hosts
            .iter()
            .flat_map(|host| case.node(*host).devices.iter());
        let Some(Device { kind, .. }) = devices.find(|device| device.facts.lists(key)) else {
            return outfits;
        };
        let mut made = HashMap::new();
        for host in hosts {
            let node = case.node(*host);
            let shared = (Arc::as_ptr(&node.devices).addr(), node.facts.value(key));
            let index = *made.entry(shared).or_insert_with(|| {
                outfits
                    .distinct
                    .push(Outfit::of(node, *kind, key, is_speed)?);
                Some(outfits.distinct.len() - 1)
            });
            outfits.by_host.extend(index.map(|index| (*host, index)));
        }
        outfits
    }

    pub fn has(&self, host: Subject) -> bool {
        self.by_host.contains_key(&host)
    }

    /// Whether some device of this host has to be left out, since its fact is unknown.
    pub fn has_unknown(&self, host: Subject) -> bool {
        let index = self.by_host.get(&host);
        index.is_some_and(|index| self.distinct[*index].has_unknown)
    }
}

/// The hosts whose devices have the same values, under whatever names.
struct Camp<'o, 'a> {
    votes: usize,
    /// The outfit that most of them have, and its votes.
    typical: (&'o Outfit<'a>, usize),
}

/// What the voting hosts have.
struct Poll<'o, 'a> {
    camps: BTreeMap<&'o [&'a str], Camp<'o, 'a>>,
    /// The keys of the two largest camps.
    leaders: Vec<&'o [&'a str]>,
    by_place: HashMap<Place<'a>, BTreeMap<&'a str, usize>>,
}

/// Each of `hosts` that has odd devices, with those devices. Without `voters`, all hosts vote.
pub fn odd_ones<'a>(
    outfits: &Outfits<'a>,
    hosts: &[Subject],
    voters: &[Subject],
) -> Vec<(Subject, Vec<OddDevice<'a>>)> {
    let mut by_outfit: BTreeMap<usize, usize> = BTreeMap::new();
    for voter in if voters.is_empty() { hosts } else { voters } {
        *by_outfit.entry(outfits.by_host[voter]).or_default() += 1;
    }
    let poll = Poll::of(
        by_outfit
            .iter()
            .map(|(index, votes)| (&outfits.distinct[*index], *votes)),
    );

    let mut judged: HashMap<usize, Vec<OddDevice>> = HashMap::new();
    let mut odd_ones = Vec::new();
    for host in hosts {
        let index = outfits.by_host[host];
        let odd = judged.entry(index).or_insert_with(|| {
            let mismatches = poll.mismatches(&outfits.distinct[index]);
            mismatches
                .iter()
                .filter_map(|it| it.blame(outfits.is_speed))
                .collect()
        });
        if !odd.is_empty() {
            odd_ones.push((*host, odd.clone()));
        }
    }
    odd_ones
}

impl<'o, 'a> Poll<'o, 'a> {
    fn of(outfits: impl Iterator<Item = (&'o Outfit<'a>, usize)>) -> Self {
        let mut camps: BTreeMap<&[&str], Camp> = BTreeMap::new();
        let mut by_place: HashMap<Place, BTreeMap<&str, usize>> = HashMap::new();
        for (outfit, votes) in outfits {
            let typical = (outfit, votes);
            let camp = camps
                .entry(&outfit.values)
                .or_insert(Camp { votes: 0, typical });
            camp.votes += votes;
            if votes > camp.typical.1 {
                camp.typical = typical;
            }
            for device in &outfit.stated {
                let in_place = by_place.entry(device.place).or_default();
                *in_place.entry(device.value).or_default() += votes;
            }
        }
        let mut leaders: Vec<&[&str]> = camps.keys().copied().collect();
        leaders.sort_by_key(|values| Reverse(camps[values].votes));
        leaders.truncate(2);
        Self {
            camps,
            leaders,
            by_place,
        }
    }

    fn mismatches(&self, outfit: &Outfit<'a>) -> Vec<Mismatch<'a>> {
        let own_votes = self
            .camps
            .get(&outfit.values[..])
            .map_or(0, |camp| camp.votes);
        let rival = self.leaders.iter().find(|values| **values != outfit.values);
        let Some(rival) = rival.map(|values| &self.camps[values]) else {
            return Vec::new();
        };
        if own_votes > rival.votes {
            return Vec::new();
        }
        let (typical, _) = rival.typical;
        if outfit.has_all_places_of(typical) || typical.has_all_places_of(outfit) {
            return self.by_name(outfit);
        }
        let pairs = unmatched_pairs(outfit, typical).into_iter();
        let mismatches = pairs.map(|(own, other)| Mismatch {
            own,
            other,
            votes: rival.votes,
            is_tie: own_votes == rival.votes,
        });
        mismatches.collect()
    }

    /// Each device against those of its name.
    fn by_name(&self, outfit: &Outfit<'a>) -> Vec<Mismatch<'a>> {
        let mut mismatches: Vec<Mismatch> = Vec::new();
        for mismatch in outfit
            .stated
            .iter()
            .filter_map(|own| self.in_place_of(*own))
        {
            // Two devices that have only swapped their names are no difference.
            let is_swapped =
                |it: &Mismatch| it.own.value == mismatch.other && it.other == mismatch.own.value;
            if let Some(position) = mismatches.iter().position(is_swapped) {
                mismatches.remove(position);
            } else {
                mismatches.push(mismatch);
            }
        }
        mismatches
    }

    fn in_place_of(&self, own: Stated<'a>) -> Option<Mismatch<'a>> {
        let in_place = self.by_place.get(&own.place)?;
        let others = in_place.iter().filter(|(value, _)| **value != own.value);
        let (other, votes) =
            others.max_by_key(|(value, votes)| (**votes, Version::parse(value)))?;
        let own_votes = in_place.get(own.value).copied().unwrap_or(0);
        (own_votes <= *votes).then_some(Mismatch {
            own,
            other,
            votes: *votes,
            is_tie: own_votes == *votes,
        })
    }
}

/// For hosts whose names differ: strikes out devices of equal value, and pairs up what is left.
fn unmatched_pairs<'a>(own: &Outfit<'a>, other: &Outfit<'a>) -> Vec<(Stated<'a>, &'a str)> {
    type Numbered<'a> = (usize, Stated<'a>);
    let comparable = |outfit: &Outfit<'a>, opposite: &Outfit| -> Vec<Numbered<'a>> {
        let numbered = outfit.stated.iter().copied().enumerate();
        numbered
            .filter(|(_, it)| !opposite.silent.contains(&it.place))
            .collect()
    };
    let mut mine = comparable(own, other);
    let mut theirs = comparable(other, own);
    // The likeliest counterparts go first, so that the device that is left over is the right one.
    let likenesses: [fn(&Numbered, &Numbered) -> bool; 4] = [
        |a, b| a.0 == b.0 && a.1.place.1 == b.1.place.1,
        |a, b| a.1.place == b.1.place,
        |a, b| a.1.place.1 == b.1.place.1,
        |_, _| true,
    ];
    for is_alike in likenesses {
        mine.retain(|device| {
            let is_twin = |it: &Numbered| it.1.value == device.1.value && is_alike(device, it);
            let twin = theirs.iter().position(is_twin);
            twin.map(|position| theirs.remove(position)).is_none()
        });
    }
    let pairs = mine.into_iter().zip(theirs);
    pairs
        .map(|((_, own), (_, other))| (own, other.value))
        .collect()
}

impl<'a> Mismatch<'a> {
    fn blame(&self, is_speed: bool) -> Option<OddDevice<'a>> {
        let speeds = Version::parse(self.own.value).zip(Version::parse(self.other));
        let is_decided = match speeds {
            Some((own, other)) if self.is_tie && is_speed && own > other => return None,
            Some(_) => is_speed || !self.is_tie,
            None => !self.is_tie,
        };
        Some(OddDevice {
            index: self.own.index,
            majority: is_decided.then_some(Majority {
                value: Some(self.other),
                size: self.votes,
            }),
        })
    }
}
