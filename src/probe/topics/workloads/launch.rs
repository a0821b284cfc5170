//! The options of a launcher, from its command line and from its `PET_` variables.

use crate::model::LaunchOptions;

/// torchrun's defaults, from `torch/distributed/run.py` and its c10d rendezvous.
const STATIC_PORT: &str = "29500";
const C10D_PORT: &str = "29400";

/// Each line is `launch.NAME=VALUE`, as `launch.sh` names the options. The first of a name counts.
pub fn options(lines: &[&str]) -> LaunchOptions {
    let option = |name: &str| {
        lines.iter().find_map(|line| {
            line.strip_prefix("launch.")?
                .strip_prefix(name)?
                .strip_prefix('=')
        })
    };
    let workers = option("workers").and_then(|count| count.parse().ok());
    // An elastic job gives a range, whose lower end it is sure to have.
    let nodes = option("nodes").and_then(|count| count.split(':').next()?.parse().ok());
    if option("standalone").is_some() || option("nodes") == Some("1") {
        return LaunchOptions {
            nodes: Some(1),
            node_rank: Some(0),
            workers,
            ..LaunchOptions::default()
        };
    }
    let is_static = option("backend").is_none_or(|backend| backend == "static");
    let master =
        option("host").map(|host| format!("{host}:{}", option("port").unwrap_or(STATIC_PORT)));
    let endpoint = option("endpoint").map(|endpoint| {
        if endpoint.contains(':') {
            endpoint.into()
        } else {
            format!("{endpoint}:{C10D_PORT}")
        }
    });
    let rendezvous = endpoint.or(master);
    let node_rank = match option("node") {
        // Any other rendezvous numbers the nodes by itself, and ignores the option.
        _ if !is_static => None,
        Some(number) => number.parse().ok(),
        // A launcher other than torchrun may have read the node's number from a file of its own.
        None if rendezvous.is_none() && workers.is_none() => None,
        None => Some(0),
    };
    let run = if is_static {
        None
    } else {
        option("run").map(Into::into)
    };
    LaunchOptions {
        rendezvous,
        run,
        nodes,
        node_rank,
        workers,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> (Option<String>, Option<u32>) {
        let lines: Vec<String> = line
            .split(' ')
            .map(|option| format!("launch.{option}"))
            .collect();
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        let options = options(&lines);
        (options.rendezvous, options.node_rank)
    }

    #[test]
    fn only_a_static_rendezvous_takes_the_node_s_number_from_the_options() {
        assert_eq!(
            read("nodes=2 node=1 host=a"),
            (Some("a:29500".into()), Some(1))
        );
        assert_eq!(
            read("nodes=2 node=1 backend=c10d endpoint=a"),
            (Some("a:29400".into()), None)
        );
        assert_eq!(
            read("standalone=yes backend=c10d endpoint=a:1"),
            (None, Some(0))
        );
    }
}
