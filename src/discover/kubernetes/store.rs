//! The trimmed objects of every feed, and the few that are remembered after they have gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::feed::{Feed, Object, ObjectName, Resource, ServiceInfo};
use super::message::FeedEvent;
use super::node::NodeInfo;
use super::owner::Owner;
use super::pod::{Candidate, PodInfo};
use super::pod_state::has_ended;
use super::reference::Reference;
use super::refusal::Refusal;
use crate::model::{JobState, Permission};

/// How long a job that was deleted, or a pod that was preempted, is still shown.
pub const REMEMBERED: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Shelf {
    pub objects: BTreeMap<ObjectName, Object>,
    /// The pages of a later list, which replaces `objects` only once it is whole.
    incoming: Option<BTreeMap<ObjectName, Object>>,
    pub is_listed: bool,
    pub refusal: Option<Refusal>,
    pub down: Option<String>,
}

/// What became of something that is no longer there.
pub struct Gone {
    pub object: Object,
    pub at: Instant,
}

#[derive(Default)]
pub struct Store {
    pub shelves: BTreeMap<Feed, Shelf>,
    pub gone: BTreeMap<(Resource, ObjectName), Gone>,
    /// The owners that have been shown as jobs, by namespace. One whose spec asks for no accelerator
    /// is known as a job only by its pods, and those go when it is deleted.
    pub known_jobs: HashSet<(String, Reference)>,
    /// By namespace and service account.
    pub permissions: HashMap<ObjectName, Permission>,
}

impl Shelf {
    pub fn is_settled(&self) -> bool {
        self.is_listed || self.refusal.is_some()
    }
}

impl Store {
    /// Returns whether anything changed.
    pub fn apply(&mut self, feed: &Feed, event: FeedEvent) -> bool {
        let feed_shelf = self.shelves.entry(feed.clone()).or_default();
        let mut removed = Vec::new();
        match event {
            // The first list is shown page by page.
            FeedEvent::Page {
                objects,
                is_first,
                is_last,
            } if !feed_shelf.is_listed => {
                // A list that broke off may have left objects that have gone since.
                if is_first {
                    feed_shelf.objects.clear();
                }
                if is_last {
                    feed_shelf.is_listed = true;
                    feed_shelf.refusal = None;
                }
                let has_changed = is_last || !objects.is_empty();
                feed_shelf.objects.extend(objects);
                return has_changed;
            }
            FeedEvent::Page {
                objects,
                is_first,
                is_last,
            } => {
                if is_first {
                    feed_shelf.incoming = None;
                }
                let mut incoming = feed_shelf.incoming.take().unwrap_or_default();
                incoming.extend(objects);
                if !is_last {
                    feed_shelf.incoming = Some(incoming);
                    return false;
                }
                let earlier = std::mem::replace(&mut feed_shelf.objects, incoming);
                removed.extend(
                    earlier
                        .into_iter()
                        .filter(|(key, _)| !feed_shelf.objects.contains_key(key)),
                );
            }
            FeedEvent::Changed(key, None) => return feed_shelf.objects.remove(&key).is_some(),
            FeedEvent::Changed(key, Some(object)) => {
                self.gone.remove(&(feed.resource.clone(), key.clone()));
                return feed_shelf.objects.insert(key, object.clone()) != Some(object);
            }
            FeedEvent::Deleted(key, last) => {
                let Some(known) = feed_shelf.objects.remove(&key) else {
                    return false;
                };
                // An object's last state shows only what deleting it did, unless it tells of a preemption.
                let remembered = match last {
                    Some(Object::Pod(pod)) if pod.state == JobState::Preempted => Object::Pod(pod),
                    _ => known,
                };
                removed.push((key, remembered));
            }
            FeedEvent::Refused(refusal) => feed_shelf.refusal = Some(refusal),
            FeedEvent::Down(why) => return feed_shelf.down.replace(why.clone()) != Some(why),
            FeedEvent::Up => return feed_shelf.down.take().is_some(),
        }
        for (key, object) in removed {
            let is_news = match &object {
                Object::Pod(pod) => {
                    pod.state == JobState::Preempted
                        || (pod.controller.is_none()
                            && !pod.candidates.is_empty()
                            && !has_ended(pod.state))
                }
                Object::Owner(owner) => !has_ended(owner.standing.state),
                _ => false,
            };
            if is_news {
                self.gone.insert(
                    (feed.resource.clone(), key),
                    Gone {
                        object,
                        at: Instant::now(),
                    },
                );
            }
        }
        true
    }

