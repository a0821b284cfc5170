//! A process's Python environment, and the distributions in it, from the names of their metadata folders.

use std::collections::BTreeMap;

use super::environment::Environment;
use super::mappings::Mappings;
use crate::model::catalog::{python, workload};
use crate::model::roll_up::distinct;
use crate::model::{Fact, Facts, Family, Key, ReadPlan, text};
use crate::probe::evidence::{Evidence, Section};
use crate::probe::part::Part;

const ALWAYS_LISTED: [&Key; 4] = [python::TORCH, python::JAX, python::JAXLIB, python::LIBTPU];

/// The folders of distributions that one process imports from, the first hiding the later ones.
pub struct Sites<'a> {
    sites: Vec<&'a Section<'a>>,
    /// Nothing but the process's `PATH` points at them.
    is_guess: bool,
}

impl<'a> Sites<'a> {
    /// Only the process's own mappings, interpreter and variables count, and never its neighbours'.
    /// None where a title has left none of them.
    pub fn of(
        group: Evidence<'a>,
        pid: &str,
        mappings: Mappings,
        environment: Option<&Environment>,
    ) -> Option<Self> {
        let listed = |path: &str| group.about(Part::Site, path);
        let under = |prefix: &str| -> Vec<&'a Section<'a>> {
            let lib = format!("{prefix}/lib/");
            group
                .all(Part::Site)
                .filter(|site| site.argument.starts_with(&lib))
                .collect()
        };
        let folders = |name| {
            environment
                .into_iter()
                .flat_map(move |environment| environment.folders(name))
        };

        let mut sites: Vec<&Section> = mappings
            .paths()
            .filter_map(site_of)
            .filter_map(listed)
            .collect();
        let is_proven = !sites.is_empty();
        sites.extend(folders("PYTHONPATH").filter_map(listed));
        let interpreter = group
            .about(Part::Interpreter, pid)
            .map(|section| &section.lines[..]);
        match interpreter {
            Some(["virtual", prefix]) => sites.extend(under(prefix)),
            // A system's prefix may hold several Pythons, so the mapped libraries know better.
            Some([_, prefix]) if !is_proven => sites.extend(under(prefix)),
            Some(_) => {}
            None if is_proven => sites.extend(folders("VIRTUAL_ENV").flat_map(under)),
            None => sites.extend(
                folders("VIRTUAL_ENV")
                    .chain(folders("CONDA_PREFIX"))
                    .flat_map(under),
            ),
        }
        if !sites.is_empty() || interpreter.is_some() {
            return Some(Self {
                sites,
                is_guess: false,
            });
        }
        let prefixes = environment?
            .folders("PATH")
            .filter_map(|folder| folder.strip_suffix("/bin"));
        let guessed: Vec<&Section> = prefixes.flat_map(under).collect();
        let sites = Vec::from_iter(guessed.iter().copied().find(|site| !site.lines.is_empty()));
        Some(Self {
            sites,
            is_guess: !guessed.is_empty(),
        })
    }

    pub fn folders(&self) -> impl Iterator<Item = &'a str> {
        self.sites.iter().map(|site| site.argument)
    }

    pub fn has_distribution(&self, prefix: &str) -> bool {
        let mut all = self.sites.iter().flat_map(|site| distributions(site));
        all.any(|(name, _)| name.starts_with(prefix))
    }

    /// The versions of the wheel called `wheel` or `wheel-cuNN`, in the site that holds the file
    /// `beside`, or else in the first site that has the wheel.
    pub fn wheel_versions(&self, wheel: &str, beside: Option<&str>) -> Vec<&'a str> {
        let is_it = |name: &str| {
            name.strip_prefix(wheel)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with("-cu"))
        };
        let holder = beside.and_then(site_of);
        let sites = self
            .sites
            .iter()
            .filter(|site| holder.is_none_or(|holder| site.argument == holder));
        let mut by_site = sites.map(|site| {
            let wheels = distributions(site).filter(|(name, _)| is_it(name));
            wheels.map(|(_, version)| version).collect::<Vec<_>>()
        });
        by_site
            .find(|versions| !versions.is_empty())
            .unwrap_or_default()
    }

    pub fn read(&self, plan: &ReadPlan, is_prediction: bool, facts: &mut Facts) {
        if let Some(site) = self
            .sites
            .iter()
            .find(|site| site.lines.contains(&"!unreadable"))
        {
            let unknown =
                Fact::unknown(format!("{} may not be listed; pass --sudo", site.argument));
            for name in plan.names(Family::Distribution) {
                facts.set(Family::Distribution.key(name), unknown.clone());
            }
            return facts.set(workload::COLLECTED_PYTHON, unknown);
        }
        let mut set = |key: Key, fact: Fact| {
            facts.set(key, fact.predicted_if(is_prediction || self.is_guess));
        };
        let patterns: Vec<&str> = python::READ
            .iter()
            .copied()
            .chain(plan.names(Family::Distribution))
            .collect();
        let source = self.folders().next().unwrap_or("no Python environment");
        set(
            workload::COLLECTED_PYTHON.clone(),
            Fact::present(patterns.join(","), source),
        );
        let named = plan
            .names(Family::Distribution)
            .map(|name| Family::Distribution.key(name));
        for key in ALWAYS_LISTED.into_iter().cloned().chain(named) {
            set(key, Fact::absent(source));
        }
        // Backwards, so that an earlier site hides a later one, as on Python's path.
        for site in self.sites.iter().rev() {
            let mut versions: BTreeMap<String, Vec<&str>> = BTreeMap::new();
            for (name, version) in distributions(site) {
                if patterns.iter().any(|pattern| text::fits(&name, pattern)) {
                    versions.entry(name).or_default().push(version);
                }
            }
            for (name, versions) in versions {
                set(
                    Family::Distribution.key(&name),
                    Fact::found(distinct(versions), site.argument),
                );
            }
        }
    }
}

fn distributions<'a>(site: &Section<'a>) -> impl Iterator<Item = (String, &'a str)> {
    site.lines.iter().filter_map(|folder| distribution(folder))
}

/// `nvidia_nccl_cu12-2.27.5.dist-info` is nvidia-nccl-cu12 at 2.27.5.
fn distribution(folder: &str) -> Option<(String, &str)> {
    let stem = folder
        .strip_suffix(".dist-info")
        .or(folder.strip_suffix(".egg-info"))?;
    let (name, rest) = stem.split_once('-')?;
    let version = rest.split('-').next()?;
    // Such a release only removes the older package's files.
    if version.ends_with("nightly.cleanup") {
        return None;
    }
    Some((python::normal_name(name), version))
}

fn site_of(path: &str) -> Option<&str> {
    path.rfind("-packages/")
        .map(|end| &path[..end + "-packages".len()])
}

#[cfg(test)]
mod tests {
    use super::distribution;

    #[test]
    fn folder_names_give_normal_names_and_whole_versions() {
        assert_eq!(
            distribution("torch-2.12.1+cu130.dist-info"),
            Some(("torch".into(), "2.12.1+cu130"))
        );
        assert_eq!(
            distribution("torch_xla-2.8.0-py3.11.egg-info"),
            Some(("torch-xla".into(), "2.8.0"))
        );
        assert_eq!(
            distribution("libtpu_nightly-0.1.dev20241010+nightly.cleanup.dist-info"),
            None
        );
    }
}
