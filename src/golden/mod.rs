//! Loads, checks, layers and captures golden configs. A golden is data: nothing in it is ever run.

pub mod capture;
mod error;
mod goldens;
mod ignore;
mod layer;
mod load;
mod parse;
mod qualified;
pub mod schema;
mod shipped;
mod test;
#[cfg(test)]
mod tests;

pub use goldens::Goldens;
pub use ignore::Ignore;
pub use layer::{Block, EVERY_TYPE, Expectation, Golden, SHIPPED};
pub use load::{Loader, files_of};
pub use shipped::shipped_for;
