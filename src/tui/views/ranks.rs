//! ```text
//!    RANKS   NODES       NCCL    PLUGIN  NCCL_PROTO
//!  ✗ 1       mega-3     ✗2.21.5 ✗v10    ✗Simple
//!  ✓ 0,2-3   mega-[0-2]  2.26.2  v8      Simple,LL128
//! ```

use std::collections::{BTreeMap, HashMap};

use super::Sheet;
use crate::model::catalog::{self, Compare};
use crate::model::{JudgedNode, JudgedWorkload, Scope, Verdict, nodeset};
use crate::report::columns::{Entry, Mark, Side};
use crate::tui::paint::{self, DIM, PLAIN, Sign};
use crate::tui::text::{self, span};

const USUAL_FACTS: &[&str] = &[
    "nccl.version",
    "nccl.plugin_abi",
    "python.torch",
    "python.jax",
    "python.libtpu",
    "cuda.runtime",
    "image",
];

/// Ranks by facts: those that differ first, and equal ranks in one row.
pub fn write(sheet: &mut Sheet, ranks: &[(&JudgedNode, &JudgedWorkload)], is_unfolded: bool) {
    let mut judged: BTreeMap<&str, Verdict> = BTreeMap::new();
    for (key, cell) in ranks.iter().flat_map(|(_, workload)| &workload.verdicts) {
        if *cell >= Verdict::Warning && key.as_str() != "nccl.plugin_abis"
            || *cell == Verdict::Info && catalog::compare(Scope::Workload, key) != Compare::Never
        {
            judged.insert(key, *cell);
        }
    }
    let mut keys: Vec<&str> = judged.keys().copied().collect();
    keys.sort_by_key(|key| catalog::position(Scope::Workload, key));
    keys.extend(USUAL_FACTS.iter().filter(|key| {
        !judged.contains_key(**key)
            && ranks
                .iter()
                .any(|(_, workload)| workload.facts.value(key).is_some())
    }));

    let mut rows: HashMap<(Option<Verdict>, Vec<Entry>, usize), Vec<_>> = HashMap::new();
    for (index, (node, workload)) in ranks.iter().copied().enumerate() {
        let entries = keys
            .iter()
            .map(|key| Side::of_workload(workload).entry(key, node.reading))
            .collect();
        rows.entry((
            workload.worst().filter(|cell| *cell > Verdict::Info),
            entries,
            if is_unfolded { index } else { 0 },
        ))
        .or_default()
        .push((node, workload));
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_key(|((worst, ..), members)| {
        (
            std::cmp::Reverse(*worst),
            members[0].1.rank,
            &members[0].0.name,
        )
    });
    let label = |members: &[(&JudgedNode, &JudgedWorkload)]| {
        let numbers = nodeset::ranges(members.iter().filter_map(|(_, workload)| workload.rank));
        [
            if numbers.is_empty() {
                "-".into()
            } else {
                numbers
            },
            nodeset::fold(members.iter().map(|(node, _)| &node.name)),
        ]
    };
    let labels: Vec<[String; 2]> = rows.iter().map(|(_, members)| label(members)).collect();
    let label_widths = [0, 1].map(|side| {
        labels
            .iter()
            .map(|label| label[side].len())
            .fold(5, usize::max)
            .min(sheet.width / 5)
            + 1
    });
    let header = |key: &str| {
        catalog::label(Scope::Workload, key)
            .replace("net plugin ABI", "PLUGIN")
            .to_uppercase()
    };
    let mut widths: Vec<usize> = (keys.iter().enumerate())
        .map(|(column, key)| {
            rows.iter()
                .map(|((_, entries, _), _)| text::width(&entries[column].text))
                .fold(header(key).len(), usize::max)
                .min(32)
                + 2
        })
        .collect();
    while widths.len() > judged.len()
        && 3 + label_widths.iter().chain(&widths).sum::<usize>() > sheet.width
    {
        widths.pop();
    }

    let mut names = [
        text::cell("   RANKS", label_widths[0] + 3, DIM),
        text::cell("NODES", label_widths[1], DIM),
    ]
    .concat();
    names.extend(
        keys.iter()
            .zip(&widths)
            .flat_map(|(key, width)| text::cell(&format!(" {}", header(key)), *width, DIM)),
    );
    sheet.push(text::exactly(names, sheet.width));
    for (((worst, entries, _), _), label) in rows.iter().zip(&labels) {
        let mut spans = vec![span(" ", PLAIN), sign_of(*worst).span(), span(" ", PLAIN)];
        spans.extend(
            label
                .iter()
                .zip(label_widths)
                .flat_map(|(text, width)| text::cell(&text::name(text, width - 1), width, PLAIN)),
        );
        for (column, (entry, width)) in entries.iter().zip(&widths).enumerate() {
            let usual = rows
                .iter()
                .map(|((_, entries, _), _)| &entries[column])
                .find(|other| other.mark == Mark::Fine && entry.mark != Mark::Fine);
            let sign = paint::of_mark(entry.mark);
            spans.push(sign.span());
            spans.extend(text::contrasted(
                &entry.text,
                usual.map_or("", |other| &other.text),
                width - 2,
                sign.style,
            ));
            spans.push(span(" ", PLAIN));
        }
        sheet.push(text::exactly(spans, sheet.width));
    }
}

fn sign_of(worst: Option<Verdict>) -> Sign {
    match worst {
        Some(Verdict::Error) => paint::ERROR,
        Some(Verdict::Warning) => paint::WARNING,
        Some(Verdict::Missing) => paint::UNKNOWN,
        Some(Verdict::Info) | None => paint::OK,
    }
}
