//! The addresses at which ranks meet, as variables and options spell them.

use std::net::{IpAddr, SocketAddr};

/// Whether a host, with or without its port, means "this node" on every node.
pub fn is_loopback(address: &str) -> bool {
    let ip = address
        .parse::<SocketAddr>()
        .map(|socket| socket.ip())
        .or_else(|_| address.trim_matches(['[', ']']).parse::<IpAddr>());
    match ip {
        Ok(ip) => ip.is_loopback() || ip.is_unspecified(),
        Err(_) => address.split([':', '.']).next() == Some("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_node_is_loopback_and_a_name_that_starts_alike_is_not() {
        for own in [
            "localhost",
            "localhost:29500",
            "localhost.localdomain",
            "127.0.1.1:1",
            "0.0.0.0",
            "::1",
            "[::1]",
            "[::]:29500",
        ] {
            assert!(is_loopback(own), "{own}");
        }
        for other in ["localhost-gpu-0", "10.0.0.1:29500", "[::1:2]", "n0", ""] {
            assert!(!is_loopback(other), "{other}");
        }
    }
}
