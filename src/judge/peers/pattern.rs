//! Values that follow their rank, its host or its pid, as `/logs/$RANK` does.

use std::collections::{HashMap, HashSet};

use super::marks::{Mark, Marks};
use crate::model::{Family, Key, compatibility};

/// A number from here up is no setting that could equal a rank's by chance: it is a port or a pid.
const LARGE: u64 = 1024;
/// No rank's number has more digits, even with zeros before it.
const LONGEST_NUMBER: usize = 20;

/// Two ranks with 0 and 1 may be a switch that is off and on, unless one of these words names it.
const WORDS_FOR_A_NUMBER: [&str; 4] = ["rank", "id", "index", "idx"];

/// A rank's value, and what it could have put into that value.
pub struct Sample<'s> {
    pub value: Option<&'s str>,
    pub marks: &'s Marks<'s>,
}

/// One rank's value, with the parts that are its own marked.
pub struct Pattern {
    pieces: Vec<Piece>,
}

struct Piece {
    text: String,
    /// What could stand here. Once the ranks have voted there is one source at most.
    sources: Vec<Source>,
    /// How many distinct values it takes to tell this piece from a setting.
    proof: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source {
    mark: Mark,
    /// What is added to the mark, as in a port of 9000 plus the rank.
    base: u64,
}

impl Pattern {
    /// The pattern that most samples follow, and whether each one does.
    pub fn find(key: &Key, samples: &[Sample]) -> Option<(Self, Vec<bool>)> {
        let name = key.name_in(Family::Variable)?;
        let last = samples.len().checked_sub(1)?;
        let count = |follows: &[bool]| follows.iter().filter(|it| **it).count();
        let mut best: Option<(Self, Vec<bool>)> = None;
        // Any one rank may be the odd one, so several are tried as the model.
        for model in [0, last, last / 2] {
            let Some(found) = Self::modelled_on(name, &samples[model], samples) else {
                continue;
            };
            if count(&found.1) == samples.len() {
                return Some(found);
            }
            if best
                .as_ref()
                .is_none_or(|best| count(&best.1) < count(&found.1))
            {
                best = Some(found);
            }
        }
        best.filter(|(_, follows)| 2 * count(follows) > samples.len())
    }

    fn modelled_on(name: &str, model: &Sample, samples: &[Sample]) -> Option<(Self, Vec<bool>)> {
        let mut pattern = Self {
            pieces: pieces(name, model.value?, model.marks),
        };
        pattern.settle(samples);
        let follows_it = |sample: &Sample| {
            sample.value.is_some() && pattern.value_for(sample.marks).as_deref() == sample.value
        };
        let follows: Vec<bool> = samples.iter().map(follows_it).collect();
        let mut is_proved = false;
        for piece in &pattern.pieces {
            let Some(source) = piece.sources.first().copied() else {
                continue;
            };
            let followers = samples.iter().zip(&follows).filter(|(_, it)| **it);
            let texts = followers.map(|(sample, _)| piece.filled(Some(source), sample.marks));
            // Any two neighbouring numbers are some base plus the rank.
            let proof = if source.base > 0 { 3 } else { piece.proof };
            match texts.collect::<HashSet<_>>().len() {
                0 | 1 => {}
                distinct if distinct >= proof => is_proved = true,
                _ => return None,
            }
        }
        is_proved.then_some((pattern, follows))
    }

    /// Leaves each piece the source that explains most samples, or none where its own text does.
    fn settle(&mut self, samples: &[Sample]) {
        let mut votes: HashMap<(usize, Option<Source>), usize> = HashMap::new();
        for sample in samples {
            for vote in self.readings(sample) {
                *votes.entry(vote).or_default() += 1;
            }
        }
        for (index, piece) in self.pieces.iter_mut().enumerate() {
            let votes_for = |source| votes.get(&(index, source)).copied().unwrap_or(0);
            let sources = piece.sources.iter().rev().copied();
            let best = sources.max_by_key(|source| votes_for(Some(*source)));
            let for_text = votes_for(None);
            let differs = for_text < samples.len();
            piece.sources = match best {
                Some(source) if differs && votes_for(Some(source)) >= for_text => vec![source],
                _ => Vec::new(),
            };
        }
    }

