//! Limits how many SSH handshakes are under way: in all, and through each jump host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::user_config::Proxy;
use crate::reach::lock::locked;
use crate::reach::settings::RouteSettings;
use crate::reach::wait::wait_for;

/// With more than this, handshakes only wait for our own CPU, and healthy hosts time out.
const IN_ALL: usize = 32;
/// With more than this for each core, the screen could not answer keys within a frame.
const FOR_EACH_CORE: usize = 6;
/// A default sshd starts to drop connections when 10 have not yet logged in.
const FOR_EACH_JUMP_HOST: usize = 8;

pub struct Handshakes {
    in_all: Semaphore,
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
    pub fn new(settings: &RouteSettings) -> Self {
        let limit = match std::thread::available_parallelism() {
            Ok(cores) if settings.has_screen => IN_ALL.min(cores.get() * FOR_EACH_CORE),
            _ => IN_ALL,
        };
        Self {
            in_all: Semaphore::new(limit),
            jump_hosts: Mutex::default(),
        }
    }

    pub async fn take_turn(&self, proxy: Option<Proxy>) -> Turn<'_> {
        let at_jump_host = match proxy.map(|proxy| self.places_at(proxy)) {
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

    fn places_at(&self, proxy: Proxy) -> Arc<Semaphore> {
        locked(&self.jump_hosts)
            .entry(proxy)
            .or_insert_with(|| Arc::new(Semaphore::new(FOR_EACH_JUMP_HOST)))
            .clone()
    }
}
