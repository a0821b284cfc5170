//! Questions for the API server: which kinds it serves, and what a service account may do.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use serde_json::{Value, json};

use super::api::Api;
use super::feed::Resource;
use super::refusal::Refusal;
use crate::model::Permission;

pub const DRA_GROUP: &str = "resource.k8s.io";

/// The feeds for those of these groups and kinds that are installed.
pub async fn resolve(
    api: &Api,
    wanted: &BTreeSet<(String, String)>,
) -> Result<Vec<Resource>, Refusal> {
    let groups: APIGroupList = api.json("/apis", None).await?;
    let of_interest = groups
        .groups
        .iter()
        .filter(|group| wanted.iter().any(|(name, _)| *name == group.name));
    // Versions come in the server's order of preference, and the first that has a kind is used.
    // A group that cannot be listed is skipped, so that it hides no other.
    let versions = of_interest.flat_map(|group| {
        group
            .versions
            .iter()
            .map(move |version| (&group.name, version))
    });
    let listed = join_all(versions.map(|(group, version)| async move {
        (
            group,
            &version.version,
            api.json::<APIResourceList>(&format!("/apis/{}", version.group_version), None)
                .await,
        )
    }));
    let mut found = Vec::new();
    let mut resolved = BTreeSet::new();
    for (group, version, resources) in listed.await {
        for resource in resources
            .into_iter()
            .flat_map(|list| list.resources)
            .filter(|resource| !resource.name.contains('/'))
        {
            let key = (group.clone(), resource.kind.clone());
            if wanted.contains(&key) && resolved.insert(key) {
                found.extend(match resource.kind.as_str() {
                    "ResourceClaim" if group == DRA_GROUP => {
                        Some(Resource::Claims(version.clone()))
                    }
                    "ResourceSlice" if group == DRA_GROUP => {
                        Some(Resource::Slices(version.clone()))
                    }
                    _ => resource.namespaced.then(|| Resource::Owners {
                        group: group.clone(),
                        version: version.clone(),
                        kind: resource.kind,
                        plural: resource.name,
                    }),
                });
            }
        }
    }
    Ok(found)
}

/// Whether a service account has what JAX needs.
pub async fn permission(api: &Api, namespace: &str, account: &str) -> Permission {
    let mut lacking = Vec::new();
    for (verb, group, resource) in [("list", "", "pods"), ("get", "batch", "jobs")] {
        let spec = json!({
            "user": format!("system:serviceaccount:{namespace}:{account}"),
            "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"],
            "resourceAttributes": {"namespace": namespace, "verb": verb, "group": group, "resource": resource}});
        let ask = async |kind: &str, scope: String| {
            let review =
                json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
            api.json::<Value>(
                &format!(
                    "/apis/authorization.k8s.io/v1/{scope}{}s",
                    kind.to_lowercase()
                ),
                Some(&review),
            )
            .await
        };
        let answer = match ask(
            "LocalSubjectAccessReview",
            format!("namespaces/{namespace}/"),
        )
        .await
        {
            Err(Refusal::Forbidden(_)) => ask("SubjectAccessReview", String::new()).await,
            answer => answer,
        };
        match answer {
            Ok(review) if review["status"]["allowed"] == true => {}
            Ok(_) => lacking.push(format!("{verb} {resource}")),
            Err(Refusal::Forbidden(_)) => return Permission::Unknown,
            Err(refusal) => return Permission::Unanswered(refusal.cause()),
        }
    }
    if lacking.is_empty() {
        Permission::Granted
    } else {
        Permission::Lacks(lacking)
    }
}

/// The namespaces whose pods the user may list, for one who may not list them all at once. One that
/// fails for another reason is among them, so that its own feed reports that and tries again.
pub async fn readable_namespaces(api: &Api) -> Result<BTreeSet<String>, Refusal> {
    let listed = match api.json::<Value>("/api/v1/namespaces", None).await {
        Err(Refusal::Forbidden(_) | Refusal::NotFound) => Value::Null,
        answer => answer?,
    };
    let names = listed["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|item| item["metadata"]["name"].as_str());
    let candidates: BTreeSet<String> = names
        .chain([api.client.default_namespace()])
        .map(Into::into)
        .collect();
    let tries = futures::stream::iter(candidates).map(|name| async move {
        let path = format!("/api/v1/namespaces/{name}/pods?limit=1");
        match api.text(&path, None).await {
            Err(Refusal::Forbidden(_) | Refusal::NotFound) => None,
            _ => Some(name),
        }
    });
    let readable: Vec<Option<String>> = tries.buffered(16).collect().await;
    Ok(readable.into_iter().flatten().collect())
}