    /// Each piece with each source that fits the sample there. None is the piece's own text.
    fn readings(&self, sample: &Sample) -> Vec<(usize, Option<Source>)> {
        let mut readings = Vec::new();
        let mut rest = sample.value.unwrap_or_default();
        for (index, piece) in self.pieces.iter().enumerate() {
            let mut longest = None;
            for source in piece.sources.iter().copied().map(Some).chain([None]) {
                if let Some(text) = piece.filled(source, sample.marks)
                    && starts_with_whole(rest, &text)
                {
                    readings.push((index, source));
                    longest = longest.max(Some(text.len()));
                }
            }
            // An odd number in one place still leaves the rest of the value its vote.
            let length = longest.unwrap_or_else(|| leading_digits(rest).len());
            rest = &rest[length..];
        }
        readings
    }

    /// What the rank with these marks would have if it followed the pattern.
    pub fn value_for(&self, marks: &Marks) -> Option<String> {
        let filled = |piece: &Piece| piece.filled(piece.sources.first().copied(), marks);
        self.pieces.iter().map(filled).collect()
    }
}

impl Piece {
    fn filled(&self, source: Option<Source>, marks: &Marks) -> Option<String> {
        let Some(Source { mark, base }) = source else {
            return Some(self.text.clone());
        };
        if let Some(name) = marks.name(mark) {
            return Some(name.into());
        }
        let number = marks.number(mark)?.checked_add(base)?;
        let is_padded = self.text.starts_with('0');
        let width = if is_padded { self.text.len() } else { 0 };
        Some(format!("{number:0width$}"))
    }
}

/// Whether `earlier` is `value` with other words in place of the rank's names and pids.
pub fn differ_only_by_start(name: &str, value: &str, marks: &Marks, earlier: &str) -> bool {
    let lasts = |piece: &Piece| {
        let mut sources = piece.sources.iter();
        // A small pid, as in a container, may equal a setting by chance.
        let is_telling = piece.proof == 2;
        !is_telling || !sources.any(|source| source.base == 0 && source.mark.is_new_at_each_start())
    };
    let mut expression = String::from("^");
    let mut has_own_part = false;
    for piece in pieces(name, value, marks) {
        if lasts(&piece) {
            expression.push_str(&regex::escape(&piece.text));
        } else {
            // Another host or pod of the job has a name that starts with the same word.
            let rest = piece.text.trim_start_matches(char::is_alphabetic);
            expression.push_str(&regex::escape(&piece.text[..piece.text.len() - rest.len()]));
            expression.push_str("([0-9.-][0-9A-Za-z.-]*)?");
            has_own_part = true;
        }
    }
    expression.push('$');
    has_own_part && regex::Regex::new(&expression).is_ok_and(|it| it.is_match(earlier))
}

fn leading_digits(text: &str) -> &str {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    &text[..length]
}

/// Whether `text` starts with `part`, and `part` does not end in the middle of a number.
fn starts_with_whole(text: &str, part: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = text.strip_prefix(part);
    rest.is_some_and(|rest| !(part.ends_with(is_digit) && rest.starts_with(is_digit)))
}

/// Cuts a value at each of its rank's names and at each number.
fn pieces(name: &str, value: &str, marks: &Marks) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut is_in_plain_text = false;
    let mut at = 0;
    while let Some(next) = value[at..].chars().next() {
        let (before, rest) = value.split_at(at);
        let marked = own_name(before, rest, marks).or_else(|| number(name, before, rest, marks));
        if let Some(piece) = marked {
            at += piece.text.len();
            pieces.push(piece);
            is_in_plain_text = false;
            continue;
        }
        match pieces.last_mut() {
            Some(last) if is_in_plain_text => last.text.push(next),
            _ => pieces.push(Piece {
                text: next.into(),
                sources: Vec::new(),
                proof: 0,
            }),
        }
        is_in_plain_text = true;
        at += next.len_utf8();
    }
    pieces
}

