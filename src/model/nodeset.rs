//! Node sets as Slurm and pdsh write them: `gpu-[0-15,20]`.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::Write;

/// The most names that one set may stand for.
pub const MAX_NAMES: usize = 200_000;
/// Slurm's own limit on one range.
const MAX_RANGE: u64 = 65_536;
/// The longest name that DNS allows.
const MAX_NAME_BYTES: usize = 253;
/// A number of this many digits, and the one after it, always fit in a `u64`.
const MAX_DIGITS: usize = 18;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its brackets do not pair; write a set as gpu-[0-15,20]")]
    Brackets,
    #[error("{0:?} is not a number or a rising range; write a set as gpu-[0-15,20]")]
    Range(String),
    #[error(
        "it is too large: a range holds up to {MAX_RANGE} names, a set {MAX_NAMES}, a name {MAX_NAME_BYTES} bytes"
    )]
    TooLarge,
}

/// The names of a set, in its own order. Commas and white space separate.
pub fn expand(set: &str) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    let mut inside = false;
    let separates = |c: char| {
        inside = (inside || c == '[') && c != ']';
        !inside && (c == ',' || c.is_whitespace())
    };
    for pattern in set.split(separates).filter(|pattern| !pattern.is_empty()) {
        names.extend(expand_pattern(pattern, MAX_NAMES - names.len())?);
    }
    Ok(names)
}

fn expand_pattern(mut pattern: &str, room: usize) -> Result<Vec<String>, Error> {
    let mut names = vec![String::new()];
    while !pattern.is_empty() {
        let (literal, numbers, rest) = match pattern.split_once('[') {
            Some((literal, rest)) => {
                let (ranges, rest) = rest.split_once(']').ok_or(Error::Brackets)?;
                (literal, numbers(ranges, room)?, rest)
            }
            None => (pattern, vec![String::new()], ""),
        };
        if literal.contains(']') {
            return Err(Error::Brackets);
        }
        let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
        if names.len() * numbers.len() > room
            || longest(&names) + literal.len() + longest(&numbers) > MAX_NAME_BYTES
        {
            return Err(Error::TooLarge);
        }
        names = names
            .iter()
            .flat_map(|name| {
                numbers
                    .iter()
                    .map(move |number| format!("{name}{literal}{number}"))
            })
            .collect();
        pattern = rest;
    }
    Ok(names)
}

fn numbers(ranges: &str, room: usize) -> Result<Vec<String>, Error> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let parse = |text: &str| {
            // Rust's parser takes a plus sign, which Slurm's does not.
            if text.starts_with('+') || text.len() > MAX_DIGITS {
                return None;
            }
            text.parse::<u64>().ok()
        };
        let Some((first, last)) = parse(low)
            .zip(parse(high))
            .filter(|(first, last)| first <= last)
        else {
            return Err(Error::Range(range.into()));
        };
        if last - first >= MAX_RANGE || numbers.len() > room {
            return Err(Error::TooLarge);
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}", width = low.len())));
    }
    Ok(numbers)
}

/// The shortest set of these names that Slurm reads back: only a trailing number folds.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let names: Vec<S> = names.into_iter().collect();
    let mut by_prefix: BTreeMap<(&str, bool), Vec<&str>> = BTreeMap::new();
    for name in names.iter().map(AsRef::as_ref) {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let folds = (1..=MAX_DIGITS).contains(&(name.len() - prefix.len()));
        let fold_at = if folds { prefix.len() } else { name.len() };
        let (prefix, digits) = name.split_at(fold_at);
        by_prefix.entry((prefix, folds)).or_default().push(digits);
    }
    let mut parts: Vec<String> = by_prefix
        .into_iter()
        .map(|((prefix, _), digits)| fold_numbers(prefix, digits))
        .collect();
    parts.sort_by(|a, b| natural_order(a, b));
    parts.join(",")
}

/// Numbers as ranges, such as `0-3,7`.
pub fn ranges(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    fold(numbers.into_iter().map(|number| number.to_string()))
        .trim_matches(['[', ']'])
        .into()
}

