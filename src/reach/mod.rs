//! Runs a script on a node or in a container, and gives its bytes or a typed failure.
//!
//! `routes/` has one file or folder for each route, and the table of what `--via` can choose.
//! `ssh/` logs in for the routes that use SSH. The other files serve every route.

mod descriptors;
mod detach;
mod dispatch;
mod exec_places;
mod gate;
mod host_route;
mod lock;
mod pool;
mod reaper;
mod resources;
mod route;
mod routes;
mod run;
mod script;
mod settings;
mod shell;
mod ssh;
mod tail;
mod wait;

pub use detach::become_program_if_asked;
pub use dispatch::Reach;
pub use exec_places::ExecPlaces;
pub use routes::{VIAS, Via};
pub use script::{Output, Script, whole_text};
pub use settings::RouteSettings;