/// The longest of the rank's names that stands at the start of `rest` as a word of its own.
fn own_name(before: &str, rest: &str, marks: &Marks) -> Option<Piece> {
    if before.ends_with(char::is_alphanumeric) {
        return None;
    }
    let stands_here = |name: &&str| {
        let after = rest.strip_prefix(*name);
        after.is_some_and(|after| !after.starts_with(char::is_alphanumeric))
    };
    let names = marks.names().map(|(_, name)| name);
    let text = names.filter(stands_here).max_by_key(|name| name.len())?;
    let with_that_name = marks.names().filter(|(_, name)| *name == text);
    Some(Piece {
        text: text.into(),
        sources: with_that_name
            .map(|(mark, _)| Source { mark, base: 0 })
            .collect(),
        proof: 2,
    })
}

/// The number at the start of `rest`, with each of the rank's numbers that it could come from.
fn number(name: &str, before: &str, rest: &str, marks: &Marks) -> Option<Piece> {
    let text = leading_digits(rest);
    if text.is_empty() {
        return None;
    }
    let after = &rest[text.len()..];
    let mut piece = Piece {
        text: text.into(),
        sources: Vec::new(),
        proof: proof_for_number(name, before, after),
    };
    let (Ok(value), ..=LONGEST_NUMBER) = (text.parse::<u64>(), text.len()) else {
        return Some(piece);
    };
    if before.is_empty() && after.is_empty() && is_always_a_setting(name) {
        return Some(piece);
    }
    for (mark, own) in marks.numbers() {
        if own == value {
            piece.sources.push(Source { mark, base: 0 });
        } else if value.saturating_sub(own) >= LARGE {
            let base = value - own;
            piece.sources.push(Source { mark, base });
        }
    }
    piece.sources.sort_by_key(|source| source.base);
    if value >= LARGE {
        piece.proof = 2;
    }
    Some(piece)
}

/// Two values prove a number that is part of a word or a path. One that stands alone may be a
/// setting, and one beside a dot or in the loader's paths may be part of a version, so those take three.
fn proof_for_number(name: &str, before: &str, after: &str) -> usize {
    let is_digit = |c: char| c.is_ascii_digit();
    let follows_a_dot = before
        .strip_suffix('.')
        .is_some_and(|it| it.ends_with(is_digit));
    let precedes_a_dot = after
        .strip_prefix('.')
        .is_some_and(|it| it.starts_with(is_digit));
    if follows_a_dot || precedes_a_dot || name.starts_with("LD_") {
        return 3;
    }
    let stands_alone = before.is_empty() || before.ends_with(['=', ':', ',', ' ']);
    if !stands_alone {
        return 2;
    }
    let label = if before.is_empty() {
        name
    } else {
        &before[..before.len() - 1]
    };
    if names_a_number(label) { 2 } else { 3 }
}

fn names_a_number(label: &str) -> bool {
    let last_word = label.rsplit(['_', '-']).next().unwrap_or_default();
    let mut words = WORDS_FOR_A_NUMBER.iter();
    words.any(|word| last_word.eq_ignore_ascii_case(word))
}

/// A number that NCCL or a TPU's runtime reads is a setting, whichever rank it happens to equal.
fn is_always_a_setting(name: &str) -> bool {
    let is_of_tpu = name.starts_with("TPU_") || name.starts_with("MEGASCALE_");
    compatibility::nccl_variables().contains(name) || (is_of_tpu && !names_a_number(name))
}
