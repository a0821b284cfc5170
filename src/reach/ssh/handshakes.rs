//! Limits how many SSH handshakes are under way: in all, and through each jump host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::destination::{Destination, SshRoute};
use crate::reach::lock::locked;
use crate::reach::reaper::Reaper;
use crate::reach::settings::RouteSettings;
use crate::reach::wait::wait_for;

/// With more than this, handshakes only wait for our own CPU, and healthy hosts time out.
const IN_ALL: usize = 32;
/// With more than this for each core, the screen could not answer keys within a frame.
const FOR_EACH_CORE: usize = 6;
/// A default sshd starts to drop connections when 10 have not yet logged in.
const FOR_EACH_JUMP_HOST: usize = 8;
/// How long `ssh -G` may take. A `Match exec` in the user's config can hang it.
const TIME_TO_READ_CONFIG: Duration = Duration::from_secs(5);

/// A host's jump host or proxy command, as a line of `ssh -G`.
type Proxy = String;

pub struct Handshakes {
    settings: Arc<RouteSettings>,
    reaper: Arc<Reaper>,
    in_all: Semaphore,
    /// By the host's name without its digits: asking ssh about every host would cost a process
    /// each.
    proxies: Mutex<HashMap<String, Arc<OnceCell<Option<Proxy>>>>>,
    jump_hosts: Mutex<HashMap<Proxy, Arc<Semaphore>>>,
}

/// Leave to make one handshake, until it is dropped.
pub struct Turn<'a> {
    at_jump_host: Option<OwnedSemaphorePermit>,
    _in_all: Option<SemaphorePermit<'a>>,
}

impl Turn<'_> {
    pub fn is_behind_proxy(&self) -> bool {
        self.at_jump_host.is_some()
    }
}

impl Handshakes {
    pub fn new(settings: Arc<RouteSettings>, reaper: Arc<Reaper>) -> Self {
        let limit = match std::thread::available_parallelism() {
            Ok(cores) if settings.has_screen => IN_ALL.min(cores.get() * FOR_EACH_CORE),
            _ => IN_ALL,
        };
        Self {
            settings,
            reaper,
            in_all: Semaphore::new(limit),
            proxies: Mutex::default(),
            jump_hosts: Mutex::default(),
        }
    }

    pub async fn take_turn(&self, destination: &Destination) -> Turn<'_> {
        let at_jump_host = match self.jump_host_of(destination).await {
            Some(places) => wait_for("a place at the jump host", places.acquire_owned())
                .await
                .ok(),
            None => None,
        };
        let in_all = wait_for("a place among the handshakes", self.in_all.acquire()).await;
        Turn {
            at_jump_host,
            _in_all: in_all.ok(),
        }
    }

    async fn jump_host_of(&self, destination: &Destination) -> Option<Arc<Semaphore>> {
        if destination.route == SshRoute::Tunnel {
            return None;
        }
        let family = destination.host.replace(|c: char| c.is_ascii_digit(), "");
        let cell = locked(&self.proxies).entry(family).or_default().clone();
        let proxy = cell.get_or_init(|| self.proxy_of(destination)).await;
        let mut jump_hosts = locked(&self.jump_hosts);
        let places = jump_hosts
            .entry(proxy.clone()?)
            .or_insert_with(|| Arc::new(Semaphore::new(FOR_EACH_JUMP_HOST)));
        Some(places.clone())
    }

    async fn proxy_of(&self, destination: &Destination) -> Option<Proxy> {
        let arguments = destination.arguments(&self.settings).ok()?;
        let mut words = vec!["-G"];
        words.extend(arguments.iter().map(String::as_str));
        let config = self
            .reaper
            .stdout_of("ssh", &words, TIME_TO_READ_CONFIG)
            .await?;
        String::from_utf8_lossy(&config)
            .lines()
            .find(|line| line.starts_with("proxyjump ") || line.starts_with("proxycommand "))
            .map(String::from)
    }
}
