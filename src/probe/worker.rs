//! The facts of one process of a group.

use super::environment;
use super::evidence::Section;
use super::installed::{read_efa, version_in_name};
use super::nccl::Library;
use super::process::Member;
use super::workload::Group;
use super::{distinct, python};
use crate::model::{Fact, Facts, Scope};

type Reader<'a> = fn(&Library<'a>) -> Fact;

const MAPS: &str = "/proc/PID/maps";
const CAP_IPC_LOCK: u64 = 1 << 14;

impl<'g, 'a> Group<'g, 'a> {
    pub fn facts(&self, member: &Member<'a>, predicted: bool) -> Facts {
        let mut facts = self.plan.unknown_facts(
            Scope::Workload,
            "the process has overwritten its environment with its title",
        );
        self.read_nccl(member, predicted, &mut facts);
        if let Some(environment) = &member.environment {
            let nccl = facts.get("nccl.version").version();
            environment.read(
                self.sections,
                nccl.as_ref(),
                self.plan,
                predicted,
                &mut facts,
            );
        }
        self.read_plugin(member, predicted, &mut facts);
        self.read_cuda(member, predicted, &mut facts);
        self.read_surroundings(member, predicted, &mut facts);
        python::read(self.sections, member, self.plan, predicted, &mut facts);
        facts.set(
            "nccl.profile",
            environment::closest_profile(self.sections, &facts),
        );
        facts
    }

    fn mapped(&self, path: &'a str) -> Library<'g> {
        let section = self.all("mapped").find(|section| section.argument == path);
        section.map_or(Library::unreadable(path), |section| {
            self.marks.library(section)
        })
    }

    /// The section of this kind for the first file called `name` where the loader would look.
    fn on_search_path(
        &self,
        kind: &'static str,
        member: &Member,
        name: &str,
    ) -> Option<&'g Section<'a>> {
        let find = |path: &str| self.all(kind).find(|section| section.argument == path);
        if name.starts_with('/') {
            return find(name);
        }
        let own = member
            .environment
            .iter()
            .flat_map(|environment| environment.paths("LD_LIBRARY_PATH"));
        let system = self
            .all("loader-dirs")
            .flat_map(|section| section.lines.iter().copied());
        own.chain(system)
            .find_map(|folder| find(&format!("{folder}/{name}")))
    }

    fn read_nccl(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let copies = || {
            self.all("copy")
                .filter(|section| section.argument.ends_with("/libnccl.so.2"))
        };
        let nccl = if predicted {
            // A wheel's framework finds its own copy even where the loader has none.
            self.on_search_path("copy", member, "libnccl.so.2")
                .or_else(|| copies().next())
                .map(|section| self.marks.library(section))
        } else {
            member
                .library("libnccl.so")
                .or_else(|| member.library("libtorch_cuda.so"))
                .map(|path| self.mapped(path))
        };
        let absent = Fact::absent(if predicted {
            "the library search path"
        } else {
            MAPS
        });
        let of = |library: Option<Library<'g>>, read: fn(&Library<'g>) -> Fact| {
            library
                .as_ref()
                .map_or(absent.clone(), read)
                .predicted_if(predicted)
        };
        facts.set("nccl.version", of(nccl, Library::version));
        facts.set("nccl.cuda", of(nccl, Library::built_for_cuda));
        facts.set("nccl.accepted_abis", of(nccl, Library::accepted_abis));
        facts.set(
            "rccl.version",
            of(
                member.library("librccl.so").map(|path| self.mapped(path)),
                Library::version,
            ),
        );

        let loaded = facts.value("nccl.version").map(String::from);
        let others = copies()
            .map(|section| self.marks.library(section))
            .filter_map(|copy| {
                let version = copy.version().value()?.to_owned();
                loaded
                    .as_ref()
                    .is_some_and(|loaded| *loaded != version)
                    .then(|| format!("{version} at {}", copy.path))
            });
        facts.set(
            "nccl.shadowed",
            Fact::found(distinct(others), "the library search path").predicted_if(predicted),
        );
    }

