//! Decides which feeds to follow, given what the user may read, and sends an inventory whenever they change.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::api::Api;
use super::client;
use super::error::Error;
use super::feed::{Feed, ObjectName, Resource};
use super::message::{FeedEvent, Message};
use super::refusal::Refusal;
use super::reviews::{self, Reviews};
use super::store::{REMEMBERED, Shelf, Store};
use super::targets::Sight;
use super::watch::Watch;
use super::{blind_spots, jobs, kinds, rights, targets};
use crate::discover::options::Options;
use crate::model::{Cluster, Inventory, Job, Listing};

/// How often to look for CRDs that were installed.
const RECHECK: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_secs(1);

struct Session<'a> {
    options: &'a Options,
    api: Api,
    cluster: Cluster,
    store: Store,
    tasks: JoinSet<()>,
    messages: mpsc::UnboundedSender<Message>,
    /// None stands for every namespace.
    scopes: Vec<Option<String>>,
    resources: BTreeSet<Resource>,
    /// Groups and kinds that have been asked about, whether or not they were found.
    kinds: BTreeSet<(String, String)>,
    reviews: Reviews,
    /// Questions that are not answered yet.
    open_questions: usize,
    is_finding_namespaces: bool,
    kinds_failure: Option<Refusal>,
    renewal_trouble: Option<String>,
    listing: Listing,
    nodes_settled: watch::Sender<bool>,
}

pub async fn run(options: &Options, inventory: &watch::Sender<Inventory>) -> Result<(), Error> {
    let (api, cluster, login) = client::connect(options).await?;
    let _ = options.client.set(api.client.clone());
    let (messages, mut inbox) = mpsc::unbounded_channel();
    let in_table = kinds::KINDS.iter().map(|kind| (kind.group, kind.kind));
    let of_claims = [
        (rights::DRA_GROUP, "ResourceClaim"),
        (rights::DRA_GROUP, "ResourceSlice"),
    ];
    let mut session = Session {
        options,
        api,
        cluster,
        store: Store::default(),
        tasks: JoinSet::new(),
        messages,
        scopes: vec![options.namespace.clone()],
        resources: [Resource::Nodes, Resource::Pods, Resource::Services].into(),
        kinds: in_table
            .chain(of_claims)
            .map(|(group, kind)| (group.into(), kind.into()))
            .collect(),
        reviews: Reviews::default(),
        open_questions: 0,
        is_finding_namespaces: false,
        kinds_failure: None,
        renewal_trouble: None,
        listing: Listing::Started,
        nodes_settled: watch::Sender::new(false),
    };
    if let Some(login) = login {
        let messages = session.messages.clone();
        let tell = move |trouble| drop(messages.send(Message::Renewal(trouble)));
        session.tasks.spawn(login.keep_fresh(tell));
    }
    session.follow();
    session.ask_for_kinds();

    // Even after a single listing the session stays, since reading the nodes may show more JAX jobs.
    let mut jax_jobs = options.jax_jobs.subscribe();
    let mut rechecked = Instant::now();
    loop {
        let mut has_changed = tokio::select! {
            Some(message) = inbox.recv() => session.take(message)?,
            Ok(()) = jax_jobs.changed() => true,
            // Nothing has arrived, but a deleted job or pod is shown differently as it ages.
            () = tokio::time::sleep(TICK) => !session.store.gone.is_empty(),
        };
        while let Ok(message) = inbox.try_recv() {
            has_changed |= session.take(message)?;
        }
        if session.listing == Listing::Done && options.refresh.is_some() {
            session.ask_about_accounts();
            if rechecked.elapsed() > RECHECK {
                rechecked = Instant::now();
                session.recheck();
            }
        }
        if has_changed {
            let started = Instant::now();
            let next = session.inventory()?;
            if *inventory.borrow() != next {
                inventory.send_replace(next);
            }
            // A large cluster changes all the time, and must leave time for other work.
            tokio::time::sleep(started.elapsed() * 4).await;
        }
    }
}

