//! The NCCL, net plugin and CUDA that one process has loaded, or would load.

use super::environment::Environment;
use super::mappings::Mappings;
use super::python::Sites;
use crate::model::catalog::{env, workload};
use crate::model::roll_up::distinct;
use crate::model::{Fact, Facts, Family, Plugin, Usage};
use crate::probe::evidence::{Evidence, Section};
use crate::probe::libraries::{Library, Scans};
use crate::probe::part::Part;
use crate::probe::values::version_in_name;

const MAPS: &str = "/proc/PID/maps";
const SEARCH_PATH: &str = "the library search path";
const NCCL: &str = "libnccl.so.2";

pub struct Loader<'a> {
    group: Evidence<'a>,
    scans: &'a Scans<'a>,
    mappings: Mappings<'a>,
    sites: Option<&'a Sites<'a>>,
    /// Where the dynamic loader would look, in order.
    search_path: Vec<&'a str>,
    knows_search_path: bool,
    /// The process does not use an accelerator yet.
    is_prediction: bool,
}

impl<'a> Loader<'a> {
    pub fn new(
        group: Evidence<'a>,
        scans: &'a Scans<'a>,
        mappings: Mappings<'a>,
        environment: Option<&Environment<'a>>,
        sites: Option<&'a Sites<'a>>,
    ) -> Self {
        let own = environment
            .into_iter()
            .flat_map(|environment| environment.folders("LD_LIBRARY_PATH"));
        Self {
            group,
            scans,
            mappings,
            sites,
            search_path: own
                .chain(group.lines(Part::LoaderDirs).iter().copied())
                .collect(),
            knows_search_path: environment.is_some(),
            is_prediction: mappings.usage() == Usage::None,
        }
    }

