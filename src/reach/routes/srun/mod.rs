//! The route through Slurm's own tree: one `srun` carries the script to many nodes.

mod allocation;
mod batches;
mod complaints;
mod identity;
mod step;
mod tasks;

pub use batches::start;
