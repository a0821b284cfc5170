//! `--where`: a test on one fact of a node.

use std::cmp::Ordering;

use regex::{Regex, RegexBuilder};

use super::asked::{self, AskedFact, NoSuchFact, Reply};
use super::catalog::{self, Kind, host};
use super::{Node, Scope, Version, nodeset, roll_up};

/// The word that `get` prints for a fact that is not there, and so the one to test for it.
pub const ABSENT: &str = "absent";

#[derive(Clone, Debug)]
pub struct Condition {
    pub fact: AskedFact,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Is(Vec<String>),
    IsNot(Vec<String>),
    Ordered(fn(Ordering) -> bool, String),
    Matches(Regex),
}

#[derive(Debug, thiserror::Error)]
pub enum ConditionError {
    #[error("it tests nothing; write KEY=VALUE, or use !=, <, <=, >, >= or ~REGEX, all in quotes")]
    NoTest,
    #[error(transparent)]
    Key(#[from] NoSuchFact),
    #[error("{0:?} is not a number or a version; use = or ~ for text")]
    NoVersion(String),
    #[error("{0:?} is not a regular expression; put a \\ before a bracket that is meant as text")]
    NoPattern(String),
    #[error("that is no node set: {0}")]
    NoNodeSet(#[from] nodeset::Error),
}

impl Condition {
    pub fn parse(written: &str) -> Result<Self, ConditionError> {
        let start = written.find(['=', '!', '<', '>', '~']);
        let (key, rest) = written.split_at(start.ok_or(ConditionError::NoTest)?);
        let fact = AskedFact::parse(key)?;
        let operators = ["==", "!=", "<=", ">=", "=~", "=", "<", ">", "~"];
        let mut splits = operators
            .into_iter()
            .filter_map(|it| Some((it, rest.strip_prefix(it)?)));
        let (operator, value) = splits.next().ok_or(ConditionError::NoTest)?;
        let value = value.trim().to_owned();
        let values = |value: String| match &fact.key {
            key if key == host::NODE_NAME => nodeset::expand(&value),
            _ => Ok(vec![value]),
        };
        let test = match operator {
            "=" | "==" => Test::Is(values(value)?),
            "!=" => Test::IsNot(values(value)?),
            "~" | "=~" => {
                let pattern = RegexBuilder::new(&value).size_limit(1 << 20).build();
                Test::Matches(pattern.map_err(|_| ConditionError::NoPattern(value))?)
            }
            _ if !Version::is_a_bound(&value) => return Err(ConditionError::NoVersion(value)),
            "<" => Test::Ordered(Ordering::is_lt, value),
            "<=" => Test::Ordered(Ordering::is_le, value),
            ">" => Test::Ordered(Ordering::is_gt, value),
            _ => Test::Ordered(Ordering::is_ge, value),
        };
        Ok(Self { fact, test })
    }

    /// Whether it holds for any rank, workload or device of the node, or else why that cannot be told.
    pub fn holds_on(&self, node: &Node) -> Result<bool, String> {
        let mut outcome = Ok(false);
        for workload in asked::speakers(node) {
            let reply = self.fact.reply(node, workload);
            let values = match &reply {
                Reply::Value { value, .. } => self.values_in(value),
                Reply::Absent => vec![None],
                Reply::NoWorkload => Vec::new(),
                Reply::Unknown(reason) => {
                    outcome = Err(reason.clone());
                    continue;
                }
            };
            for value in values {
                match self.holds_for(value) {
                    Some(true) => return Ok(true),
                    Some(false) => {}
                    None => outcome = Err(format!("{} is not a version", self.fact.key)),
                }
            }
        }
        outcome
    }

    /// One value may join those of several ranks, devices or installed versions.
    fn values_in<'a>(&self, value: &'a str) -> Vec<Option<&'a str>> {
        let is_whole = matches!(&self.test, Test::Is(all) | Test::IsNot(all) if all == &[value]);
        let is_ordered = matches!(self.test, Test::Ordered(..));
        if is_whole {
            vec![Some(value)]
        } else if self.fact.is_of_workloads() {
            roll_up::values_of_ranks(value).collect()
        } else if is_ordered || catalog::device_row(&self.fact.key).is_some() {
            value.split(',').map(Some).collect()
        } else {
            vec![Some(value)]
        }
    }

