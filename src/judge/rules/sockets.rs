//! The interfaces on which NCCL and Gloo would open their sockets.

use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::loopback::is_confined_to_its_node;
use super::rdma::has_collectives;
use super::reach::{Bound, Neighbours, Obstacle};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::env::{
    GLOO_SOCKET_IFNAME, NCCL_COMM_ID, NCCL_SOCKET_FAMILY, NCCL_SOCKET_IFNAME, WORLD_SIZE,
};
use crate::model::catalog::workload::{
    COLLECTED_ENV, GLOO_RUNNING, NET_ADDRESSES, PATH_BOOTSTRAP, PATH_DATA, PATH_GLOO,
};
use crate::model::environment::selects;
use crate::model::network::data::{self, Transport};
use crate::model::network::gloo::{self, Gloo};
use crate::model::network::interfaces::{Address, Interfaces};
use crate::model::network::{Rank, sockets};
use crate::model::{Key, Scope, Unit, catalog, text};

pub const RULES: &[Rule] = &[Rule {
    id: "socket-interface",
    fires: "NCCL or Gloo would find no interface, or in a job on several nodes would take one that the other nodes cannot reach",
    why: "The ranks cannot connect, so the job fails or hangs as it starts.",
    blame: Blame::BROKEN_JOB.within(Unit::Settings),
    check: Check::Communicator(interfaces),
}];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Library {
    Nccl,
    Gloo,
}

impl Library {
    fn name(self) -> &'static str {
        match self {
            Self::Nccl => "NCCL",
            Self::Gloo => "Gloo",
        }
    }

    fn variable(self) -> &'static Key {
        match self {
            Self::Nccl => NCCL_SOCKET_IFNAME,
            Self::Gloo => GLOO_SOCKET_IFNAME,
        }
    }
}

/// What one library of one rank would bind.
struct Pick<'e, 'x> {
    rank: &'x Exam<'e>,
    interfaces: &'x Interfaces<'e>,
    library: Library,
    /// Ranks meet on the first.
    addresses: Vec<Address<'e>>,
    by: Option<&'static Key>,
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn interfaces(ranks: &[Exam]) -> Outcome {
    let seen: Vec<(&Exam, Interfaces)> = ranks
        .iter()
        .filter_map(|rank| Some((rank, rank.go_on(interfaces_of(rank))?)))
        .collect();
    let mut faults = Vec::new();
    for pick in [by_nccl, by_nccl_s_root, by_gloo] {
        let picks: Vec<Pick> = seen
            .iter()
            .filter_map(|(rank, interfaces)| rank.go_on(pick(rank, interfaces)))
            .collect();
        let mut neighbours = Neighbours::default();
        for pick in &picks {
            if let Some(first) = pick.addresses.first() {
                neighbours.add(&pick.bound(*first));
            }
        }
        faults.extend(picks.iter().filter_map(|pick| pick.fault(&neighbours)));
    }
    Ok(faults)
}

/// A process that works alone never starts either library, whatever its image has set.
fn interfaces_of<'e>(rank: &Exam<'e>) -> Result<Interfaces<'e>, Stop> {
    applies_if(rank.glance(COLLECTED_ENV).is_known())?;
    let uses_gloo = rank
        .setting(GLOO_SOCKET_IFNAME)
        .or(rank.setting(GLOO_RUNNING));
    applies_if(has_collectives(rank) || uses_gloo.is_some())?;
    applies_if(rank.spans_nodes() || rank.glance(WORLD_SIZE).number() > Some(1))?;
    let addresses = rank.evidence(NET_ADDRESSES)?;
    Interfaces::of(rank).ok_or_else(|| addresses.does_not_parse("a list of addresses"))
}

fn cannot_tell(library: Library) -> Stop {
    Stop::NotCovered(format!(
        "which interface {} would take depends on an address or a name that the node does not show",
        library.name()
    ))
}