fn fold_numbers(prefix: &str, mut digits: Vec<&str>) -> String {
    digits.sort_by_key(|text| (text.len(), *text));
    digits.dedup();
    if let [only] = digits[..] {
        return format!("{prefix}{only}");
    }
    let mut ranges: Vec<(&str, &str)> = Vec::new();
    for text in digits {
        let continues = |low: &str, high: &str| {
            high.parse::<u64>()
                .is_ok_and(|high| format!("{:0width$}", high + 1, width = low.len()) == text)
        };
        match ranges.last_mut() {
            Some((low, high)) if continues(low, high) => *high = text,
            _ => ranges.push((text, text)),
        }
    }
    let mut set = format!("{prefix}[");
    for (low, high) in ranges {
        let _ = if low == high {
            write!(set, "{low},")
        } else {
            write!(set, "{low}-{high},")
        };
    }
    set.pop();
    set + "]"
}

/// A name, with or without `user@`, that can pass neither for an option nor for shell code.
pub fn is_host_name(name: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c))
    };
    name.splitn(2, '@').all(is_plain)
}

/// Where a name stands among names that are in their natural order.
pub fn position(names: &[String], name: &str) -> Option<usize> {
    names.binary_search_by(|it| natural_order(it, name)).ok()
}

/// Orders `gpu-2` before `gpu-10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn runs(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        text.as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
            .map(|run| {
                if run[0].is_ascii_digit() {
                    let number = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                    (number.len(), number)
                } else {
                    (usize::MAX, run)
                }
            })
    }
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn sets_expand_as_slurm_does() {
        for (set, names) in [
            ("a,b c", "a b c"),
            ("n[008-10]", "n008 n009 n010"),
            ("n[8-10,3]", "n8 n9 n10 n3"),
            ("r[1-2]n[1,3]", "r1n1 r1n3 r2n1 r2n3"),
            ("n[1-2]-ib", "n1-ib n2-ib"),
        ] {
            assert_eq!(expand(set).unwrap().join(" "), names);
        }
    }

    #[test]
    fn malformed_and_huge_sets_are_refused() {
        for set in ["n[3-1]", "n[a-c]", "n[1-5/2]", "n[]"] {
            assert!(matches!(expand(set), Err(Error::Range(_))), "{set}");
        }
        for set in ["n[1", "n1]"] {
            assert_eq!(expand(set), Err(Error::Brackets));
        }
        for set in ["n[1-70000]", "a[1-9999]b[1-9999]", &"n".repeat(300)] {
            assert_eq!(expand(set), Err(Error::TooLarge));
        }
    }

    #[test]
    fn no_name_can_pass_for_an_option_or_for_code() {
        for name in [
            "-oProxyCommand=x",
            "a;b",
            "$(x)",
            "a b",
            "a%h",
            "",
            "me@-x",
            "a\nb",
        ] {
            assert!(!is_host_name(name), "{name}");
        }
        for name in ["gpu-0.example", "me@10.0.0.1", "fe80::1"] {
            assert!(is_host_name(name), "{name}");
        }
    }

    #[test]
    fn names_fold_into_ranges() {
        assert_eq!(
            fold(["m-1", "m-0", "m-3", "login", "n09", "n10"]),
            "login,m-[0-1,3],n[09-10]"
        );
    }

    #[test]
    fn numbers_in_names_sort_by_value() {
        assert!(natural_order("gpu-2", "gpu-10").is_lt());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_folded_set_expands_to_its_names(names in prop::collection::btree_set("[ab](1-)?[0-9]{0,3}", 0..40)) {
            let back = expand(&fold(&names)).unwrap();
            prop_assert_eq!(back.len(), names.len());
            prop_assert_eq!(back.into_iter().collect::<BTreeSet<_>>(), names);
        }

        #[test]
        fn no_expanded_name_keeps_set_syntax(set in "[a0-9,\\[\\] é-]{0,12}") {
            for name in expand(&set).unwrap_or_default() {
                prop_assert!(!name.is_empty() && !name.contains(['[', ']', ',', ' ']));
            }
        }
    }
}
