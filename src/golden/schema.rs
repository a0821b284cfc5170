//! The JSON Schema of a golden, for editors. It describes keys in quotes, which is how goldiff writes them.

use serde_json::{Map, Value, json};

use crate::model::{SCHEMA, Scope, catalog};

pub fn schema(checks: &[&str]) -> Value {
    let reference = |name: &str| json!({"$ref": format!("#/$defs/{name}")});
    let facts = |scopes: &[Scope]| {
        let described = |about: &str| json!({"$ref": "#/$defs/test", "description": about});
        let fixed: Map<_, _> = scopes
            .iter()
            .flat_map(|scope| catalog::fixed_rows(*scope))
            .map(|(key, spec)| (key.to_string(), described(spec.about)))
            .collect();
        let families = scopes.iter().flat_map(|scope| catalog::families(*scope));
        let open: Map<_, _> = families
            .map(|family| {
                let name = if family.has_paths() {
                    ".+"
                } else {
                    "[A-Za-z0-9_.+:@/-]+"
                };
                (
                    format!("^{}{name}$", family.prefix().replace('.', "\\.")),
                    described(catalog::family_row(*family, "").about),
                )
            })
            .collect();
        json!({"type": "object", "properties": fixed, "patternProperties": open, "additionalProperties": false})
    };
    let value = reference("value");
    let text = json!({"type": "string"});
    let switch = json!({"type": "boolean"});
    let names = json!({"anyOf": [text, {"type": "array", "items": text, "minItems": 1}]});
    let any_of = |keys: &[&str]| {
        keys.iter()
            .map(|key| json!({"required": [key]}))
            .collect::<Vec<_>>()
    };
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "goldiff golden config",
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "schema": {"const": SCHEMA},
            "machine_type": names,
            "extends": {"type": "string", "description": "\"builtin\", or a path from this file"},
            "host": reference("host"), "workload": reference("workload"), "env": reference("env"),
            "when": {"type": "array", "items": {
                "type": "object", "additionalProperties": false, "required": ["if"],
                "properties": {"if": facts(&[Scope::Host, Scope::Workload]), "host": reference("host"), "workload": reference("workload"), "env": reference("env")}}},
            "ignore": {"type": "array", "items": {
                "type": "object", "additionalProperties": false, "required": ["reason"], "anyOf": any_of(&["id", "check", "fact"]),
                "properties": {"id": text, "check": {"anyOf": [{"enum": checks}, {"type": "string", "pattern": "[*?]"}]}, "fact": text, "nodes": names, "job": text, "until": {"description": "The last day, as 2027-01-31"}, "reason": text}}},
        },
        "$defs": {
            "value": {"type": ["string", "integer", "boolean"]},
            "test": {"anyOf": [value, {
                "type": "object", "additionalProperties": false,
                "anyOf": any_of(&["equals", "one_of", "min", "below", "matches", "present", "absent"]),
                "properties": {
                    "equals": value, "one_of": {"type": "array", "items": value, "minItems": 1}, "min": value, "below": value,
                    "matches": text, "present": switch, "absent": switch, "if_present": switch, "except_devices": text,
                    "severity": {"enum": ["error", "warning", "info"]}, "why": text, "source": text}}]},
            "host": facts(&[Scope::Host]),
            "workload": facts(&[Scope::Workload]),
            "env": {"type": "object", "patternProperties": {"^[A-Za-z0-9_]+$": reference("test")}, "additionalProperties": false},
        },
    })
}
