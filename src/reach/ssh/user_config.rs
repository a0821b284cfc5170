//! What the user's own ssh config says of a host, as `ssh -G` prints it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;

use super::destination::{Destination, SshRoute};
use crate::reach::lock::locked;
use crate::reach::reaper::Reaper;
use crate::reach::settings::RouteSettings;

/// How long `ssh -G` may take. A `Match exec` in the user's config can hang it.
const TIME_TO_READ: Duration = Duration::from_secs(5);
/// A socket's path may have about 104 bytes, and ssh adds 17 while it makes one.
const LONGEST_SOCKET_PATH: usize = 86;

/// The most masters that goldiff has stay open. Each is a process on the user's machine.
const MOST_LEFT_OPEN: usize = 512;

/// A host's jump host or proxy command.
pub type Proxy = String;

/// Where the user's config has ssh share one login to a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedSocket {
    pub path: PathBuf,
    /// Whether the config has ssh open a master there that outlasts its session.
    pub persists: bool,
}

pub struct UserConfig {
    settings: Arc<RouteSettings>,
    reaper: Arc<Reaper>,
    /// By the host's name without its digits: asking ssh about every host would cost a process
    /// each.
    families: Mutex<HashMap<String, Arc<OnceCell<HostOptions>>>>,
    /// Each socket with the login that it was first seen for. A path may leave out the host or the
    /// port, and several nodes must not be read through one master.
    claims: Mutex<HashMap<PathBuf, Claim>>,
}

struct Claim {
    login: String,
    may_stay_open: bool,
}

impl UserConfig {
    pub fn new(settings: Arc<RouteSettings>, reaper: Arc<Reaper>) -> Self {
        Self {
            settings,
            reaper,
            families: Mutex::default(),
            claims: Mutex::default(),
        }
    }

    pub async fn proxy(&self, destination: &Destination) -> Option<Proxy> {
        if destination.route == SshRoute::Tunnel {
            return None;
        }
        self.of_family(destination).await.proxy
    }

    /// Each host has a socket of its own, so ssh is asked again where its family has one at all.
    pub async fn shared_socket(&self, destination: &Destination) -> Option<SharedSocket> {
        self.of_family(destination).await.shared_socket?;
        let options = self.of_host(destination, &[]).await;
        let mut socket = options.shared_socket?;
        if self.settings.ssh_user.is_some() {
            // A path that leaves out the user leads to a master of whoever came first.
            let of_another = self.of_host(destination, &["-l", "another"]).await;
            of_another
                .shared_socket
                .filter(|it| it.path != socket.path)?;
        }
        let mut claims = locked(&self.claims);
        let may_stay_open = claims.len() < MOST_LEFT_OPEN;
        let claim = claims.entry(socket.path.clone()).or_insert(Claim {
            login: options.login.clone(),
            may_stay_open,
        });
        socket.persists &= claim.may_stay_open;
        (claim.login == options.login).then_some(socket)
    }

    async fn of_family(&self, destination: &Destination) -> HostOptions {
        let family = destination.host.replace(|c: char| c.is_ascii_digit(), "");
        let cell = locked(&self.families).entry(family).or_default().clone();
        cell.get_or_init(|| self.of_host(destination, &[]))
            .await
            .clone()
    }

    async fn of_host(&self, destination: &Destination, overrides: &[&str]) -> HostOptions {
        let Ok(arguments) = destination.arguments(&self.settings) else {
            return HostOptions::default();
        };
        let mut words = [&["-G"], overrides].concat();
        words.extend(arguments.iter().map(String::as_str));
        let printed = self.reaper.stdout_of("ssh", &words, TIME_TO_READ).await;
        HostOptions::parse(&String::from_utf8_lossy(&printed.unwrap_or_default()))
    }
}

#[derive(Clone, Default)]
struct HostOptions {
    /// The user, the address and the port.
    login: String,
    proxy: Option<Proxy>,
    shared_socket: Option<SharedSocket>,
}

impl HostOptions {
    fn parse(printed: &str) -> Self {
        let options: HashMap<&str, &str> = printed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();
        let proxy = options.get("proxyjump").or(options.get("proxycommand"));
        let login = ["user", "hostname", "port"].map(|name| *options.get(name).unwrap_or(&""));
        Self {
            login: login.join(" "),
            proxy: proxy.map(ToString::to_string),
            shared_socket: shared_socket(&options),
        }
    }
}

fn shared_socket(options: &HashMap<&str, &str>) -> Option<SharedSocket> {
    let is_set = |name: &str| options.get(name).is_some_and(|value| *value != "no");
    let path = *options.get("controlpath")?;
    let master = *options.get("controlmaster")?;
    // An older ssh prints the path with its tokens, and a master set to ask would ask for each read.
    if !path.starts_with('/') || path.contains('%') || master.ends_with("ask") {
        return None;
    }
    // goldiff's masters forward neither, and so would take these from the user's later sessions.
    let forwards = ["forwardagent", "forwardx11"].into_iter().any(is_set);
    let persists = master == "auto"
        && is_set("controlpersist")
        && !forwards
        && !options.contains_key("remotecommand")
        && path.len() <= LONGEST_SOCKET_PATH;
    Some(SharedSocket {
        path: path.into(),
        persists,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn persists(master: &str, path: &str, persist: &str) -> Option<bool> {
        let printed =
            format!("controlmaster {master}\ncontrolpath {path}\ncontrolpersist {persist}");
        let socket = HostOptions::parse(&printed).shared_socket;
        socket.map(|socket| socket.persists)
    }

    #[test]
    fn a_master_is_left_open_only_where_ssh_itself_would_leave_one() {
        assert_eq!(persists("auto", "/s/gpu-1", "600"), Some(true));
        assert_eq!(persists("auto", "/s/gpu-1", "yes"), Some(true));
        assert_eq!(persists("auto", "/s/gpu-1", "no"), Some(false));
        assert_eq!(
            persists("auto", "/s/a", "60\nforwardagent yes"),
            Some(false)
        );
        assert_eq!(persists("false", "/s/gpu-1", "600"), Some(false));
        assert_eq!(persists("auto", &"/long".repeat(20), "600"), Some(false));
    }

    #[test]
    fn a_socket_is_not_used_if_its_path_has_tokens_or_its_master_would_ask() {
        assert_eq!(persists("auto", "/s/%h", "600"), None);
        assert_eq!(persists("auto", "~/.ssh/one", "600"), None);
        assert_eq!(persists("autoask", "/s/gpu-1", "600"), None);
    }
}
