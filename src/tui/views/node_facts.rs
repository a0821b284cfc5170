//! ```text
//! ─ Facts  those at fault first ───────────────────────────────────────────────
//!    FACT            HOST       WORKLOAD   EXPECTED  PEERS        SOURCE
//!    nccl.version   !none      ✗2.21.5     2.26.2    3/4 2.26.2   /usr/local/…
//! ```

use std::cmp::Reverse;

use super::sheet::Sheet;
use super::value;
use crate::model::text::printable;
use crate::model::{Fact, JudgedNode, JudgedWorkload, Key, Scope, Usual};
use crate::report::cell::{Cell, CellState};
use crate::report::side::{Side, listed_keys};
use crate::tui::filter::Filter;
use crate::tui::paint::{ACCENT, DIM, PLAIN};
use crate::tui::state::State;
use crate::tui::text;

/// From this width on, a fact's every column fits on one line.
const WIDE: usize = 150;
const INDENT: usize = 3;

struct FactRow<'a> {
    key: &'a Key,
    /// The host's and the workload's. One that lacks the fact has an empty cell.
    cells: [Cell; 2],
    /// The side that the other columns speak of: the one that is worse off.
    side: Side<'a>,
}

impl<'a> FactRow<'a> {
    fn new(key: &'a Key, host: Option<Side<'a>>, workload: Option<Side<'a>>) -> Option<Self> {
        let cell = |side: Option<Side>| side.map(|side| side.cell(key)).unwrap_or_default();
        let cells = [cell(host), cell(workload)];
        // A value says more than an unknown does.
        let weight = |cell: &Cell| match cell.state {
            CellState::Unknown => CellState::Absent,
            state => state,
        };
        let side = if weight(&cells[1]) >= weight(&cells[0]) {
            workload.or(host)
        } else {
            host.or(workload)
        };
        Some(Self {
            key,
            cells,
            side: side?,
        })
    }

    /// Absent wherever it is listed, and not asked for by the golden.
    fn is_plainly_absent(&self) -> bool {
        let is_absent = self
            .cells
            .iter()
            .all(|cell| cell.state <= CellState::Absent);
        is_absent && !self.side.expected.contains_key(self.key)
    }

    /// `4/4 agree`, or `3/4` and the value that those three have.
    fn peers(&self) -> String {
        let Some(tally) = self.side.tally(self.key) else {
            return String::new();
        };
        if matches!(tally.usual, Usual::Divided) {
            return "no majority".into();
        }
        let is_known = self.side.facts.get(self.key).is_known();
        let usual = if is_known && self.side.has_usual_value(self.key, &tally) {
            Some("agree".into())
        } else {
            self.side.usual(self.key, &tally)
        };
        format!(
            "{}/{} {}",
            tally.agreeing,
            tally.compared,
            usual.unwrap_or_default()
        )
    }

    /// What a value at fault is underlined against.
    fn contrast(&self) -> String {
        let usual = self
            .side
            .tally(self.key)
            .and_then(|tally| self.side.usual(self.key, &tally));
        usual
            .or_else(|| self.side.wanted(self.key))
            .unwrap_or_default()
    }

    fn source(&self, state: &State, node: &JudgedNode) -> String {
        match self.side.facts.get(self.key) {
            Fact::Unknown {
                last: Some(last),
                reason,
            } => {
                let age = text::age(state.now.duration_since(last.read_at).as_secs());
                format!("{age} old; {reason}")
            }
            // The top of the page has given this reason.
            Fact::Unknown { reason, .. } if node.has_error_for(reason) => String::new(),
            fact => fact.origin().into(),
        }
    }
}

/// The host's facts in the catalogue's order, and then those that only the workload has.
fn rows<'a>(node: &'a JudgedNode, workload: Option<&'a JudgedWorkload>) -> Vec<FactRow<'a>> {
    let host = Side::of_host(node);
    let inside = workload.map(|workload| Side::of_workload(node, workload));
    let host_keys = listed_keys(Scope::Host, [host]);
    let workload_keys = listed_keys(Scope::Workload, inside);
    let mut rows = Vec::new();
    for key in &host_keys {
        let inside = if workload_keys.contains(key) {
            inside
        } else {
            None
        };
        rows.extend(FactRow::new(key, Some(host), inside));
    }
    for key in workload_keys {
        if !host_keys.contains(&key) {
            rows.extend(FactRow::new(key, None, inside));
        }
    }
    rows
}

