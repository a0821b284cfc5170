//! The loop, with a fake reader, scripted inventories and a paused clock.

mod fake_reader;
mod inquiries;
mod recovery;
mod rig;
mod scenarios;
