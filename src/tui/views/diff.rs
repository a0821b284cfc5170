//! ```text
//! ─ Differ (3) ────────────────────────────────────────────────────────────────
//!    FACT             mega-2         mega-0
//!    os.build        ✗18613.75.102   18613.164.38
//! ─ Same (31) ─────────────────────────────────────────────────────────────────
//! ```

use super::Sheet;
use super::facts::{self, Peers};
use crate::model::catalog::{self, Compare};
use crate::model::{JudgedNode, Scope};
use crate::report::columns::{Entry, Mark, Side, display};
use crate::tui::board::Board;
use crate::tui::filter::Filter;
use crate::tui::paint::{self, DIM, PLAIN};
use crate::tui::state::{State, worst_first};
use crate::tui::text::{self, span};

/// A heading, and which rows go under it.
type Part = (&'static str, fn(&Row) -> bool);

struct Row {
    key: String,
    entries: Vec<Entry>,
    differs: bool,
    is_compared: bool,
}

/// `right` is another node. Without one, the golden and the peers' majority stand there.
pub fn write(sheet: &mut Sheet, state: &State, board: &Board, left: &str, right: Option<&str>) {
    let find = |name: &str| board.report.node(name);
    let Some(node) = find(left).filter(|_| right.is_none_or(|name| find(name).is_some())) else {
        return sheet.explain("A node of this diff is no longer listed.", "esc goes back.");
    };
    let page = state.pages.last();
    let filter = Filter::parse(page.map_or("", |page| &page.filter));
    let mut rows = rows(
        board,
        node,
        right.and_then(find),
        page.map_or(0, |page| page.workload),
    );
    rows.retain(|row| {
        filter.admits(
            row.entries
                .iter()
                .map(|entry| entry.text.as_str())
                .chain([row.key.as_str()]),
        )
    });

    let headers: Vec<&str> = right.map_or(vec![left, "golden", "most peers"], |right| {
        vec![left, right]
    });
    let key_width = rows
        .iter()
        .map(|row| row.key.len())
        .fold(6, usize::max)
        .min(sheet.width * 3 / 8)
        + 4;
    let value_width = (sheet.width.saturating_sub(key_width) / headers.len()).min(60);
    let parts: [Part; 3] = [
        ("Differ", |row| row.differs && row.is_compared),
        ("Differ by nature", |row| row.differs && !row.is_compared),
        ("Same", |row| !row.differs),
    ];
    for (index, (title, belongs)) in parts
        .into_iter()
        .enumerate()
        .take(if state.narrowing.faults_only { 1 } else { 3 })
    {
        let part: Vec<&Row> = rows.iter().filter(|row| belongs(row)).collect();
        if index > 0 && part.is_empty() {
            continue;
        }
        sheet.section(
            &format!("{title} ({})", part.len()),
            &if index == 0 {
                headers.join(" │ ")
            } else {
                String::new()
            },
        );
        let names = headers.iter().flat_map(|name| {
            text::cell(
                &format!(" {}", text::name(name, value_width.saturating_sub(2))),
                value_width,
                DIM,
            )
        });
        sheet.push(
            text::cell("   FACT", key_width, DIM)
                .into_iter()
                .chain(names)
                .collect::<Vec<_>>(),
        );
        for row in part {
            let mut spans = text::cell(
                &format!("   {}", text::name(&row.key, key_width - 4)),
                key_width,
                if index == 0 { PLAIN } else { DIM },
            );
            for (column, entry) in row.entries.iter().enumerate() {
                let other = if column == 0 {
                    row.entries
                        .iter()
                        .skip(1)
                        .rfind(|other| !other.text.is_empty())
                } else {
                    row.entries.first()
                };
                let sign = paint::of_mark(entry.mark);
                spans.push(sign.span());
                spans.extend(text::contrasted(
                    &entry.text,
                    other
                        .filter(|_| row.differs)
                        .map_or("", |other| &other.text),
                    value_width.saturating_sub(2),
                    sign.style,
                ));
                spans.push(span(" ", PLAIN));
            }
            sheet.push(spans);
        }
    }
}

fn rows(board: &Board, node: &JudgedNode, other: Option<&JudgedNode>, chosen: usize) -> Vec<Row> {
    let own = worst_first(node);
    let workload = own.get(chosen).or(own.first()).copied();
    let of_same_job = |other: &'_ JudgedNode| {
        other
            .workloads
            .iter()
            .position(|theirs| workload.is_some_and(|own| own.job == theirs.job))
    };
    let counterpart = other.and_then(|other| other.workloads.get(of_same_job(other).unwrap_or(0)));
    let scopes = [
        (
            Scope::Host,
            Some(Side::of_host(node)),
            other.map(Side::of_host),
            Some(Peers::of_host(&board.report, node)),
        ),
        (
            Scope::Workload,
            workload.map(Side::of_workload),
            counterpart.map(Side::of_workload),
            workload.map(|own| Peers::of_workload(&board.report, own)),
        ),
    ];
    let plain = |text: String| Entry {
        text,
        mark: Mark::Fine,
    };
    let mut rows = Vec::new();
    for (scope, left, right, peers) in scopes {
        for key in facts::keys(scope, left.into_iter().chain(right)) {
            let entry = |side: Option<Side>| {
                side.map_or(
                    Entry {
                        text: "-".into(),
                        mark: Mark::NotApplicable,
                    },
                    |side| side.entry(key, false),
                )
            };
            let expected = left
                .and_then(|side| side.expected.get(key))
                .map(|text| display(key, text));
            let entries = match other {
                Some(_) => vec![entry(left), entry(right)],
                None => vec![
                    entry(left),
                    plain(expected.unwrap_or_default()),
                    plain(
                        peers
                            .as_ref()
                            .and_then(|peers| peers.majority(key))
                            .map(|(value, ..)| value)
                            .unwrap_or_default(),
                    ),
                ],
            };
            let last = &entries[entries.len() - 1];
            let is_at_fault = other.is_none() && entries[0].mark >= Mark::Warning;
            let differs = is_at_fault || (entries[0].text != last.text && !last.text.is_empty());
            if differs || entries[0].mark > Mark::Absent {
                let is_ambiguous =
                    scope == Scope::Host && catalog::fixed_row(Scope::Workload, key).is_some();
                let is_compared = is_at_fault || catalog::compare(scope, key) != Compare::Never;
                rows.push(Row {
                    key: if is_ambiguous {
                        format!("{key} (host)")
                    } else {
                        key.into()
                    },
                    entries,
                    differs,
                    is_compared,
                });
            }
        }
    }
    rows.sort_by_key(|row| {
        std::cmp::Reverse(
            row.entries
                .iter()
                .map(|entry| entry.mark)
                .max()
                .filter(|mark| *mark >= Mark::Warning),
        )
    });
    rows
}