    pub fn shelves_of(
        &self,
        wanted: impl Fn(&Resource) -> bool,
    ) -> impl Iterator<Item = (&Feed, &Shelf)> {
        self.shelves
            .iter()
            .filter(move |(feed, _)| wanted(&feed.resource))
    }

    fn objects(
        &self,
        wanted: impl Fn(&Resource) -> bool,
    ) -> impl Iterator<Item = (&ObjectName, &Object)> {
        self.shelves_of(wanted)
            .flat_map(|(_, shelf)| &shelf.objects)
    }

    fn get(
        &self,
        wanted: impl Fn(&Resource) -> bool,
        namespace: &str,
        name: &str,
    ) -> Option<&Object> {
        let key = (namespace.to_owned(), name.to_owned());
        self.shelves_of(wanted)
            .find_map(|(_, shelf)| shelf.objects.get(&key))
    }

    /// Whether this namespace's objects of a kind are known.
    pub fn has_listed(&self, wanted: impl Fn(&Resource) -> bool, namespace: &str) -> bool {
        self.shelves_of(wanted).any(|(feed, shelf)| {
            shelf.is_listed && feed.namespace.as_ref().is_none_or(|own| own == namespace)
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&String, &NodeInfo)> {
        let nodes = self.objects(|resource| *resource == Resource::Nodes);
        nodes.filter_map(|((_, name), object)| {
            if let Object::Node(node) = object {
                Some((name, node))
            } else {
                None
            }
        })
    }

    pub fn pods(&self) -> impl Iterator<Item = (&ObjectName, &PodInfo)> {
        let pods = self.objects(|resource| *resource == Resource::Pods);
        pods.filter_map(|(key, object)| {
            if let Object::Pod(pod) = object {
                Some((key, &**pod))
            } else {
                None
            }
        })
    }

    pub fn uses_claims(&self) -> bool {
        self.pods().any(|(_, pod)| {
            pod.candidates
                .iter()
                .any(|container| !container.claims.is_empty())
        })
    }

    pub fn nodes_with_claimable_devices(&self) -> impl Iterator<Item = &String> {
        let slices = self.objects(|resource| matches!(resource, Resource::Slices(_)));
        slices.filter_map(|(_, object)| {
            if let Object::Slice(node) = object {
                Some(node)
            } else {
                None
            }
        })
    }

    /// Every owner, with whether it has been deleted.
    pub fn owners(&self) -> impl Iterator<Item = (&String, Reference, &Owner, bool)> {
        let present = self.shelves.iter().flat_map(|(feed, shelf)| {
            shelf
                .objects
                .iter()
                .map(move |(key, object)| (&feed.resource, key, object, false))
                .take_while(|(resource, ..)| matches!(resource, Resource::Owners { .. }))
        });
        let gone = self
            .gone
            .iter()
            .map(|((resource, key), gone)| (resource, key, &gone.object, true));
        gone.chain(present)
            .filter_map(
                |(resource, (namespace, name), object, is_gone)| match (resource, object) {
                    (Resource::Owners { group, kind, .. }, Object::Owner(owner)) => Some((
                        namespace,
                        Reference {
                            group: group.clone(),
                            kind: kind.clone(),
                            name: name.clone(),
                        },
                        &**owner,
                        is_gone || owner.is_terminating,
                    )),
                    _ => None,
                },
            )
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&ServiceInfo> {
        if let Object::Service(service) =
            self.get(|resource| *resource == Resource::Services, namespace, name)?
        {
            Some(service)
        } else {
            None
        }
    }

    /// How many accelerators a container holds. A claim that cannot be read counts if its name says what it is for.
    pub fn devices(&self, namespace: &str, container: &Candidate) -> u64 {
        let of_claim = |name: &String| match self.get(
            |resource| matches!(resource, Resource::Claims(_)),
            namespace,
            name,
        ) {
            Some(Object::Claim(devices)) if *devices > 0 || container.running.is_some() => *devices,
            _ => u64::from(name.contains("gpu") || name.contains("tpu")),
        };
        container
            .claims
            .iter()
            .map(of_claim)
            .fold(container.devices, u64::saturating_add)
    }

    /// The containers that are the pod's workloads.
    pub fn holders<'a>(
        &'a self,
        namespace: &'a str,
        pod: &'a PodInfo,
    ) -> impl Iterator<Item = &'a Candidate> {
        pod.candidates
            .iter()
            .filter(move |container| container.is_named || self.devices(namespace, container) > 0)
    }
}
