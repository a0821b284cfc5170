//! ```text
//! ─ mega-3  a3-megagpu-8g, drift ──────────────────────────────────────────────
//! ─ Loaded by llama-1-wc5mv  trainer, rank 1, pid 16 ──────────────────────────
//!    NCCL     2.21.5 from /usr/local/lib/…/libnccl.so.2 (host: none)
//!    proof    kubectl exec …
//! ─ Findings ──────────────────────────────────────────────────────────────────
//! ─ Facts ─────────────────────────────────────────────────────────────────────
//!    FACT            HOST       WORKLOAD   EXPECTED  PEERS          SOURCE
//! ```

use super::facts::{self, Peers};
use super::{Sheet, findings};
use crate::model::catalog::{self, Compare};
use crate::model::text::printable;
use crate::model::{Fact, JudgedNode, JudgedWorkload, Scope};
use crate::report::columns::{Entry, Mark, Side, display};
use crate::tui::board::Board;
use crate::tui::filter::Filter;
use crate::tui::paint::{self, ACCENT, DIM, PLAIN, UNSURE};
use crate::tui::state::{State, worst_first};
use crate::tui::text::{self, span};

/// From this width on, a fact's every column fits on one line.
const WIDE: usize = 150;
const LOADED: [(&str, &str); 4] = [
    ("NCCL", "nccl.version"),
    ("RCCL", "rccl.version"),
    ("plugin", "nccl.plugin_abi"),
    ("libtpu", "python.libtpu"),
];

pub fn write(sheet: &mut Sheet, state: &State, board: &Board, name: &str) {
    let Some((node, page)) = board.report.node(name).zip(state.pages.last()) else {
        return sheet.explain(&format!("{name} is no longer listed."), "esc goes back.");
    };
    let age = node.read_at.filter(|_| !state.options.is_replay).map(|at| {
        format!(
            "read {} ago",
            text::age(state.now.duration_since(at).as_secs())
        )
    });
    let about = [
        Some(node.type_name().to_owned()),
        node.pool.clone(),
        Some(
            if node.reading {
                "still reading"
            } else {
                node.status.name()
            }
            .into(),
        ),
        age,
    ];
    sheet.section(
        name,
        &about.into_iter().flatten().collect::<Vec<_>>().join(", "),
    );
    let workloads = worst_first(node);
    let workload = workloads
        .get(page.workload.min(workloads.len().saturating_sub(1)))
        .copied();
    let filter = Filter::parse(&page.filter);
    if filter.is_empty() {
        let errors = node
            .errors
            .iter()
            .chain(node.incomplete.iter().filter(|reason| {
                !node
                    .errors
                    .iter()
                    .any(|error| error.starts_with(reason.as_str()))
            }));
        for reason in errors.chain(&node.skipped).filter(|_| !node.reading) {
            sheet.field("not read", &printable(reason), UNSURE);
        }
        if let Some(workload) = workload {
            loaded(
                sheet,
                node,
                workload,
                (page.workload.min(workloads.len() - 1), workloads.len()),
            );
        }
        let own: Vec<_> = board.findings_on(name).collect();
        if !own.is_empty() {
            sheet.section(&format!("Findings ({})", own.len()), "");
        }
        for finding in own {
            findings::advice(sheet, finding);
        }
    }
    table(sheet, state, board, node, workload, &filter);
}

