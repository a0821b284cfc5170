//! A table of ranks, processes or devices, measured once so that drawing it costs only the rows that show.

use std::sync::Arc;

use super::paint::Sign;
use super::text::width;
use crate::report::cell::{Cell, CellState};

pub struct Grid {
    /// The columns that say who a row is.
    pub labels: Vec<GridColumn>,
    /// The columns of facts, the most telling first.
    pub facts: Vec<GridColumn>,
    pub rows: Vec<GridRow>,
}

#[derive(Clone)]
pub struct GridColumn {
    pub header: String,
    /// Of its header or its widest cell.
    pub width: usize,
    /// Some row is at fault in it, or differs, so it must not be left out without a word.
    pub is_telling: bool,
    /// A value without a verdict, against which the odd ones are underlined.
    pub contrast: String,
}

pub struct GridRow {
    pub sign: Sign,
    pub labels: Vec<String>,
    pub cells: Arc<[Cell]>,
}

impl GridColumn {
    pub fn new(header: impl Into<String>, is_telling: bool) -> Self {
        let header = header.into();
        Self {
            width: width(&header),
            header,
            is_telling,
            contrast: String::new(),
        }
    }
}

impl Grid {
    pub fn new(labels: &[&str], mut facts: Vec<GridColumn>, rows: Vec<GridRow>) -> Self {
        let mut labels: Vec<GridColumn> = labels
            .iter()
            .map(|header| GridColumn::new(*header, true))
            .collect();
        for row in &rows {
            for (column, label) in labels.iter_mut().zip(&row.labels) {
                column.width = column.width.max(width(label));
            }
            for (column, cell) in facts.iter_mut().zip(row.cells.iter()) {
                column.width = column.width.max(width(&cell.text));
                if column.contrast.is_empty() && cell.state == CellState::Known {
                    column.contrast.clone_from(&cell.text);
                }
            }
        }
        Self {
            labels,
            facts,
            rows,
        }
    }
}