    /// None for a value that no order can place.
    fn holds_for(&self, value: Option<&str>) -> Option<bool> {
        let ignores_case = catalog::row(Scope::Host, &self.fact.key).kind == Kind::TextInAnyCase;
        let is_among = |wanted: &[String]| {
            let value = value.unwrap_or(ABSENT);
            let mut wanted = wanted.iter();
            wanted.any(|it| it == value || (ignores_case && it.eq_ignore_ascii_case(value)))
        };
        Some(match (&self.test, value) {
            (Test::Is(wanted), _) => is_among(wanted),
            (Test::IsNot(unwanted), _) => !is_among(unwanted),
            (_, None) => false,
            (Test::Matches(pattern), Some(value)) => pattern.is_match(value),
            (Test::Ordered(holds, _), Some("unlimited")) => holds(Ordering::Greater),
            (Test::Ordered(holds, bound), Some(value)) => holds(Version::compare(value, bound)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{ABSENT as NOT_THERE, UNKNOWN, fleet, job};

    fn on_host(test: &str, value: &str) -> Result<bool, String> {
        let condition = Condition::parse(test).unwrap();
        condition.holds_on(&fleet(1).host(0, &[(&condition.fact.key, value)]).nodes[0])
    }

    #[test]
    fn each_operator_holds_on_one_side_and_not_on_the_other() {
        for (test, holds, fails) in [
            ("driver.version=580.65.06", "580.65.06", "580.65.060"),
            ("driver.version == 580.65.06", "580.65.06", NOT_THERE),
            ("driver.version!=580.65.06", NOT_THERE, "580.65.06"),
            ("driver.version=absent", NOT_THERE, "580.65.06"),
            ("driver.version<570.124", "570.86.15", "570.124.06"),
            ("driver.version<570", "550.90.07", NOT_THERE),
            ("driver.version<=570.86.15", "570.86.15", "570.124.06"),
            ("driver.version>570.86.15", "570.124.06", "570.86.15"),
            ("driver.version>=580", "580.65.06", "570.124.06"),
            (
                "kernel.release<5.15.0-1060",
                "5.15.0-999-aws",
                "5.15.0-1060-aws",
            ),
            ("kernel.release>5.15.0", "5.19.0-1", "5.15.0-1060-aws"),
            ("kernel.release~-aws$", "5.15.0-1060-aws", "5.15.0-aws-1"),
            ("package.x>=2.4", "1:2.10-1", "3:2.3-9"),
            ("rdma.rate<400", "200,400", "400"),
            ("rdma.rate!=400", "200,400", "400"),
            ("gpu.vbios=96.00.AB", "96.00.ab", "96.00.ac"),
            ("cmdline.isolcpus=1,2", "1,2", "1"),
            ("cmdline.x=a=b", "a=b", "a"),
        ] {
            assert_eq!(
                (on_host(test, holds), on_host(test, fails)),
                (Ok(true), Ok(false)),
                "{test}"
            );
        }
    }

    #[test]
    fn what_is_unknown_or_no_version_is_on_neither_side() {
        assert!(on_host("driver.version!=580", UNKNOWN).is_err());
        assert!(on_host("os.version<22.04", "rolling").is_err());
    }

    #[test]
    fn one_rank_is_enough_and_an_idle_node_has_no_variables() {
        let mut snapshot = job(3, 2).worker(3, &[("env.NCCL_ALGO", "Ring")]);
        snapshot.nodes[2].workloads.clear();
        let holding = |test| -> Vec<bool> {
            let condition = Condition::parse(test).unwrap();
            snapshot
                .nodes
                .iter()
                .map(|it| condition.holds_on(it).unwrap())
                .collect()
        };
        assert_eq!(holding("env.NCCL_ALGO=Ring"), [false, true, false]);
        assert_eq!(holding("env.NCCL_ALGO!=Ring"), [true, true, false]);
        assert_eq!(holding("node.name=n[1-2]"), [false, true, true]);
    }

    #[test]
    fn a_test_that_could_mislead_is_refused_with_its_remedy() {
        for (test, remedy) in [
            ("driver.version", "KEY=VALUE"),
            ("driver.version!580", "KEY=VALUE"),
            ("driver.verison=1", "did you mean \"driver.version\""),
            ("NCCL_ALGO=Ring", "did you mean \"env.NCCL_ALGO\""),
            ("pakage.bash=1", "did you mean \"package.bash\""),
            ("uptime>1", "`goldiff reference facts`"),
            ("package.a;b=1", "one plain name"),
            ("file./etc/../x=1", "without .."),
            ("shm.size<1GiB", "not a number or a version"),
            ("kernel.release~(", "not a regular expression"),
        ] {
            let error = Condition::parse(test).unwrap_err().to_string();
            assert!(error.contains(remedy), "{test}: {error}");
        }
    }
}