    /// NCCL opens its plugin late, and closes one that it cannot use, so one that is not mapped is looked for as NCCL would.
    fn read_plugin(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let mut mapped: Vec<Library> = member
            .libraries("libnccl-net")
            .map(|path| self.mapped(path))
            .collect();
        // NCCL itself talks only to TCPXO's shim, which loads the rest.
        mapped.sort_by_key(|plugin| {
            (
                plugin.abi_numbers().is_empty(),
                plugin.path.contains("_internal"),
                plugin.path,
            )
        });
        let names: Vec<String> = match facts.value("env.NCCL_NET_PLUGIN") {
            None | Some("") => vec!["libnccl-net.so".into()],
            Some(list) => list
                .split(',')
                .filter(|name| *name != "none")
                .flat_map(|name| [name.into(), format!("libnccl-net-{name}.so")])
                .collect(),
        };
        let findable = || {
            names
                .iter()
                .find_map(|name| self.on_search_path("copy", member, name))
        };
        let has_nccl = !facts.get("nccl.version").is_absent();
        let plugin = mapped.first().copied().or_else(|| {
            findable()
                .filter(|_| has_nccl)
                .map(|section| self.marks.library(section))
        });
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
                    Fact::absent("the process's mappings and its library search path")
                        .predicted_if(predicted),
                ),
            }
        }
    }

    fn read_cuda(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let path_of = |prefix: &str, sonames: &[&str]| {
            let link = || {
                sonames
                    .iter()
                    .find_map(|name| self.on_search_path("link", member, name))
            };
            let linked = || {
                Some(format!(
                    "{}/{}",
                    link()?.argument.rsplit_once('/')?.0,
                    link()?.lines.first()?
                ))
            };
            if predicted {
                linked()
            } else {
                member.library(prefix).map(String::from)
            }
        };
        let libraries = [
            (
                "cuda.driver_library",
                path_of("libcuda.so", &["libcuda.so.1"]),
                None,
            ),
            (
                "cuda.runtime",
                path_of(
                    "libcudart",
                    &["libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"],
                ),
                Some("nvidia-cuda-runtime"),
            ),
            (
                "cudnn.version",
                path_of("libcudnn.so", &[]),
                Some("nvidia-cudnn"),
            ),
        ];
        for (key, path, wheel) in libraries {
            let fact = path.map_or(Fact::absent(MAPS), |path| {
                let from_wheel =
                    wheel.and_then(|wheel| python::wheel_version(self.sections, &path, wheel));
                let major_only = || {
                    Some(Fact::present(
                        path.rsplit_once(".so.")?.1.split(' ').next()?,
                        &path,
                    ))
                };
                let in_name =
                    Some(version_in_name(&path)).filter(|fact| fact.is_known() || wheel.is_none());
                from_wheel
                    .or(in_name)
                    .or_else(major_only)
                    .unwrap_or_else(|| version_in_name(&path))
            });
            facts.set(key, fact.predicted_if(predicted));
        }
        let files = member
            .mapped
            .iter()
            .filter(|path| !path.starts_with("/dev/"));
        facts.set(
            "libraries.replaced",
            Fact::found(
                distinct(files.filter_map(|path| path.strip_suffix(" (deleted)"))),
                MAPS,
            ),
        );
    }

    fn read_surroundings(&self, member: &Member<'a>, predicted: bool, facts: &mut Facts) {
        let process = self.table.get(member.pid);
        let ended = || Fact::unknown("the process ended while it was read");
        let memlock = process
            .and_then(|process| process.memlock)
            .map(|limit| Fact::present(limit, "/proc/PID/limits"));
        facts.set(
            "limit.memlock",
            memlock.unwrap_or_else(ended).predicted_if(predicted),
        );
        let capabilities = process.and_then(|process| process.capabilities);
        let may_lock = capabilities
            .map(|held| Fact::present((held & CAP_IPC_LOCK != 0).to_string(), "/proc/PID/status"));
        facts.set(
            "cap.ipc_lock",
            may_lock.unwrap_or_else(ended).predicted_if(predicted),
        );

        let lines: Vec<&str> = self
            .all("surroundings")
            .flat_map(|section| section.lines.iter().copied())
            .collect();
        read_efa(&lines, facts);
        // The last mount covers the others. One without a size may take half of the memory.
        let mount = lines
            .iter()
            .rfind(|line| line.split(' ').nth(1) == Some("/dev/shm"));
        let kib = mount.and_then(|line| {
            line.split([',', ' ']).find_map(|option| {
                option
                    .strip_prefix("size=")?
                    .strip_suffix('k')?
                    .parse::<u64>()
                    .ok()
            })
        });
        let size = kib
            .map(|kib| kib.saturating_mul(1024).to_string())
            .or(mount.map(|_| "unlimited".into()));
        facts.set("shm.size", Fact::found(size, "/proc/PID/mounts"));
    }
}
