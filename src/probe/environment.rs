//! A process's environment, with NCCL's conf files merged in as NCCL merges them.

use std::collections::BTreeMap;

use super::evidence::Section;
use crate::model::{Fact, Facts, ReadPlan, Version, environment};

const SYSTEM_CONF: &str = "/etc/nccl.conf";
const ENVIRON: &str = "/proc/PID/environ";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Environment<'a> {
    variables: BTreeMap<&'a str, &'a str>,
    /// Variables that only say where to look, such as `HOME`. They are no facts.
    hints: BTreeMap<&'a str, &'a str>,
}

impl<'a> Environment<'a> {
    /// None for a process that has overwritten its environment with its title.
    pub fn parse(lines: &[&'a str]) -> Option<Self> {
        let mut parsed = Self::default();
        for line in lines {
            let (list, line) = match line.strip_prefix('!') {
                Some("overwritten") => return None,
                Some(hint) => (&mut parsed.hints, hint),
                None => (&mut parsed.variables, *line),
            };
            if let Some((name, value)) = line.split_once('=') {
                list.entry(name).or_insert(value);
            }
        }
        Some(parsed)
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.variables.get(name).or(self.hints.get(name)).copied()
    }

    pub fn paths(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.get(name)
            .unwrap_or_default()
            .split(':')
            .filter(|path| path.starts_with('/'))
            .map(|path| path.trim_end_matches('/'))
    }

    pub fn rank(&self) -> Option<u32> {
        environment::RANK
            .iter()
            .find_map(|name| self.get(name)?.parse().ok())
    }

    pub fn rank_variables(&self) -> Vec<(&'a str, &'a str)> {
        environment::RANK
            .iter()
            .chain(&["LOCAL_RANK"])
            .filter_map(|name| Some((*name, self.get(name)?)))
            .collect()
    }

    /// The environment wins over the user's file, and that over the system's; in a file the first line wins.
    pub fn read(
        &self,
        sections: &[Section],
        nccl: Option<&Version>,
        plan: &ReadPlan,
        predicted: bool,
        facts: &mut Facts,
    ) {
        let mut merged: BTreeMap<&str, Fact> = BTreeMap::new();
        for (name, value) in &self.variables {
            merged.insert(name, setting(value, ENVIRON));
        }
        let usual = environment::READ.iter().chain(environment::LAUNCH).copied();
        let looked_for = usual.chain(
            plan.names(crate::model::Family::Variable)
                .filter(|name| !environment::is_read_by_default(name)),
        );
        let mut coverage = Fact::present(looked_for.collect::<Vec<_>>().join(","), ENVIRON)
            .predicted_if(predicted);

        for path in self
            .user_conf(sections, nccl)
            .iter()
            .map(String::as_str)
            .chain([SYSTEM_CONF])
        {
            let named = |name: &str| {
                sections
                    .iter()
                    .find(|section| section.name == name && section.argument == path)
            };
            if named("unreadable-conf").is_some() {
                coverage = Fact::unknown(format!("{path} is not a regular file that may be read"));
                break;
            }
            for (name, value) in named("conf")
                .iter()
                .flat_map(|section| conf_settings(&section.lines))
            {
                merged.entry(name).or_insert_with(|| setting(value, path));
            }
        }

        facts.set("collected.env", coverage);
        for name in plan.names(crate::model::Family::Variable) {
            // A set of its own, since `facts` lists the name as unknown so far.
            let unlisted: Facts = [("collected.env", facts.get("collected.env").clone())]
                .into_iter()
                .collect();
            facts.set(
                format!("env.{name}"),
                unlisted.get(&format!("env.{name}")).clone(),
            );
        }
        for (name, fact) in merged {
            facts.set(format!("env.{name}"), fact.predicted_if(predicted));
        }
    }

    fn user_conf(&self, sections: &[Section], nccl: Option<&Version>) -> Option<String> {
        let is_at_least = |minor| nccl.is_none_or(|nccl| *nccl >= Version::of(&[2, minor]));
        if let Some(named) = self
            .get("NCCL_CONF_FILE")
            .filter(|path| !path.is_empty() && is_at_least(23))
        {
            return Some(named.into());
        }
        let in_passwd = sections
            .iter()
            .find(|section| section.name == "home")
            .map(|section| section.argument);
        let home = if is_at_least(30) {
            self.get("HOME").or(in_passwd)
        } else {
            in_passwd.or(self.get("HOME"))
        };
        home.map(|home| format!("{}/.nccl.conf", home.strip_suffix('/').unwrap_or(home)))
    }
}

/// The probe sends each newline of a value as `\x01`, and a lone `\x02` for a value that it could not mask.
fn setting(value: &str, source: &str) -> Fact {
    if value == "\x02" {
        return Fact::unknown("it may hold a secret, and there is no sed on the node to mask that");
    }
    Fact::present(value.replace('\x01', "\n"), source)
}

/// No trimming, quotes or `export`: NCCL splits at the first `=` and takes both sides as they are.
pub fn conf_settings<'a>(lines: &[&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    lines
        .iter()
        .filter_map(|line| line.split_once('='))
        .filter(move |(name, _)| is_name(name))
}

/// The literal settings of the profile that is closest to what the process has.
pub fn closest_profile(sections: &[Section], facts: &Facts) -> Fact {
    const NAMES_ITS_POLICY: &str = "NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE";
    let base_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let profiles = sections
        .iter()
        .filter(|section| section.name == "profile")
        .map(|section| {
            // As in a shell, the last assignment wins.
            let settings = conf_settings(&section.lines)
                .map(|(name, value)| (name, value.trim_matches(['"', '\''])));
            (section.argument, settings.collect::<BTreeMap<_, _>>())
        });
    let closest = profiles.min_by_key(|(_, settings)| {
        let own = |name: &str| facts.value(&format!("env.{name}"));
        let other_policy = settings.get(NAMES_ITS_POLICY).map(|path| base_name(path))
            != own(NAMES_ITS_POLICY).map(base_name);
        (
            other_policy,
            settings
                .iter()
                .filter(|(name, value)| own(name) != Some(**value))
                .count(),
        )
    });
    let Some((path, settings)) = closest else {
        return Fact::absent("the library search path");
    };
    let literal = settings
        .iter()
        .filter(|(_, value)| !value.contains(['$', '`', '(', '"', '\'']));
    Fact::present(
        literal
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(" "),
        path,
    )
}