struct Widths {
    /// With the indent.
    key: usize,
    value: usize,
    /// Of the golden's column and of the peers'. On a narrow screen it is 0, and they go under the row.
    note: usize,
    source: usize,
}

impl Widths {
    fn of(rows: &[FactRow], room: usize) -> Self {
        let widest = rows.iter().map(|row| row.key.len()).fold(6, usize::max);
        let key = INDENT + widest.min(room * 3 / 8) + 1;
        let rest = room.saturating_sub(key);
        if room < WIDE {
            return Self {
                key,
                value: rest / 2,
                note: 0,
                source: 0,
            };
        }
        let value = rest / 6;
        let note = rest / 7;
        Self {
            key,
            value,
            note,
            source: rest - 2 * value - 2 * note,
        }
    }
}

pub fn write(
    sheet: &mut Sheet,
    state: &State,
    node: &JudgedNode,
    workload: Option<&JudgedWorkload>,
    filter: &Filter,
) {
    let mut all = rows(node, workload);
    all.retain(|row| filter.admits([row.key.as_str(), &row.cells[0].text, &row.cells[1].text]));
    let (mut absent, mut rows): (Vec<FactRow>, Vec<FactRow>) =
        all.into_iter().partition(FactRow::is_plainly_absent);
    rows.sort_by_key(|row| Reverse(row.side.verdicts.get(row.key)));
    if state.narrowing.faults_only {
        rows.retain(|row| row.side.verdicts.contains_key(row.key));
        absent.clear();
    }

    let widths = Widths::of(&rows, sheet.width);
    sheet.section("Facts", "those at fault first");
    let headers = [
        ("   FACT", widths.key),
        (" HOST", widths.value),
        (
            if workload.is_some() { " WORKLOAD" } else { "" },
            widths.value,
        ),
        ("EXPECTED", widths.note),
        ("PEERS", widths.note),
        ("SOURCE", widths.source),
    ];
    sheet.push(
        headers
            .map(|(name, width)| text::cell(name, width, DIM))
            .concat(),
    );
    for row in &rows {
        write_row(sheet, row, &row.source(state, node), &widths);
    }
    if !absent.is_empty() {
        let keys: Vec<&str> = absent.iter().map(|row| row.key.as_str()).collect();
        sheet.field("∅ absent", &printable(&keys.join(", ")), DIM);
    } else if rows.is_empty() {
        sheet.explain(
            "No fact matches.",
            "esc clears the filter, and ctrl-z shows facts that are not at fault.",
        );
    }
}

fn write_row(sheet: &mut Sheet, row: &FactRow, source: &str, widths: &Widths) {
    let key = text::name(row.key, widths.key - INDENT - 1);
    let mut spans = text::cell(&format!("   {key}"), widths.key, PLAIN);
    for cell in &row.cells {
        let contrast = if cell.state.is_at_fault() {
            row.contrast()
        } else {
            String::new()
        };
        spans.extend(value::signed(cell, &contrast, widths.value));
    }
    let wanted = row.side.wanted(row.key).unwrap_or_default();
    let notes = [
        ("expected ", wanted.as_str(), widths.note, ACCENT),
        ("peers ", &row.peers(), widths.note, PLAIN),
        ("", source, widths.source + 1, DIM),
    ];
    let mut below = Vec::new();
    for (label, note, width, style) in notes {
        if widths.note > 0 {
            spans.extend(text::cell(&text::name(note, width - 1), width, style));
        } else if !note.is_empty() {
            below.push(format!("{label}{note}"));
        }
    }
    sheet.push(spans);
    if let Some(cut) = row
        .cells
        .iter()
        .find(|cell| text::width(&cell.text) + 2 > widths.value)
    {
        sheet.paragraph(5, &cut.text, DIM);
    }
    if !below.is_empty() {
        sheet.paragraph(5, &printable(&below.join("; ")), DIM);
    }
}