/// What the process loaded, from where, what that shadows, and the command that proves it.
fn loaded(
    sheet: &mut Sheet,
    node: &JudgedNode,
    workload: &JudgedWorkload,
    (index, count): (usize, usize),
) {
    let notes = [
        workload.job.as_deref().map(String::from),
        workload.rank.map(|rank| format!("rank {rank}")),
        workload.pid.map(|pid| format!("pid {pid}")),
    ];
    let others = (count > 1).then(|| format!("workload {} of {count}: h l", index + 1));
    sheet.field(
        "runs",
        &printable(
            &[workload.id()]
                .into_iter()
                .chain(notes.into_iter().flatten())
                .chain(others)
                .collect::<Vec<_>>()
                .join(", "),
        ),
        PLAIN,
    );
    for (label, key) in LOADED {
        let fact = workload.facts.get(key);
        let Some(value) = fact.value() else { continue };
        let on_host = if node.facts.lists(key) {
            format!(
                " (host: {})",
                Side::of_host(node).entry(key, node.reading).text
            )
        } else {
            String::new()
        };
        let text = format!(
            "{}{on_host} {} {}",
            display(key, value),
            if fact.is_predicted() {
                "would load from"
            } else {
                "from"
            },
            printable(fact.origin())
        );
        sheet.field(
            label,
            &text,
            paint::of_mark(Side::of_workload(workload).entry(key, false).mark).style,
        );
        if key == "nccl.version" {
            sheet.field(
                "shadows",
                &printable(
                    workload
                        .facts
                        .value("nccl.shadowed")
                        .unwrap_or("no other version"),
                ),
                DIM,
            );
        }
    }
    if let Some(command) = &workload.verify {
        sheet.field("proof", command, ACCENT);
    }
}

struct Row<'a> {
    key: &'a str,
    /// The host's and the workload's.
    entries: [Option<Entry>; 2],
    /// The side that the other columns speak of.
    side: Side<'a>,
    scope: Scope,
}

/// The rows that are absent on both sides, and the others with those at fault first.
fn rows<'a>(
    state: &State,
    node: &'a JudgedNode,
    workload: Option<&'a JudgedWorkload>,
    filter: &Filter,
) -> (Vec<Row<'a>>, Vec<Row<'a>>) {
    let (host, inside) = (Side::of_host(node), workload.map(Side::of_workload));
    let (host_keys, workload_keys) = (
        facts::keys(Scope::Host, [host]),
        facts::keys(Scope::Workload, inside),
    );
    let keys = host_keys
        .iter()
        .chain(workload_keys.iter().filter(|key| !host_keys.contains(key)));
    let row = |key| {
        let on_host = host_keys
            .contains(&key)
            .then(|| host.entry(key, node.reading));
        let in_workload = inside
            .filter(|_| workload_keys.contains(&key))
            .map(|side| side.entry(key, node.reading));
        let marks = [&on_host, &in_workload].map(|entry| {
            entry.as_ref().map(|entry| {
                if entry.mark == Mark::Unknown {
                    Mark::Absent
                } else {
                    entry.mark
                }
            })
        });
        let (side, scope) = inside
            .filter(|_| marks[1] >= marks[0])
            .map_or((host, Scope::Host), |side| (side, Scope::Workload));
        Row {
            key,
            entries: [on_host, in_workload],
            side,
            scope,
        }
    };
    let worst = |row: &Row| {
        row.entries
            .iter()
            .flatten()
            .map(|entry| entry.mark)
            .max()
            .unwrap_or_default()
    };
    let admitted = keys.copied().map(row).filter(|row| {
        filter.admits(
            row.entries
                .iter()
                .flatten()
                .map(|entry| entry.text.as_str())
                .chain([row.key]),
        )
    });
    let (absent, mut rows): (Vec<Row>, Vec<Row>) = admitted
        .partition(|row| worst(row) <= Mark::Absent && !row.side.expected.contains_key(row.key));
    rows.sort_by_key(|row| std::cmp::Reverse(row.side.verdicts.get(row.key)));
    rows.retain(|row| !state.narrowing.faults_only || row.side.verdicts.contains_key(row.key));
    (absent, rows)
}