impl Session<'_> {
    /// Starts every feed that is wanted and not yet followed.
    fn follow(&mut self) {
        for resource in &self.resources {
            let namespaces = if resource.is_namespaced() {
                &self.scopes[..]
            } else {
                &[None]
            };
            for namespace in namespaces {
                let feed = Feed {
                    resource: resource.clone(),
                    namespace: namespace.clone(),
                };
                if self.store.shelves.contains_key(&feed) {
                    continue;
                }
                self.store.shelves.insert(feed.clone(), Shelf::default());
                let selector = match resource {
                    Resource::Nodes => self.options.selector.clone(),
                    _ => None,
                };
                let is_vital = *resource == Resource::Nodes && self.options.refresh.is_some();
                let watch = Watch {
                    api: self.api.clone().patient_if(is_vital),
                    feed,
                    selector,
                    workload_container: self.options.workload_container.clone(),
                    nodes_settled: self.nodes_settled.subscribe(),
                    events: self.messages.clone(),
                };
                self.tasks.spawn(watch.run(self.options.refresh.is_some()));
            }
        }
    }

    fn ask<F: Future<Output = Message> + Send + 'static>(
        &mut self,
        question: impl FnOnce(Api) -> F,
    ) {
        let answer = question(self.api.clone());
        let messages = self.messages.clone();
        self.open_questions += 1;
        self.tasks
            .spawn(async move { drop(messages.send(answer.await)) });
    }

    fn ask_for_kinds(&mut self) {
        let is_followed = |(group, kind): &(String, String)| {
            self.resources.iter().any(|resource| match resource {
                Resource::Owners {
                    group: own,
                    kind: own_kind,
                    ..
                } => (own, own_kind) == (group, kind),
                Resource::Claims(_) => group == rights::DRA_GROUP,
                _ => false,
            })
        };
        let wanted: BTreeSet<_> = self
            .kinds
            .iter()
            .filter(|kind| !is_followed(kind))
            .cloned()
            .collect();
        self.ask(|api| async move { Message::Kinds(rights::resolve(&api, &wanted).await) });
    }

    fn recheck(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        self.store
            .gone
            .retain(|_, gone| gone.at.elapsed() < REMEMBERED);
        if self.open_questions == 0 {
            self.ask_for_kinds();
        }
    }

    /// The service accounts of the jobs whose spec names JAX, or whose processes were seen to have it.
    fn accounts_of_jax(&self, jobs: &[Job]) -> BTreeSet<ObjectName> {
        let seen = self.options.jax_jobs.borrow();
        let account = |job: &Job| {
            let launch = job.launch_with_rights_at_stake()?;
            if !launch.names_jax && !seen.contains(&job.id) {
                return None;
            }
            Some((job.namespace.clone()?, launch.service_account.clone()))
        };
        jobs.iter().filter_map(account).collect()
    }

    fn ask_about_accounts(&mut self) {
        for account in self.reviews.take_due() {
            self.ask(|api| async move {
                let permission = rights::permission(&api, &account.0, &account.1).await;
                Message::Permission(account, permission)
            });
        }
    }

    /// Returns whether the inventory may have changed.
    fn take(&mut self, message: Message) -> Result<bool, Error> {
        let mut has_changed = self.listing != Listing::Done;
        if !matches!(message, Message::Feed(..) | Message::Renewal(_)) {
            self.open_questions -= 1;
        }
        match message {
            Message::Feed(feed, event) => {
                if let FeedEvent::Refused(refusal) = &event {
                    self.on_refusal(&feed, refusal)?;
                }
                let has_changed = self.store.apply(&feed, event);
                if feed.resource == Resource::Nodes {
                    self.nodes_settled
                        .send_replace(self.store.shelves.get(&feed).is_some_and(Shelf::is_settled));
                }
                return Ok(has_changed);
            }
            Message::Renewal(trouble) => {
                has_changed |= self.renewal_trouble != trouble;
                self.renewal_trouble = trouble;
            }
            Message::Kinds(Ok(resources)) => {
                has_changed |= self.kinds_failure.take().is_some();
                self.resources.extend(resources);
            }
            Message::Kinds(Err(refusal)) => {
                tracing::info!(
                    cause = refusal.cause(),
                    "the kinds of job could not be listed"
                );
                // A failed recheck loses nothing, since the kinds found before are still followed.
                if self.listing != Listing::Done {
                    self.kinds_failure = Some(refusal);
                }
            }
            Message::Namespaces(names) => {
                let mut names = names?;
                names.extend(self.options.job_namespace.clone());
                tracing::info!(
                    readable = names.len(),
                    "pods cannot be listed in all namespaces, so each is followed alone"
                );
                self.is_finding_namespaces = false;
                self.scopes = names.into_iter().map(Some).collect();
            }
            Message::Permission(account, permission) => {
                self.reviews.note(&account, &permission);
                let earlier = self.store.permissions.get(&account);
                if reviews::replaces(&permission, earlier) && earlier != Some(&permission) {
                    self.store.permissions.insert(account, permission);
                    has_changed = true;
                }
            }
        }
        self.follow();
        Ok(has_changed)
    }

    fn on_refusal(&mut self, feed: &Feed, refusal: &Refusal) -> Result<(), Error> {
        let options = self.options;
        let named = options
            .namespace
            .as_ref()
            .or(options.job_namespace.as_ref());
        let is_named_namespace = named.is_some() && named == feed.namespace.as_ref();
        match (&feed.resource, refusal) {
            (Resource::Nodes, Refusal::Forbidden(denial)) if self.options.selector.is_some() => {
                Err(Error::SelectorForbidden {
                    denial: denial.clone(),
                })
            }
            (Resource::Pods, Refusal::Forbidden(denial)) if is_named_namespace => {
                Err(Error::NamespaceForbidden {
                    namespace: feed.namespace.clone().unwrap_or_default(),
                    denial: denial.clone(),
                })
            }
            (Resource::Pods, Refusal::Forbidden(_)) if feed.namespace.is_none() => {
                self.is_finding_namespaces = true;
                let goes_on = options.refresh.is_some();
                self.ask(|api| async move {
                    let api = api.patient_if(goes_on);
                    Message::Namespaces(rights::readable_namespaces(&api).await)
                });
                Ok(())
            }
            (Resource::Nodes | Resource::Pods, Refusal::NotFound) => {
                Err(self.api.not_kubernetes().into())
            }
            (Resource::Nodes, Refusal::Failed { .. } | Refusal::Expired)
                if self.store.nodes().next().is_none() =>
            {
                Err(refusal.clone().into())
            }
            _ => Ok(()),
        }
    }

    fn inventory(&mut self) -> Result<Inventory, Error> {
        let settled = |wanted: fn(&Resource) -> bool| {
            self.store
                .shelves_of(wanted)
                .all(|(_, shelf)| shelf.is_settled())
        };
        let refusal_of = |resource: Resource| {
            self.store
                .shelves_of(move |own| *own == resource)
                .find_map(|(_, shelf)| shelf.refusal.as_ref())
        };
        let pods = || {
            self.store
                .shelves_of(|resource| *resource == Resource::Pods)
        };
        let are_listed = settled(|resource| matches!(resource, Resource::Nodes | Resource::Pods))
            && !self.is_finding_namespaces;
        let sight = Sight {
            nodes: !matches!(refusal_of(Resource::Nodes), Some(Refusal::Forbidden(_))),
            any_pods: !are_listed || pods().any(|(_, shelf)| shelf.is_listed),
            all_pods: pods()
                .any(|(feed, shelf)| feed.namespace.is_none() && shelf.refusal.is_none()),
        };
        if !sight.any_pods
            && let Some(Refusal::Forbidden(denial)) = refusal_of(Resource::Nodes)
        {
            return Err(match refusal_of(Resource::Pods) {
                Some(failure @ Refusal::Failed { .. }) => failure.clone().into(),
                _ => Error::AllForbidden {
                    denial: denial.clone(),
                },
            });
        }

        let wanted = targets::accelerator_nodes(&self.store);
        let jobs = jobs::assemble(
            &self.store,
            |node| wanted.contains(node) || !sight.nodes,
            sight.nodes && self.options.selector.is_none(),
        );
        let targets = targets::assemble(&self.store, &jobs, &wanted, sight);
        let mut inventory = Inventory {
            cluster: self.cluster.clone(),
            targets,
            degraded: Vec::from_iter(self.renewal_trouble.clone()),
            ..Inventory::default()
        };
        blind_spots::describe(
            &self.store,
            &self.scopes,
            self.kinds_failure.as_ref(),
            sight,
            &mut inventory,
        );

        let all_settled = settled(|_| true);

        self.store.known_jobs = jobs.known_jobs;
        if !jobs.unseen_kinds.is_subset(&self.kinds) {
            self.kinds.extend(jobs.unseen_kinds);
            self.ask_for_kinds();
        }
        self.reviews.wanted = self.accounts_of_jax(&jobs.jobs);
        self.ask_about_accounts();
        let reached = match (are_listed, all_settled && self.open_questions == 0) {
            (true, true) => Listing::Done,
            (true, false) if !self.store.uses_claims() => Listing::Readable,
            _ => Listing::Started,
        };
        if reached > self.listing {
            tracing::info!(stage = ?reached, nodes = inventory.targets.len(), jobs = jobs.jobs.len(), "listed");
            self.listing = reached;
        }
        Ok(Inventory {
            listing: self.listing.clone(),
            jobs: jobs.jobs,
            ..inventory
        })
    }
}
