//! Real PyTorch and JAX jobs on several nodes, held against what each rank says of itself.
//!
//! Each launch style runs twice: healthy on two nodes, and on three with another NCCL on one.

mod compare;
mod hangs;
mod hosts;
mod hung_job;
mod job;
mod pods;
mod ray;
mod slurm;
