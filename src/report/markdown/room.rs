//! Shares the length of a ticket among its sections.

/// A GitHub issue holds 65,536 characters. This leaves room for a few words around the report.
pub const LONGEST_TICKET: usize = 60_000;
/// What a section may add to its items: its heading, and the line on what was left out.
const FRAME: usize = 150;

pub struct Section {
    title: Option<&'static str>,
    /// What its items are, in the singular.
    noun: &'static str,
    /// The first of its items, each with the line breaks that come before it.
    items: Vec<String>,
    total: usize,
    /// How much of the ticket it gets, however much the others want.
    share: usize,
}

impl Section {
    /// With a `limit`, items that could never fit are not made.
    pub fn new(
        (title, noun, share): (Option<&'static str>, &'static str, usize),
        all: impl ExactSizeIterator<Item = String>,
        limit: Option<usize>,
    ) -> Self {
        let total = all.len();
        let mut length = 0;
        let fitting = all.take_while(|item| {
            length += item.len();
            limit.is_none_or(|limit| length <= limit)
        });
        Self {
            title,
            noun,
            items: fitting.collect(),
            total,
            share,
        }
    }

    /// For a section whose items stand for only the first of what there is.
    pub fn out_of(self, total: usize) -> Self {
        Self { total, ..self }
    }

    fn wish(&self) -> usize {
        self.items.iter().map(String::len).sum()
    }

    /// Returns how much of the room it has used.
    fn write(&self, text: &mut String, room: usize) -> usize {
        if self.total == 0 {
            return 0;
        }
        if let Some(title) = self.title {
            text.extend(["\n\n## ", title, "\n"]);
        }
        let mut used = 0;
        let mut written = 0;
        for item in &self.items {
            if used + item.len() > room {
                break;
            }
            text.push_str(item);
            used += item.len();
            written += 1;
        }
        if written < self.total {
            let rest = crate::model::text::count(self.total - written, self.noun);
            text.extend(["\n\nLeft out: ", &rest, ". `--all` has everything."]);
        }
        used
    }
}

/// Writes the sections after `text`. Where not all fits, what is left over goes to the earliest.
pub fn fill(mut text: String, sections: &[Section], limit: Option<usize>) -> String {
    let assured = |section: &Section| section.wish().min(section.share);
    let taken = text.len() + sections.iter().map(|it| FRAME + assured(it)).sum::<usize>();
    let mut spare = limit.unwrap_or(usize::MAX).saturating_sub(taken);
    for section in sections {
        let room = assured(section) + spare;
        spare = room - section.write(&mut text, room);
    }
    text + "\n"
}