    /// The folders in which a profile counts as the process's own.
    pub fn profile_folders(&self) -> Vec<&'a str> {
        let of_plugins = self
            .mappings
            .libraries("libnccl-net")
            .filter_map(|path| Some(path.rsplit_once('/')?.0));
        of_plugins.chain(self.search_path.iter().copied()).collect()
    }

    fn mapped(&self, path: &'a str) -> Library<'a> {
        self.group
            .about(Part::Mapped, path)
            .map_or(Library::unreadable(path), |section| {
                self.scans.library(section)
            })
    }

    /// The section of this part for each file called `name` that the loader could find, in order.
    fn findable(&self, part: Part, name: &str) -> Vec<&'a Section<'a>> {
        if name.starts_with('/') {
            return Vec::from_iter(self.group.about(part, name));
        }
        self.search_path
            .iter()
            .filter_map(|folder| self.group.about(part, &format!("{folder}/{name}")))
            .collect()
    }

    /// A wheel's framework finds the copy in its own environment without the loader's help.
    fn nccl_wheels(&self) -> impl Iterator<Item = &'a Section<'a>> {
        let sites = self.sites.into_iter().flat_map(Sites::folders);
        sites.filter_map(|site| {
            self.group
                .about(Part::Copy, &format!("{site}/nvidia/nccl/lib/{NCCL}"))
        })
    }

    /// Returns the library that it read.
    pub fn read_nccl(&self, facts: &mut Facts) -> Option<Library<'a>> {
        let copies = self
            .findable(Part::Copy, NCCL)
            .into_iter()
            .chain(self.nccl_wheels());
        let copies: Vec<Library> = copies.map(|section| self.scans.library(section)).collect();
        let mapped = self
            .mappings
            .library("libnccl.so")
            .or_else(|| self.mappings.library("libtorch_cuda.so"));
        // Only JAX's CUDA build brings NCCL, and it may not have needed it yet.
        let is_still_to_load =
            mapped.is_none() && self.mappings.loads_lazily() && self.has_wheel("jax-cuda");
        let is_prediction = self.is_prediction || is_still_to_load;
        let nccl = if is_prediction {
            copies.first().copied()
        } else {
            mapped.map(|path| self.mapped(path))
        };
        let rccl = self
            .mappings
            .library("librccl.so")
            .map(|path| self.mapped(path));

        let absent = Fact::absent(if is_prediction { SEARCH_PATH } else { MAPS });
        let version = nccl.as_ref().map(Library::version);
        let shadowed = copies.iter().filter_map(|copy| {
            let own = version.as_ref()?.value()?;
            let other = copy.version();
            other
                .value()
                .filter(|other| *other != own)
                .map(|other| format!("{other} at {}", copy.path))
        });
        let shadowed = Fact::found(distinct(shadowed), SEARCH_PATH);
        for (key, fact) in [
            (workload::NCCL_VERSION, version),
            (
                workload::NCCL_CUDA,
                nccl.as_ref().map(Library::built_for_cuda),
            ),
            (
                workload::NCCL_ACCEPTED_ABIS,
                nccl.as_ref().map(Library::accepted_abis),
            ),
            (workload::NCCL_SHADOWED, Some(shadowed)),
        ] {
            facts.set(
                key,
                fact.unwrap_or_else(|| absent.clone())
                    .predicted_if(is_prediction),
            );
        }
        let rccl = rccl.map_or(absent, |rccl| rccl.version());
        facts.set(
            workload::RCCL_VERSION,
            rccl.predicted_if(self.is_prediction),
        );
        nccl
    }

    fn has_wheel(&self, prefix: &str) -> bool {
        self.sites
            .is_some_and(|sites| sites.has_distribution(prefix))
    }

    /// The script looks for the process's variables only in an NCCL that is newer than our list of them.
    pub fn read_known_variables(&self, nccl: Library, facts: &mut Facts) {
        let Some(known) = nccl
            .file
            .and_then(|file| self.group.about(Part::KnownVariables, file))
        else {
            return;
        };
        let set = facts
            .family(Family::Variable)
            .filter(|(_, fact)| fact.value().is_some());
        let own = distinct(
            set.map(|(name, _)| name)
                .filter(|name| known.lines.contains(name)),
        );
        facts.set(workload::NCCL_KNOWN_VARIABLES, Fact::found(own, nccl.path));
    }

    /// NCCL opens its plugin late, and closes one that it cannot use, so one that is not mapped is
    /// looked for as NCCL would.
    pub fn read_plugin(&self, facts: &mut Facts) {
        let all_mapped: Vec<Library> = self
            .mappings
            .libraries("libnccl-net")
            .map(|path| self.mapped(path))
            .collect();
        // NCCL itself talks only to TCPXO's shim, which loads the rest.
        let mapped = all_mapped.iter().copied().min_by_key(|plugin| {
            (
                plugin.abi_numbers().is_empty(),
                plugin.path.contains("_internal"),
                plugin.path,
            )
        });
        let nccl = facts.get(workload::NCCL_VERSION);
        let would_look = mapped.is_none() && !nccl.is_absent();
        if would_look && !self.knows_search_path {
            return;
        }
        let plugin = if would_look {
            self.findable_plugin(facts.value(env::NCCL_NET_PLUGIN))
        } else {
            mapped
        };
        let is_prediction = mapped.is_none() && (plugin.is_some() || nccl.is_predicted());
        let absent = || Fact::absent("the process's mappings and its library search path");
        let all = all_mapped.iter().chain(&plugin);
        let names = distinct(all.filter_map(Library::plugin).map(Plugin::name));
        if let Some((names, plugin)) = names.zip(plugin) {
            let fact = Fact::present(names, plugin.path).predicted_if(is_prediction);
            facts.set(workload::NCCL_PLUGIN, fact);
        }
        for (key, fact) in [
            (
                workload::NCCL_PLUGIN_ABIS,
                plugin.as_ref().map(Library::abis),
            ),
            (
                workload::NCCL_PLUGIN_ABI,
                plugin.as_ref().map(Library::highest_abi),
            ),
            (
                workload::NCCL_PLUGIN_VERSION,
                plugin.as_ref().map(Library::plugin_version),
            ),
        ] {
            facts.set(key, fact.unwrap_or_else(absent).predicted_if(is_prediction));
        }
    }

    fn findable_plugin(&self, setting: Option<&str>) -> Option<Library<'a>> {
        let names: Vec<String> = match setting {
            None | Some("") => vec!["libnccl-net.so".into()],
            Some(list) => {
                let named = list
                    .split(',')
                    .filter(|name| !name.eq_ignore_ascii_case("none"));
                named
                    .flat_map(|name| [name.into(), format!("libnccl-net-{name}.so")])
                    .collect()
            }
        };
        let first = names
            .iter()
            .flat_map(|name| self.findable(Part::Copy, name))
            .next()?;
        Some(self.scans.library(first))
    }

    pub fn read_cuda(&self, facts: &mut Facts) {
        let absent = || Fact::absent(MAPS);
        let driver = self.path_of("libcuda.so", &["libcuda.so.1"]);
        let driver = driver.map_or_else(absent, |path| version_in_name(&path));
        facts.set(
            workload::CUDA_DRIVER_LIBRARY,
            driver.predicted_if(self.is_prediction),
        );

        let runtime = self.path_of(
            "libcudart",
            &["libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"],
        );
        let cudnn = self.path_of("libcudnn.so", &[]);
        for (key, path, wheel) in [
            (workload::CUDA_RUNTIME, runtime, "nvidia-cuda-runtime"),
            (workload::CUDNN_VERSION, cudnn, "nvidia-cudnn"),
        ] {
            let fact = match path {
                Some(path) => self.version_of(&path, wheel),
                None => self.still_to_load(wheel).unwrap_or_else(absent),
            };
            facts.set(key, fact.predicted_if(self.is_prediction));
        }
        let files = self
            .mappings
            .paths()
            .filter(|path| !path.starts_with("/dev/"));
        let replaced = distinct(files.filter_map(|path| path.strip_suffix(" (deleted)")));
        facts.set(workload::LIBRARIES_REPLACED, Fact::found(replaced, MAPS));
    }

    /// The mapped library, or for a prediction the file that the first of these links leads to.
    fn path_of(&self, prefix: &str, links: &[&str]) -> Option<String> {
        if !self.is_prediction {
            return self.mappings.library(prefix).map(String::from);
        }
        let link = links
            .iter()
            .flat_map(|name| self.findable(Part::Link, name))
            .next()?;
        let (folder, _) = link.argument.rsplit_once('/')?;
        Some(format!("{folder}/{}", link.lines.first()?))
    }

    /// The version of the wheel that JAX will load a library from.
    fn still_to_load(&self, wheel: &str) -> Option<Fact> {
        if !self.mappings.loads_lazily() || !self.has_wheel("jax-cuda") {
            return None;
        }
        let sites = self.sites?;
        let version = distinct(sites.wheel_versions(wheel, None))?;
        Some(Fact::present(version, sites.folders().next()?).predicted_if(true))
    }

    /// A wheel names its libraries by their major version alone, so its own version says more.
    fn version_of(&self, path: &str, wheel: &str) -> Fact {
        let in_name = version_in_name(path);
        let Some(suffix) = path
            .rsplit_once(".so.")
            .and_then(|(_, suffix)| suffix.split(' ').next())
        else {
            return in_name;
        };
        let major = suffix.split('.').next().unwrap_or(suffix);
        if let Some(version) = self.wheel_version(path, wheel, major) {
            Fact::present(version, path)
        } else if in_name.is_known() {
            in_name
        } else {
            Fact::present(suffix, path)
        }
    }

    fn wheel_version(&self, path: &str, wheel: &str, major: &str) -> Option<String> {
        let sites = self.sites?;
        let is_of_major = |version: &str| version.split('.').next() == Some(major);
        // uv may link an environment's files to its cache, which the mappings then name.
        let is_in_wheel = path.contains("-packages/")
            || (path.contains("/nvidia/") && path.contains("/archive-v"));
        let versions = if is_in_wheel {
            sites.wheel_versions(wheel, Some(path))
        } else {
            Vec::new()
        };
        if let Some(version) = distinct(versions.into_iter().filter(|version| is_of_major(version)))
        {
            return Some(version);
        }
        if wheel != "nvidia-cuda-runtime"
            || !(path.contains("/torch/lib/") || path.contains("/torch.libs/"))
        {
            return None;
        }
        // Some builds of torch bundle the runtime, and name it in their own version: 2.8.0+cu129 has 12.9.
        let torch = sites.wheel_versions("torch", Some(path));
        let (_, digits) = torch.first()?.split_once("+cu")?;
        let minor = digits.strip_prefix(major)?;
        minor
            .parse::<u8>()
            .ok()
            .map(|minor| format!("{major}.{minor}"))
    }
}
