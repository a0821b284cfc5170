//! What drawing a frame found out. It reaches the state as an event, like any other input.

use ratatui::layout::Rect;

use super::lists::Entry;
use super::place::Tab;

#[derive(Clone, Copy)]
pub enum Clickable {
    Tab(Tab),
    Row(usize),
    Entry(Entry),
}

#[derive(Default)]
pub struct Drawn {
    /// How many lines one page up or down moves.
    pub page_height: usize,
    pub clickable: Vec<(Rect, Clickable)>,
    /// The first line of the page, or the first row of the tab, that showed.
    pub first_shown: usize,
    /// The lines at which the page's sections start.
    pub sections: Vec<usize>,
    /// None unless the fleet's tables showed.
    pub fleet: Option<DrawnFleet>,
}

#[derive(Default)]
pub struct DrawnFleet {
    /// Of the facts' columns that the cursor can reach in the selected row's table.
    pub headers: Vec<String>,
    /// Some nodes of each row that showed.
    pub nodes: Vec<String>,
}
