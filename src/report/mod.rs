//! One small file an output format, and the tables that Markdown and the screen share. Nothing here judges.

pub mod answers;
mod brief;
pub mod cell;
pub mod columns;
pub mod configcheck;
mod csv;
mod escape;
pub mod events;
pub mod file;
#[cfg(test)]
pub mod fixtures;
mod format;
pub mod format1;
#[cfg(test)]
mod hostile_tests;
pub mod json;
mod junit;
mod markdown;
pub mod news;
pub mod node_list;
pub mod phrases;
mod plain;
mod prometheus;
pub mod side;
pub mod table;
#[cfg(test)]
mod tests;

pub use format::Format;
pub use plain::plain_table;
