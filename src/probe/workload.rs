//! From one group of processes to workloads and their facts.

use std::collections::{BTreeMap, BTreeSet};

use super::environment::{self, Environment};
use super::evidence::{Evidence, Section};
use super::installed::{read_efa, version_in_name};
use super::nccl::{Library, Marks};
use super::process::{self, Member, Table};
use super::{Seen, View, cgroup, distinct, python};
use crate::model::catalog::{self, Compare};
use crate::model::{Fact, Facts, ReadPlan, Scope};

type Reader<'a> = fn(&Library<'a>) -> Fact;

const MAPS: &str = "/proc/PID/maps";
const CAP_IPC_LOCK: u64 = 1 << 14;

/// They use a GPU, and are no workload. As the kernel cuts them, to 15 bytes.
const DAEMONS: &[&str] = &[
    "nv-hostengine",
    "dcgm-exporter",
    "nvidia-persiste",
    "nv-fabricmanage",
    "nvidia-device-p",
    "nvidia-gpu-devi",
    "nvidia-cuda-mps",
    "nvidia-imex",
    "nvidia-smi",
    "gpu-feature-dis",
    "tcpgpudmarxd",
    "fastrak_gpumem_",
    "slurmd",
    "slurmstepd",
    "nvtop",
    "Xorg",
];

struct Group<'g, 'a> {
    sections: &'g [Section<'a>],
    marks: &'g Marks<'a>,
    table: &'g Table<'a>,
    plan: &'g ReadPlan,
}

pub fn read_all(evidence: &Evidence, table: &Table, plan: &ReadPlan, view: &View) -> Vec<Seen> {
    let marks = Marks::collect(&evidence.sections);
    let groups = evidence.sections.split(|section| section.name == "workload").skip(1);
    let whole = groups
        .filter_map(|sections| Some(&sections[..sections.iter().position(|section| section.name == "workload-end")?]));
    whole.flat_map(|sections| Group { sections, marks: &marks, table, plan }.workloads(view)).collect()
}

impl<'g, 'a> Group<'g, 'a> {
    fn all(&self, name: &'static str) -> impl Iterator<Item = &'g Section<'a>> + use<'g, 'a> {
        self.sections.iter().filter(move |section| section.name == name)
    }

