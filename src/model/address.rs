//! The addresses at which ranks meet, as variables and options spell them.

use std::net::{IpAddr, SocketAddr};

/// Whether a host, with or without its port, means "this node" on every node.
pub fn is_loopback(address: &str) -> bool {
    match ip_of(address) {
        Some(ip) => ip.is_loopback() || ip.is_unspecified(),
        None => address.split([':', '.']).next() == Some("localhost"),
    }
}

/// Whether two spellings may lead to one place. A name may be written with more of its domain, and
/// only the job's own resolver could tell a name from an IP address.
pub fn may_be_the_same(one: &str, other: &str) -> bool {
    let ((one_host, one_port), (other_host, other_port)) = (split(one), split(other));
    if one_port != other_port || is_loopback(one) != is_loopback(other) {
        return false;
    }
    let extends = |long: &str, short: &str| {
        let domain = long.strip_prefix(short);
        domain.is_some_and(|domain| domain.is_empty() || domain.starts_with('.'))
    };
    match (ip_of(one), ip_of(other)) {
        (Some(one), Some(other)) => one == other,
        (None, None) => extends(one_host, other_host) || extends(other_host, one_host),
        _ => true,
    }
}

/// The host and the port, if there is one.
fn split(address: &str) -> (&str, Option<&str>) {
    match address.rsplit_once(':') {
        Some((host, port)) if address.parse::<IpAddr>().is_err() => (host, Some(port)),
        _ => (address, None),
    }
}

fn ip_of(address: &str) -> Option<IpAddr> {
    let with_port = address.parse::<SocketAddr>().map(|socket| socket.ip());
    with_port
        .or_else(|_| address.trim_matches(['[', ']']).parse())
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_be_its_longer_form_or_an_ip_address_but_no_other_name_or_port() {
        for (one, other, expected) in [
            ("m-0.m", "m-0.m.research.svc.cluster.local", true),
            ("m-0:1234", "m-0.m:1234", true),
            ("m-0", "10.0.0.1", true),
            ("m-0", "fd00::1", true),
            ("m-0", "m-01", false),
            ("m-0.a", "m-0.b", false),
            ("m-0:1234", "m-0:1235", false),
            ("10.0.0.1", "10.0.0.2", false),
            ("m-0", "127.0.0.1", false),
        ] {
            assert_eq!(may_be_the_same(one, other), expected, "{one} {other}");
            assert_eq!(may_be_the_same(other, one), expected, "{other} {one}");
        }
    }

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
