//! Which TPUs are meant: from flags, the environment, gcloud's files, and last the metadata server.

use std::path::PathBuf;

use serde::Deserialize;

use super::error::Error;
use super::metadata;
use crate::discover::options::Options;
use crate::input::{self, variable};

pub const NAMING_VARIABLES: [&str; 3] =
    ["KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS", "TPU_NAME", "TPU_CONFIG"];
const GRPC_PORT: u16 = 8470;

pub enum TpuScope {
    Endpoints(Vec<(String, u16)>),
    Project(TpusInProject),
}

pub struct TpusInProject {
    pub name: String,
    /// None stands for every zone.
    pub zone: Option<String>,
    /// None stands for every TPU.
    pub tpu: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TpuConfig {
    tpu_node_name: Option<String>,
    project: Option<String>,
    zone: Option<String>,
}

pub async fn resolve(options: &Options) -> Result<TpuScope, Error> {
    let config = match variable("TPU_CONFIG") {
        Some(json) => serde_json::from_str(&json).map_err(|error| Error::BadConfig {
            cause: error.to_string(),
        })?,
        None => TpuConfig::default(),
    };
    let mut tpu = options
        .tpu
        .clone()
        .or_else(|| variable(NAMING_VARIABLES[0]));
    if tpu.is_none() && is_local() {
        if let Some(own) = this_machine().await {
            return checked(own);
        }
    } else if tpu.is_none() {
        tpu = variable(NAMING_VARIABLES[1]);
    }
    let tpu = tpu.or(config.tpu_node_name);
    if let Some(list) = tpu.as_deref().filter(|name| name.starts_with("grpc://")) {
        return list
            .split(',')
            .map(endpoint)
            .collect::<Result<_, _>>()
            .map(TpuScope::Endpoints);
    }
    if let Some(["projects", project, "locations", zone, "nodes", tpu]) = tpu
        .as_deref()
        .map(|name| name.split('/').collect::<Vec<_>>())
        .as_deref()
    {
        return checked(TpusInProject {
            name: (*project).into(),
            zone: Some((*zone).into()),
            tpu: Some((*tpu).into()),
        });
    }

    let name = match options
        .project
        .clone()
        .or(config.project)
        .or_else(|| gcloud_setting("core", "project"))
    {
        Some(name) => name,
        None => metadata::get("project/project-id")
            .await
            .ok_or(Error::NoProject)?,
    };
    // A default zone tells where a named TPU is. It does not narrow a listing of the whole project.
    let mut zone = options.zone.clone().or(config.zone);
    if zone.is_none() && tpu.is_some() {
        zone = gcloud_setting("compute", "zone");
    }
    if zone.is_none() && tpu.is_some() {
        zone = own_zone().await;
    }
    checked(TpusInProject { name, zone, tpu })
}

/// On a TPU VM, TensorFlow is told of the machine's own chips by `TPU_NAME=local`, which is no name.
pub fn is_local() -> bool {
    variable(NAMING_VARIABLES[1]).is_some_and(|name| name == "local")
}

/// The TPU of which this machine is a worker.
async fn this_machine() -> Option<TpusInProject> {
    Some(TpusInProject {
        tpu: Some(metadata::get("instance/attributes/instance-id").await?),
        name: metadata::get("project/project-id").await?,
        zone: own_zone().await,
    })
}

async fn own_zone() -> Option<String> {
    let path = metadata::get("instance/zone").await?;
    path.rsplit('/').next().map(Into::into)
}

/// The names become parts of a URL, so a name that could change its path is refused.
fn checked(project: TpusInProject) -> Result<TpuScope, Error> {
    let is_odd = |part: &&String| {
        !part.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
    };
    if let Some(odd) = [
        Some(&project.name),
        project.zone.as_ref(),
        project.tpu.as_ref(),
    ]
    .into_iter()
    .flatten()
    .find(is_odd)
    {
        return Err(Error::BadName(odd.clone()));
    }
    Ok(TpuScope::Project(project))
}

fn endpoint(text: &str) -> Result<(String, u16), Error> {
    let address = text.trim().trim_start_matches("grpc://");
    let (host, port) = match address.split_once(':') {
        Some((host, port)) => (host, port.parse().ok()),
        None => (address, Some(GRPC_PORT)),
    };
    let is_host = host.starts_with(|c: char| c.is_ascii_alphanumeric())
        && host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match port {
        Some(port) if is_host => Ok((host.into(), port)),
        _ => Err(Error::BadEndpoint(text.into())),
    }
}

/// A setting of gcloud, read from its variables and files, since starting gcloud takes a second.
pub fn gcloud_setting(section: &str, name: &str) -> Option<String> {
    if let Some(value) = variable(&format!("CLOUDSDK_{section}_{name}").to_uppercase()) {
        return Some(value);
    }
    let folder = variable("CLOUDSDK_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config/gcloud")))?;
    let active = variable("CLOUDSDK_ACTIVE_CONFIG_NAME")
        .or_else(|| std::fs::read_to_string(folder.join("active_config")).ok());
    let file = folder.join(format!(
        "configurations/config_{}",
        active.as_deref().unwrap_or("default").trim()
    ));
    let text = input::read_text(&file, 1 << 20).ok()?;
    let lines = text
        .lines()
        .map(str::trim)
        .skip_while(|line| *line != format!("[{section}]"))
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    lines
        .filter_map(|line| line.split_once(['=', ':']))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim().into())
}

#[cfg(test)]
mod tests {
    use super::endpoint;

    #[test]
    fn an_endpoint_has_the_default_port_unless_it_names_one() {
        assert_eq!(endpoint("grpc://10.0.0.1"), Ok(("10.0.0.1".into(), 8470)));
        assert_eq!(endpoint(" w1:9000"), Ok(("w1".into(), 9000)));
        assert!(endpoint("grpc://-oProxyCommand=x").is_err() && endpoint("grpc://a:b").is_err());
    }
}
