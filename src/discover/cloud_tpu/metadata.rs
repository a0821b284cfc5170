//! Google's metadata server, which is contacted only on Google's machines or where a variable points.

use std::time::Duration;

use crate::input::variable;

/// Variables that name another metadata server. Google's libraries disagree on which one to use.
const OVERRIDES: [&str; 3] = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"];

pub fn is_on_google() -> bool {
    std::fs::read_to_string("/sys/class/dmi/id/product_name")
        .is_ok_and(|name| name.starts_with("Google"))
}

pub fn root() -> Option<String> {
    let host = OVERRIDES
        .into_iter()
        .find_map(variable)
        .or_else(|| is_on_google().then(|| "metadata.google.internal".into()))?;
    Some(format!("http://{host}"))
}

pub async fn get(path: &str) -> Option<String> {
    let url = format!("{}/computeMetadata/v1/{path}", root()?);
    let http = reqwest::Client::builder()
        .no_proxy()
        .timeout(Duration::from_secs(3))
        .build()
        .ok()?;
    let text = http
        .get(url)
        .header("Metadata-Flavor", "Google")
        .send()
        .await
        .ok()?
        .error_for_status()
        .ok()?
        .text()
        .await
        .ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