fn table(
    sheet: &mut Sheet,
    state: &State,
    board: &Board,
    node: &JudgedNode,
    workload: Option<&JudgedWorkload>,
    filter: &Filter,
) {
    let (absent, rows) = rows(state, node, workload, filter);
    let peers = [
        Some(Peers::of_host(&board.report, node)),
        workload.map(|workload| Peers::of_workload(&board.report, workload)),
    ];
    let key_width = rows
        .iter()
        .map(|row| row.key.len())
        .fold(6, usize::max)
        .min(sheet.width * 3 / 8)
        + 1;
    let rest = sheet.width.saturating_sub(key_width + 3);
    let (value_width, note_width) = if sheet.width >= WIDE {
        (rest / 6, rest / 7)
    } else {
        (rest / 2, 0)
    };
    sheet.section("Facts", "those at fault first");
    let headers = [
        ("   FACT", key_width + 3),
        (" HOST", value_width),
        (
            if workload.is_some() { " WORKLOAD" } else { "" },
            value_width,
        ),
        ("EXPECTED", note_width),
        ("PEERS", note_width),
        ("SOURCE", note_width),
    ];
    sheet.push(
        headers
            .into_iter()
            .flat_map(|(name, width)| text::cell(name, width, DIM))
            .collect::<Vec<_>>(),
    );
    for row in &rows {
        let fact = row.side.facts.get(row.key);
        let expected = row
            .side
            .expected
            .get(row.key)
            .map(|text| display(row.key, text))
            .unwrap_or_default();
        let compared = peers[usize::from(row.scope == Scope::Workload)]
            .as_ref()
            .filter(|_| catalog::compare(row.scope, row.key) != Compare::Never);
        let majority = compared.and_then(|peers| peers.majority(row.key));
        let usual = majority
            .as_ref()
            .map_or(expected.as_str(), |(value, ..)| value);
        let is_own = |value: &str| {
            row.entries[usize::from(row.scope == Scope::Workload)]
                .as_ref()
                .is_some_and(|entry| entry.text == value)
        };
        let of_peers = majority
            .as_ref()
            .map(|(value, count, all)| {
                format!(
                    "{count}/{all} {}",
                    if is_own(value) { "agree" } else { value }
                )
            })
            .unwrap_or_default();
        let source = match fact {
            Fact::Unknown {
                last: Some(last),
                reason,
            } => {
                format!(
                    "{} old; {reason}",
                    text::age(state.now.duration_since(last.read_at).as_secs())
                )
            }
            // The top of the page has said it.
            Fact::Unknown { reason, .. }
                if node.errors.iter().any(|error| error.starts_with(&**reason)) =>
            {
                String::new()
            }
            _ => fact.origin().into(),
        };

        let mut spans = text::cell(
            &format!("   {}", text::name(row.key, key_width - 1)),
            key_width + 3,
            PLAIN,
        );
        for entry in &row.entries {
            let sign = paint::of_mark(entry.as_ref().map_or(Mark::Fine, |entry| entry.mark));
            let other = if entry
                .as_ref()
                .is_some_and(|entry| entry.mark >= Mark::Warning)
            {
                usual
            } else {
                ""
            };
            spans.push(sign.span());
            spans.extend(text::contrasted(
                entry.as_ref().map_or("", |entry| &entry.text),
                other,
                value_width.saturating_sub(2),
                sign.style,
            ));
            spans.push(span(" ", PLAIN));
        }
        let is_cut = row
            .entries
            .iter()
            .flatten()
            .find(|entry| text::width(&entry.text) + 2 > value_width);
        if note_width > 0 {
            spans.extend(
                [
                    text::cell(&text::name(&expected, note_width - 1), note_width, ACCENT),
                    text::cell(&text::name(&of_peers, note_width - 1), note_width, PLAIN),
                ]
                .concat(),
            );
            spans.push(span(
                text::name(
                    &source,
                    rest.saturating_sub(2 * value_width + 2 * note_width),
                ),
                DIM,
            ));
        }
        sheet.push(spans);
        let notes = [("expected ", expected), ("peers ", of_peers), ("", source)]
            .into_iter()
            .filter(|(_, text)| note_width == 0 && !text.is_empty());
        let notes = is_cut
            .map(|entry| entry.text.clone())
            .into_iter()
            .chain(Some(
                notes
                    .map(|(label, text)| format!("{label}{text}"))
                    .collect::<Vec<_>>()
                    .join("; "),
            ));
        for note in notes.filter(|note| !note.is_empty()) {
            sheet.lines.extend(text::labelled(
                Vec::new(),
                5,
                &printable(&note),
                DIM,
                sheet.width,
            ));
        }
    }
    if !absent.is_empty() && !state.narrowing.faults_only {
        sheet.field(
            "∅ absent",
            &absent
                .iter()
                .map(|row| row.key)
                .collect::<Vec<_>>()
                .join(", "),
            DIM,
        );
    } else if rows.is_empty() {
        sheet.explain(
            "No fact matches.",
            "esc clears the filter, and ctrl-z shows facts that are not at fault.",
        );
    }
}
