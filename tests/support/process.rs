//! One process of a report.

use serde_json::Value;

pub struct Process<'a> {
    pub own: &'a Value,
    pub workload: &'a Value,
}

impl<'a> Process<'a> {
    /// A process lists only the facts in which it differs from its workload.
    pub fn fact(&self, key: &str) -> &'a Value {
        let own = self.own["facts"].get(key);
        own.unwrap_or(&self.workload["facts"][key])
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        [self.own, self.workload]
            .into_iter()
            .filter_map(|holder| holder["facts"].as_object())
            .flat_map(|facts| facts.keys().map(String::as_str))
    }
}