    fn members(&self) -> Vec<Member<'a>> {
        let member = |maps: &Section<'a>| {
            let environ = self.all("environ").find(|section| section.argument == maps.argument);
            Some(Member {
                pid: maps.argument.parse().ok()?,
                mapped: maps.lines.iter().filter_map(|line| Some(&line[line.find('/')?..])).collect(),
                environment: environ.and_then(|section| Environment::parse(&section.lines)),
            })
        };
        self.all("maps").filter_map(member).collect()
    }

    fn workloads(&self, view: &View) -> Vec<Seen> {
        let members = self.members();
        let is_daemon =
            |member: &Member| self.table.get(member.pid).is_some_and(|process| DAEMONS.contains(&process.name));
        let users: Vec<&Member> =
            members.iter().filter(|member| member.uses_accelerator() && !is_daemon(member)).collect();
        if *view == View::Host {
            return self
                .separate_jobs(&users)
                .iter()
                .filter_map(|job| self.seen(&process::workers(job, self.table), false, view))
                .collect();
        }
        if !users.is_empty() {
            return self.seen(&process::workers(&users, self.table), false, view).into_iter().collect();
        }
        // What the container started last has the most of what its launcher sets up.
        let depth = |member: &&Member| {
            (member.environment.is_some(), !self.table.is_visitor(member.pid), self.table.ancestors(member.pid).count())
        };
        members.iter().max_by_key(depth).and_then(|member| self.seen(&[member], true, view)).into_iter().collect()
    }

    /// One cgroup of a plain host can hold unrelated programs. Ranks of one launch share a rendezvous, or a parent.
    fn separate_jobs<'m>(&self, users: &[&'m Member<'a>]) -> Vec<Vec<&'m Member<'a>>> {
        let mut jobs: BTreeMap<String, Vec<&Member>> = BTreeMap::new();
        for member in users {
            let above = self.table.ancestors(member.pid).filter_map(|pid| users.iter().find(|user| user.pid == pid));
            let top = above.last().unwrap_or(member);
            let variable = |name| top.environment.as_ref().and_then(|environment| environment.get(name));
            let process = self.table.get(top.pid);
            let key = if let Some(job) = variable("SLURM_JOB_ID") {
                format!("slurm {job} {:?}", variable("SLURM_STEP_ID"))
            } else if top.environment.as_ref().and_then(Environment::rank).is_some() {
                let rendezvous = variable("MASTER_ADDR").map(|address| (address, variable("MASTER_PORT")));
                format!(
                    "ranks {rendezvous:?} {:?}",
                    process.filter(|_| rendezvous.is_none()).map(|process| (process.parent, process.name))
                )
            } else {
                format!("process {}", top.pid)
            };
            jobs.entry(key).or_default().push(member);
        }
        jobs.into_values().collect()
    }

    fn seen(&self, workers: &[&Member<'a>], predicted: bool, view: &View) -> Option<Seen> {
        let first = workers.first()?;
        let process = self.table.get(first.pid)?;
        let slurm_job = cgroup::slurm_job(&process.cgroups).or_else(|| first.environment.as_ref()?.get("SLURM_JOB_ID"));
        Some(Seen {
            container_id: cgroup::container_id(&process.cgroups).map(Into::into),
            slurm_job: slurm_job.map(Into::into),
            name: process.name.into(),
            pid: process.inner_pid.or(Some(first.pid)).filter(|_| !predicted),
            host_pid: Some(first.pid).filter(|_| view.is_host() && !predicted),
            rank: first.environment.as_ref().and_then(Environment::rank),
            workers: workers.len(),
            facts: merge_workers(&workers.iter().map(|worker| self.facts(worker, predicted)).collect::<Vec<_>>()),
        })
    }

    fn facts(&self, member: &Member<'a>, predicted: bool) -> Facts {
        let mut facts = super::unknown_facts(
            Scope::Workload,
            self.plan,
            "the process has overwritten its environment with its title",
        );
        self.read_nccl(member, predicted, &mut facts);
        if let Some(environment) = &member.environment {
            let nccl = facts.get("nccl.version").version();
            environment.read(self.sections, nccl.as_ref(), self.plan, predicted, &mut facts);
        }
        self.read_plugin(member, predicted, &mut facts);
        self.read_cuda(member, predicted, &mut facts);
        self.read_surroundings(member, predicted, &mut facts);
        python::read(self.sections, member, self.plan, predicted, &mut facts);
        facts.set("nccl.profile", environment::closest_profile(self.sections, &facts));
        facts
    }

    fn mapped(&self, path: &'a str) -> Library<'g> {
        let section = self.all("mapped").find(|section| section.argument == path);
        section.map_or(Library::unreadable(path), |section| self.marks.library(section))
    }

    /// The section of this kind for the first file called `name` where the loader would look.
    fn on_search_path(&self, kind: &'static str, member: &Member, name: &str) -> Option<&'g Section<'a>> {
        let find = |path: &str| self.all(kind).find(|section| section.argument == path);
        if name.starts_with('/') {
            return find(name);
        }
        let own = member.environment.iter().flat_map(|environment| environment.paths("LD_LIBRARY_PATH"));
        let system = self.all("loader-dirs").flat_map(|section| section.lines.iter().copied());
        own.chain(system).find_map(|folder| find(&format!("{folder}/{name}")))
    }

    fn read_nccl(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let copies = || self.all("copy").filter(|section| section.argument.ends_with("/libnccl.so.2"));
        let nccl = if predicted {
            // A wheel's framework finds its own copy even where the loader has none.
            self.on_search_path("copy", member, "libnccl.so.2")
                .or_else(|| copies().next())
                .map(|section| self.marks.library(section))
        } else {
            member.library("libnccl.so").or_else(|| member.library("libtorch_cuda.so")).map(|path| self.mapped(path))
        };
        let absent = Fact::absent(if predicted { "the library search path" } else { MAPS });
        let of = |library: Option<Library<'g>>, read: fn(&Library<'g>) -> Fact| {
            library.as_ref().map_or(absent.clone(), read).predicted_if(predicted)
        };
        facts.set("nccl.version", of(nccl, Library::version));
        facts.set("nccl.cuda", of(nccl, Library::built_for_cuda));
        facts.set("nccl.accepted_abis", of(nccl, Library::accepted_abis));
        facts.set("rccl.version", of(member.library("librccl.so").map(|path| self.mapped(path)), Library::version));

        let loaded = facts.value("nccl.version").map(String::from);
        let others = copies().map(|section| self.marks.library(section)).filter_map(|copy| {
            let version = copy.version().value()?.to_owned();
            loaded.as_ref().is_some_and(|loaded| *loaded != version).then(|| format!("{version} at {}", copy.path))
        });
        facts.set("nccl.shadowed", Fact::found(distinct(others), "the library search path").predicted_if(predicted));
    }

    /// NCCL opens its plugin late, and closes one that it cannot use, so one that is not mapped is looked for as NCCL would.
    fn read_plugin(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let mut mapped: Vec<Library> = member.libraries("libnccl-net").map(|path| self.mapped(path)).collect();
        // NCCL itself talks only to TCPXO's shim, which loads the rest.
        mapped.sort_by_key(|plugin| (plugin.abi_numbers().is_empty(), plugin.path.contains("_internal"), plugin.path));
        let names: Vec<String> = match facts.value("env.NCCL_NET_PLUGIN") {
            None | Some("") => vec!["libnccl-net.so".into()],
            Some(list) => list
                .split(',')
                .filter(|name| *name != "none")
                .flat_map(|name| [name.into(), format!("libnccl-net-{name}.so")])
                .collect(),
        };
        let findable = || names.iter().find_map(|name| self.on_search_path("copy", member, name));
        let has_nccl = !facts.get("nccl.version").is_absent();
        let plugin = mapped
            .first()
            .copied()
            .or_else(|| findable().filter(|_| has_nccl).map(|section| self.marks.library(section)));
        let readers: [(&str, Reader<'g>); 3] = [
            ("nccl.plugin_abis", Library::abis),
            ("nccl.plugin_abi", Library::highest_abi),
            ("nccl.plugin_version", Library::plugin_version),
        ];
        for (key, read) in readers {
            match &plugin {
                Some(plugin) => facts.set(key, read(plugin).predicted_if(mapped.is_empty())),
                // Without the environment, the search path is not known.
                None if has_nccl && member.environment.is_none() => {}
                None => facts.set(
                    key,
                    Fact::absent("the process's mappings and its library search path").predicted_if(predicted),
                ),
            }
        }
    }

    fn read_cuda(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let path_of = |prefix: &str, sonames: &[&str]| {
            let link = || sonames.iter().find_map(|name| self.on_search_path("link", member, name));
            let linked = || Some(format!("{}/{}", link()?.argument.rsplit_once('/')?.0, link()?.lines.first()?));
            if predicted { linked() } else { member.library(prefix).map(String::from) }
        };
        let libraries = [
            ("cuda.driver_library", path_of("libcuda.so", &["libcuda.so.1"]), None),
            (
                "cuda.runtime",
                path_of("libcudart", &["libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"]),
                Some("nvidia-cuda-runtime"),
            ),
            ("cudnn.version", path_of("libcudnn.so", &[]), Some("nvidia-cudnn")),
        ];
        for (key, path, wheel) in libraries {
            let fact = path.map_or(Fact::absent(MAPS), |path| {
                let from_wheel = wheel.and_then(|wheel| python::wheel_version(self.sections, &path, wheel));
                let major_only = || Some(Fact::present(path.rsplit_once(".so.")?.1.split(' ').next()?, &path));
                let in_name = Some(version_in_name(&path)).filter(|fact| fact.is_known() || wheel.is_none());
                from_wheel.or(in_name).or_else(major_only).unwrap_or_else(|| version_in_name(&path))
            });
            facts.set(key, fact.predicted_if(predicted));
        }
        let files = member.mapped.iter().filter(|path| !path.starts_with("/dev/"));
        facts.set(
            "libraries.replaced",
            Fact::found(distinct(files.filter_map(|path| path.strip_suffix(" (deleted)"))), MAPS),
        );
    }

    fn read_surroundings(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let process = self.table.get(member.pid);
        let ended = || Fact::unknown("the process ended while it was read");
        let memlock = process.and_then(|process| process.memlock).map(|limit| Fact::present(limit, "/proc/PID/limits"));
        facts.set("limit.memlock", memlock.unwrap_or_else(ended).predicted_if(predicted));
        let capabilities = process.and_then(|process| process.capabilities);
        let may_lock =
            capabilities.map(|held| Fact::present((held & CAP_IPC_LOCK != 0).to_string(), "/proc/PID/status"));
        facts.set("cap.ipc_lock", may_lock.unwrap_or_else(ended).predicted_if(predicted));

        let lines: Vec<&str> = self.all("surroundings").flat_map(|section| section.lines.iter().copied()).collect();
        read_efa(&lines, facts);
        // The last mount covers the others. One without a size may take half of the memory.
        let mount = lines.iter().rfind(|line| line.split(' ').nth(1) == Some("/dev/shm"));
        let kib = mount.and_then(|line| {
            line.split([',', ' '])
                .find_map(|option| option.strip_prefix("size=")?.strip_suffix('k')?.parse::<u64>().ok())
        });
        let size = kib.map(|kib| kib.saturating_mul(1024).to_string()).or(mount.map(|_| "unlimited".into()));
        facts.set("shm.size", Fact::found(size, "/proc/PID/mounts"));
    }
}

/// The first worker's facts, with every value where workers disagree on something that is compared.
fn merge_workers(workers: &[Facts]) -> Facts {
    let mut merged = workers.first().cloned().unwrap_or_default();
    let keys: BTreeSet<&str> = workers.iter().flat_map(Facts::iter).map(|(key, _)| key).collect();
    for key in keys {
        let facts: Vec<&Fact> = workers.iter().map(|facts| facts.get(key)).collect();
        let values: BTreeSet<&str> =
            facts.iter().filter(|fact| fact.is_known()).map(|fact| fact.value().unwrap_or("(absent)")).collect();
        let present = facts.iter().find(|fact| fact.value().is_some());
        if catalog::compare(Scope::Workload, key) == Compare::Never {
            // A fault in any worker is the workload's.
            if let Some(fact) = present.filter(|_| key == "libraries.replaced") {
                merged.set(key, (*fact).clone());
            }
        } else if let Some(unknown) = facts.iter().find(|fact| !fact.is_known()).filter(|_| values.len() < 2) {
            merged.set(key, (*unknown).clone());
        } else if let Some(fact) = present.filter(|_| values.len() > 1) {
            merged.set(key, Fact::present(Vec::from_iter(values).join(Fact::WORKERS_DISAGREE), fact.origin()));
        }
    }
    merged
}
