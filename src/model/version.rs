//! Versions as vendors write them: `570.86.15`, `6.1.85+`, `v1.0.9-1`.

use std::cmp::Ordering;

/// The leading numeric parts of a version. Missing parts count as zero.
#[derive(Clone, Debug)]
pub struct Version(Vec<u64>);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let text = without_epoch(text);
        let mut parts = Vec::new();
        for part in text.strip_prefix('v').unwrap_or(text).split('.') {
            let digits = part.bytes().take_while(u8::is_ascii_digit).count();
            let Ok(number) = part[..digits].parse() else {
                break;
            };
            parts.push(number);
            if digits < part.len() {
                break;
            }
        }
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// Whether it can stand as a limit. Whatever follows the numbers is not compared, so `1GiB` or
    /// `1,000` would quietly mean 1.
    pub fn is_a_bound(text: &str) -> bool {
        let digits = text.trim_start_matches('v');
        let is_size = !text.contains('.') && digits.contains(|c: char| !c.is_ascii_digit());
        Self::parse(text).is_some() && !is_size && !text.contains([',', ' '])
    }

    /// Whether `text` has numbers after those that count, as `5.15.0-1060` does.
    pub fn has_tail(text: &str) -> bool {
        let runs = without_epoch(text)
            .split(|c: char| !c.is_ascii_digit())
            .filter(|run| !run.is_empty());
        Self::parse(text).is_some_and(|version| runs.count() > version.0.len())
    }

    /// How two texts compare as versions. The numbers after the leading ones count too, as far as the
    /// bound has them: `5.15.0-1055` is below `5.15.0-1060`, and level with `5.15.0`.
    pub fn compare(text: &str, bound: &str) -> Option<Ordering> {
        let (own, other) = (Self::parse(text)?, Self::parse(bound)?);
        let tail = |text, leading: &Self| -> Vec<u64> {
            let runs = without_epoch(text).split(|c: char| !c.is_ascii_digit());
            let numbers = runs.filter_map(|run| run.parse().ok());
            numbers.skip(leading.0.len()).collect()
        };
        let (mut own_tail, other_tail) = (tail(text, &own), tail(bound, &other));
        own_tail.truncate(other_tail.len());
        Some(own.cmp(&other).then(own_tail.cmp(&other_tail)))
    }

    pub fn of(parts: &[u64]) -> Self {
        Self(parts.to_vec())
    }

    pub fn major(&self) -> u64 {
        self.part(0)
    }

    /// Major and minor only.
    pub fn series(&self) -> Self {
        Self(vec![self.part(0), self.part(1)])
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        prefix
            .0
            .iter()
            .enumerate()
            .all(|(index, part)| self.part(index) == *part)
    }

    /// How it compares with a bound. None where the parts that it lacks would decide, as for 12
    /// against 12.8.
    pub fn against(&self, bound: &Self) -> Option<Ordering> {
        let is_too_short = bound.starts_with(self) && self < bound;
        (!is_too_short).then(|| self.cmp(bound))
    }

    fn part(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }
}

/// A Debian package's version may start with an epoch, as in `1:580.65.06-1`, which no bound does.
fn without_epoch(text: &str) -> &str {
    match text.split_once(':') {
        Some((epoch, rest)) if epoch.len() <= 2 && epoch.parse::<u8>().is_ok() => rest,
        _ => text,
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let length = self.0.len().max(other.0.len());
        (0..length)
            .map(|index| self.part(index))
            .cmp((0..length).map(|index| other.part(index)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn version(text: &str) -> Version {
        Version::parse(text).unwrap()
    }

    #[test]
    fn parts_compare_as_numbers() {
        assert!(version("570.86.15") < version("570.124.06"));
        assert!(version("570.999") < version("571"));
        assert_eq!(version("550.90.07"), version("550.90.7.0"));
    }

    #[test]
    fn a_version_is_not_placed_where_the_parts_that_it_lacks_would_decide() {
        let against = |own, bound| version(own).against(&version(bound));
        assert_eq!(against("12", "12.8"), None);
        assert_eq!(against("570.124", "570.124.06"), None);
        assert_eq!(against("12", "12.0"), Some(Ordering::Equal));
        assert_eq!(against("12.0", "12.8"), Some(Ordering::Less));
        assert_eq!(against("11", "12.8"), Some(Ordering::Less));
        assert_eq!(against("13", "12.8"), Some(Ordering::Greater));
    }

    #[test]
    fn only_the_leading_numeric_parts_count() {
        assert_eq!(version("6.1.85+"), version("6.1.85"));
        assert_eq!(version("5.10.233-224.894.amzn2"), version("5.10.233"));
        assert_eq!(version("v1.0.9-1"), version("1.0.9"));
        assert_eq!(version("0.1.dev20240916"), version("0.1"));
        assert!(Version::parse("unlimited").is_none());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_orders_as_its_numbers_do(a: [u16; 3], b: [u16; 3], suffix in "([+-][a-z0-9.]{0,6})?") {
            let text = |parts: [u16; 3]| format!("{}.{}.{:02}{suffix}", parts[0], parts[1], parts[2]);
            prop_assert_eq!(version(&text(a)).cmp(&version(&text(b))), a.cmp(&b));
        }

        #[test]
        fn any_text_has_a_version_only_if_it_starts_with_a_number(text in "\\PC{0,12}") {
            let starts_with_digit = text.strip_prefix('v').unwrap_or(&text).starts_with(|c: char| c.is_ascii_digit());
            prop_assert_eq!(Version::parse(&text).is_some(), starts_with_digit);
        }
    }
}