fn by_nccl<'e, 'x>(
    rank: &'x Exam<'e>,
    interfaces: &'x Interfaces<'e>,
) -> Result<Pick<'e, 'x>, Stop> {
    applies_if(has_collectives(rank))?;
    let library = Library::Nccl;
    let mut choice = sockets::transport(rank, interfaces).ok_or(cannot_tell(library))?;
    if let Some(bootstrap) = sockets::bootstrap(rank, interfaces)
        && bootstrap.addresses.is_empty()
    {
        choice = bootstrap;
    }
    // Until a rank runs, its launcher may still name an interface.
    applies_if(choice.by.is_some() || rank.subject.is_process())?;
    if data::transport(rank, rank.node()) != Transport::Sockets {
        choice.addresses.truncate(1);
    }
    let (addresses, by) = (choice.addresses, choice.by);
    Ok(Pick {
        rank,
        interfaces,
        library,
        addresses,
        by,
    })
}

/// `NCCL_COMM_ID` can make the ranks meet on another interface than the one for their data.
fn by_nccl_s_root<'e, 'x>(
    rank: &'x Exam<'e>,
    interfaces: &'x Interfaces<'e>,
) -> Result<Pick<'e, 'x>, Stop> {
    applies_if(rank.setting(NCCL_COMM_ID).is_some())?;
    let for_data = by_nccl(rank, interfaces)?;
    let root = sockets::bootstrap(rank, interfaces).ok_or(Stop::DoesNotApply)?;
    applies_if(root.addresses.first() != for_data.addresses.first())?;
    Ok(Pick {
        addresses: root.addresses,
        by: root.by,
        ..for_data
    })
}

fn by_gloo<'e, 'x>(
    rank: &'x Exam<'e>,
    interfaces: &'x Interfaces<'e>,
) -> Result<Pick<'e, 'x>, Stop> {
    let library = Library::Gloo;
    let is_named = rank.setting(GLOO_SOCKET_IFNAME).is_some();
    applies_if(is_named || rank.setting(GLOO_RUNNING).is_some())?;
    let (addresses, by) = match gloo::choice(rank, interfaces) {
        Some(Gloo::Named(addresses)) => (addresses, Some(GLOO_SOCKET_IFNAME)),
        Some(Gloo::Lacks(_)) => (Vec::new(), Some(GLOO_SOCKET_IFNAME)),
        // `hostname-loopback` goes by where the rank listens.
        Some(Gloo::OfHostName(ip)) if !ip.is_loopback() => (
            vec![interfaces.holding(ip).ok_or(Stop::DoesNotApply)?],
            None,
        ),
        None if is_named => return Err(cannot_tell(library)),
        _ => return Err(Stop::DoesNotApply),
    };
    Ok(Pick {
        rank,
        interfaces,
        library,
        addresses,
        by,
    })
}

impl<'e, 'x> Pick<'e, 'x> {
    fn bound(&self, address: Address<'e>) -> Bound<'e, 'x> {
        Bound {
            node: self.rank.subject.node,
            interfaces: self.interfaces,
            address,
            setting: self.by.and_then(|key| self.rank.setting(key)),
        }
    }

    fn fault(&self, neighbours: &Neighbours<'e>) -> Option<Fault> {
        let fault = match self.addresses[..] {
            [] => self.is_empty(),
            _ if !self.rank.spans_nodes() || is_confined_to_its_node(self.rank) => return None,
            _ => self.is_out_of_reach(neighbours)?,
        };
        let script = "cat /proc/PID/net/route /proc/PID/net/dev";
        Some(
            fault
                .at(self.rank.subject)
                .verify(self.rank.command(script)),
        )
    }

    /// `NCCL_SOCKET_IFNAME=eth2`
    fn setting(&self, key: &Key) -> String {
        let value = self.rank.setting(key).unwrap_or_default();
        format!("{}={value}", catalog::label(Scope::Workload, key))
    }

