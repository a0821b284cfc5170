//! Logs in through the user's own `ssh`, with their config, agent, jump hosts and host-key policy.

mod complaints;
mod connections;
mod destination;
mod destinations;
mod gcloud;
mod gcloud_login;
mod handshakes;
mod iap;
mod master;
mod refusal;
mod user_config;

pub use connections::{Connection, Connections, LoginRequest, TUNNELS};
pub use destination::SshRoute;
pub use destinations::{Destinations, Tunnels};
