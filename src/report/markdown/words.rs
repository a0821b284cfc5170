//! Text from the fleet, made inert and no longer than a ticket can bear.

use crate::model::nodeset;
use crate::model::text::{self, LONGEST_VALUE, abridged, printable};
use crate::report::escape::{code, markdown};

/// Every row of a table is padded to its widest cell.
const LONGEST_CELL: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TicketSize {
    /// Findings are folded under their causes, and the whole has a bound.
    Ticket,
    All,
}

impl TicketSize {
    /// A rule's sentence may quote a value of any length.
    pub fn sentence(self, text: &str) -> String {
        markdown(&abridged(&printable(text), self.longest_sentence()))
    }

    pub fn nodes(self, names: &[String]) -> String {
        let set = nodeset::fold(names);
        if self == Self::Ticket && set.len() > LONGEST_CELL {
            return text::count(names.len(), "node");
        }
        markdown(&set)
    }

    /// A part of a command is of no use, and may do harm.
    pub fn command(self, line: &str) -> String {
        if self == Self::Ticket && printable(line).len() > LONGEST_VALUE {
            return "the line is too long for a ticket, and `--all` has it".into();
        }
        code(line)
    }

    fn longest_sentence(self) -> usize {
        match self {
            Self::Ticket => LONGEST_VALUE / 2,
            Self::All => 4 * LONGEST_VALUE,
        }
    }
}

pub fn in_cell(text: &str) -> String {
    markdown(&abridged(&printable(text), LONGEST_CELL))
}