    fn is_empty(&self) -> Fault {
        let by = self.by.unwrap_or(NCCL_SOCKET_FAMILY);
        let setting = self.setting(by);
        if by == NCCL_COMM_ID {
            let message = format!("no interface is in the subnet of {setting}");
            return Fault::new(Error, message, self.remedy(None)).on(by);
        }
        let value = self.rank.setting(by).unwrap_or_default();
        let named = match gloo::choice(self.rank, self.interfaces) {
            Some(Gloo::Lacks(name)) if self.library == Library::Gloo => {
                self.interfaces.names().find(|it| *it == name)
            }
            _ => self.interfaces.names().find(|it| selects(value, it)),
        };
        let family = self.rank.setting(NCCL_SOCKET_FAMILY);
        let why = match named {
            _ if self.by.is_none() => "leaves no interface".into(),
            Some(name) if !self.interfaces.is_running(name) => {
                format!("names {name}, which is down")
            }
            Some(name) if self.library == Library::Nccl && family.is_some() => {
                format!(
                    "names {name}, which has no address for {}",
                    self.setting(NCCL_SOCKET_FAMILY)
                )
            }
            Some(name) => format!("names {name}, which has no address"),
            None if value.contains(['"', '\'']) => "has its quotes as part of the name".into(),
            None if self.library == Library::Gloo => "names an interface that is not there".into(),
            None => "matches no interface".into(),
        };
        let message = format!("{setting} {why}, so {} cannot start", self.library.name());
        Fault::new(Error, message, self.remedy(None)).on(by)
    }

    fn is_out_of_reach(&self, neighbours: &Neighbours<'e>) -> Option<Fault> {
        let with_obstacle = |(position, address): (usize, &Address<'e>)| {
            let obstacle = neighbours.obstacle(&self.bound(*address))?;
            let is_further = position > 0 && self.library == Library::Nccl;
            // NCCL need not use each further interface, and jobs do run beside idle links and guests.
            let is_a_bridge = address.is_behind_nat() && obstacle != Obstacle::NoLink;
            let counts = !is_further || (is_a_bridge && address.is_ipv4());
            counts.then_some((*address, obstacle, is_further))
        };
        let mut addresses = self.addresses.iter().enumerate();
        let (address, obstacle, is_further) = addresses.find_map(with_obstacle)?;

        let library = self.library.name();
        let root = sockets::bootstrap(self.rank, self.interfaces);
        let meets_elsewhere = root.is_some_and(|it| it.addresses.first() != Some(&address));
        let (verb, shown_on) = match self.library {
            Library::Nccl if is_further => ("send data over", PATH_DATA),
            Library::Nccl if meets_elsewhere => ("connect over", PATH_DATA),
            Library::Nccl => ("meet on", PATH_BOOTSTRAP),
            Library::Gloo => ("meet on", PATH_GLOO),
        };
        let interface = match obstacle {
            Obstacle::OnOtherNodesToo | Obstacle::OnlyIpv6 | Obstacle::Island { .. } => {
                address.to_string()
            }
            _ => address.interface.into(),
        };
        let choice = match self.by {
            Some(key) => format!("{} makes {library} {verb}", self.setting(key)),
            None => format!("{library} would {verb}"),
        };
        let message = format!("{choice} {interface}, {}", obstacle.in_words());
        let may_be_unused =
            self.library == Library::Gloo && self.rank.setting(GLOO_RUNNING).is_none();
        let severity = if is_further || may_be_unused {
            Warning
        } else {
            obstacle.severity()
        };
        let fault = Fault::new(severity, message, self.remedy(Some(address.interface)));
        Some(fault.on(self.by.unwrap_or(shown_on)))
    }

    fn remedy(&self, unfit: Option<&str>) -> String {
        if self.by == Some(NCCL_COMM_ID) {
            return "Give NCCL_COMM_ID an address in a subnet that all nodes are in, or unset it."
                .into();
        }
        if self.by.is_none()
            && self.library == Library::Nccl
            && self.rank.setting(NCCL_SOCKET_FAMILY).is_some()
        {
            return "Unset NCCL_SOCKET_FAMILY, or give the nodes addresses of that family. Then restart the job.".into();
        }
        let variable = catalog::label(Scope::Workload, self.library.variable());
        let outward = self.interfaces.outward().into_iter().map(|it| it.interface);
        let others: Vec<&str> = outward.filter(|name| Some(*name) != unfit).collect();
        if others.is_empty() {
            return "Give the ranks a network that all nodes share, such as the host's, and restart the job.".into();
        }
        format!(
            "Set {variable} to an interface that reaches the other nodes, and restart the job. The rank has {}.",
            text::some_of(others)
        )
    }
}
