//! Python distributions, from the names of their metadata folders. No Python is run.

use std::collections::BTreeMap;

use super::distinct;
use super::evidence::Section;
use super::process::Member;
use crate::model::{Fact, Facts, ReadPlan, catalog, text};

const ALWAYS_LISTED: &[&str] = &["torch", "jax", "jaxlib", "libtpu"];

/// `nvidia_nccl_cu12-2.27.5.dist-info` is nvidia-nccl-cu12 at 2.27.5.
fn distribution(folder: &str) -> Option<(String, &str)> {
    let stem = folder
        .strip_suffix(".dist-info")
        .or(folder.strip_suffix(".egg-info"))?;
    let (name, rest) = stem.split_once('-')?;
    let version = rest.split('-').next()?;
    // A release that only removes the older package's files.
    (!version.ends_with("nightly.cleanup")).then(|| (catalog::python::normal_name(name), version))
}

fn site_of(path: &str) -> Option<&str> {
    path.rfind("-packages/")
        .map(|end| &path[..end + "-packages".len()])
}

/// The version of the wheel that a mapped library came in.
pub fn wheel_version(sections: &[Section], library: &str, wheel: &str) -> Option<Fact> {
    let site = sections
        .iter()
        .find(|section| section.name == "site" && Some(section.argument) == site_of(library))?;
    let major = library.rsplit_once(".so.")?.1.split(['.', ' ']).next()?;
    let wheels = site.lines.iter().filter_map(|folder| distribution(folder));
    let of_library = |(name, version): &(String, &str)| {
        name.strip_prefix(wheel)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with("-cu"))
            && version.split('.').next() == Some(major)
    };
    Some(Fact::present(
        distinct(wheels.filter(of_library).map(|(_, version)| version))?,
        library,
    ))
}

pub fn read(
    sections: &[Section],
    member: &Member,
    plan: &ReadPlan,
    predicted: bool,
    facts: &mut Facts,
) {
    let listed: Vec<&Section> = sections
        .iter()
        .filter(|section| section.name == "site")
        .collect();
    let paths = |name| {
        member
            .environment
            .iter()
            .flat_map(move |environment| environment.paths(name))
    };
    let under = |prefix: &str| {
        listed
            .iter()
            .map(|site| site.argument)
            .filter(|site| site.starts_with(&format!("{prefix}/lib/")))
            .collect::<Vec<_>>()
    };
    // The mapped libraries prove an environment. A virtualenv's variables name one. The PATH only suggests one.
    let mut sites: Vec<&str> = member
        .mapped
        .iter()
        .filter_map(|path| site_of(path))
        .collect();
    let is_proven = !sites.is_empty();
    sites.extend(paths("PYTHONPATH").chain(paths("VIRTUAL_ENV").flat_map(under)));
    if !is_proven {
        sites.extend(paths("CONDA_PREFIX").flat_map(under));
    }
    let mut own: Vec<&Section> = sites
        .iter()
        .filter_map(|path| listed.iter().find(|site| site.argument == *path).copied())
        .collect();
    let is_guess = predicted || (own.is_empty() && !listed.is_empty());
    if own.is_empty() {
        own.extend(listed.iter().find(|site| !site.lines.is_empty()));
    }
    if let Some(site) = own.iter().find(|site| site.lines.contains(&"!unreadable")) {
        return facts.set(
            "collected.python",
            Fact::unknown(format!("{} may not be listed; pass --sudo", site.argument)),
        );
    }

    let patterns: Vec<&str> = catalog::python::READ
        .iter()
        .copied()
        .chain(plan.names(crate::model::Family::Distribution))
        .collect();
    let is_wanted = |name: &str| patterns.iter().any(|pattern| text::fits(name, pattern));
    let source = own
        .first()
        .map_or("no Python environment", |site| site.argument);
    facts.set(
        "collected.python",
        Fact::present(patterns.join(","), source).predicted_if(is_guess),
    );
    for name in ALWAYS_LISTED
        .iter()
        .copied()
        .chain(plan.names(crate::model::Family::Distribution))
    {
        facts.set(
            format!("python.{name}"),
            Fact::absent(source).predicted_if(is_guess),
        );
    }
    // Backwards, so that an earlier site hides a later one, as on Python's path.
    for site in own.iter().rev() {
        let mut versions: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (name, version) in site
            .lines
            .iter()
            .filter_map(|folder| distribution(folder))
            .filter(|(name, _)| is_wanted(name))
        {
            versions.entry(name).or_default().push(version);
        }
        for (name, versions) in versions {
            facts.set(
                format!("python.{name}"),
                Fact::found(distinct(versions), site.argument).predicted_if(is_guess),
            );
        }
    }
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
