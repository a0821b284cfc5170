//! ```text
//!    progress stalled: nothing moved in 2 s
//!    gpu-1: rank 11 is waiting for a data loader (pid 88), which is stuck on /data/7.tar
//!    ▪▪▪▪▪▪▪▪ ▪▪▪✗▪▪▪▪ ▪▪▪▪▪▪▪▪ ▪▪▪▪▪▪▪▪
//!    RANKS      NODES     MAIN THREAD     GPU   WHERE (t reads stacks)
//!  ✗ 11         gpu-1     asleep in poll  0%    _try_get_data (dataloader.py:1310)
//!    0-10,12-31 gpu-[0-3] spinning        100%  backward (_tensor.py:626)
//! ```

use super::grid;
use super::sheet::Sheet;
use crate::model::inquiry::{AlikeRanks, Look};
use crate::model::text::printable;
use crate::model::{JudgedJob, Progress, nodeset};
use crate::report::cell::{Cell, CellState};
use crate::report::phrases;
use crate::tui::board::Board;
use crate::tui::grid::{Grid, GridColumn, GridRow};
use crate::tui::paint::{self, BAD, BOLD, DIM, GOOD, PLAIN, UNSURE};
use crate::tui::state::State;
use crate::tui::text::{Spans, span};

const INDENT: usize = 3;
const MOST_ROWS: usize = 50;

pub fn write(sheet: &mut Sheet, state: &State, board: &Board, job: &JudgedJob) {
    let Some(look) = &job.look else {
        if state.audit.is_inquiring {
            sheet.field("progress", "watching the ranks…", DIM);
        }
        return;
    };
    let style = match look.progress {
        Progress::Moving => GOOD,
        Progress::Stalled => BAD,
        Progress::Unknown => UNSURE,
    };
    let again = if state.audit.is_inquiring {
        " (watching again…)"
    } else {
        ""
    };
    sheet.field("progress", &format!("{}{again}", look.summary), style);
    let mut causes = board.causes_of(job);
    if let Some(cause) =
        causes.find(|it| board.report.findings_of(it).any(|it| it.is_about_progress))
    {
        let place = phrases::blamed_nodes(cause).map(|nodes| format!("{nodes}: "));
        let answer = place.unwrap_or_default() + &cause.summary;
        sheet.paragraph(INDENT, &printable(&answer), BOLD);
    }
    if !look.groups.is_empty() {
        sheet.push(map(look, sheet.width.saturating_sub(INDENT).max(1)));
        grid::write(sheet, &table(look));
    }
    for omission in job
        .inquiry
        .iter()
        .flat_map(|it| &it.omissions)
        .take(MOST_ROWS)
    {
        sheet.field("not read", &printable(omission), DIM);
    }
    sheet.section("State and software", "");
}

/// A mark for each rank, node by node. Where those do not fit, one mark stands for several nodes.
fn map(look: &Look, room: usize) -> Spans {
    let mark = |is_blamed: bool| {
        if is_blamed {
            paint::ERROR.span()
        } else {
            paint::RANK.span()
        }
    };
    let nodes = &look.blamed_by_node;
    let mut spans = vec![span(" ".repeat(INDENT), PLAIN)];
    if nodes.iter().map(|ranks| ranks.len() + 1).sum::<usize>() <= room {
        for ranks in nodes {
            spans.extend(ranks.iter().copied().map(mark));
            spans.push(span(" ", PLAIN));
        }
    } else {
        let folded = nodes.chunks(nodes.len().div_ceil(room));
        spans.extend(folded.map(|nodes| mark(nodes.iter().flatten().any(|it| *it))));
    }
    spans
}

fn table(look: &Look) -> Grid {
    let groups = || look.groups.iter().take(MOST_ROWS);
    let has_gpus = groups().any(|it| it.gpu_use.is_some());
    let has_stacks = groups().any(|it| it.place.is_some());
    let mut columns = vec![GridColumn::new("MAIN THREAD", true)];
    columns.extend(has_gpus.then(|| GridColumn::new("GPU", false)));
    columns.push(GridColumn::new(
        if has_stacks {
            "WHERE"
        } else {
            "WHERE (t reads stacks)"
        },
        has_stacks,
    ));
    let row = |group: &AlikeRanks| {
        let gpu_use = has_gpus.then(|| group.gpu_use.as_deref().unwrap_or("-"));
        let place = group.place.as_deref().unwrap_or_default();
        let texts = [Some(group.main_thread.as_str()), gpu_use, Some(place)];
        let cell = |text: &str| Cell::new(printable(text), CellState::Known);
        GridRow {
            sign: if group.is_blamed {
                paint::ERROR
            } else {
                paint::BLANK
            },
            labels: vec![group.ranks.clone(), nodeset::fold(&group.nodes)],
            cells: texts.into_iter().flatten().map(cell).collect(),
        }
    };
    Grid::new(&["RANKS", "NODES"], columns, groups().map(row).collect())
}
