//! A study's results as JSON in which every figure is a plain number.

use ad_core::{Error, Result};
use curvature::study::StudyResults;
use serde_json::{Map, Value};

/// The contents of `report.json`.
///
/// A figure `x` that was estimated has a sibling `x_standard_error`. One that came from an iteration has
/// `x_residual`, and `x_converged: false` if it stopped short. A relative error against zero is `null`.
pub fn study_json(results: &StudyResults) -> Result<Value> {
    serde_json::to_value(results).map(flatten).map_err(|error| Error::invalid("results", error.to_string()))
}

fn is_measurement(value: &Value) -> bool {
    value.get("value").is_some_and(|figure| figure.is_number() || figure.is_null())
}

fn flatten(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(flatten).collect(),
        Value::Object(fields) => {
            Value::Object(fields.into_iter().flat_map(|(name, field)| spread(&name, field)).collect())
        }
        plain => plain,
    }
}

/// The fields that stand for one field: several if it is a measurement, or a list of them.
fn spread(name: &str, field: Value) -> Map<String, Value> {
    let parts: Vec<(String, Value)> = match field {
        Value::Object(_) if is_measurement(&field) => {
            field.as_object().into_iter().flatten().map(|(key, part)| (key.clone(), part.clone())).collect()
        }
        Value::Array(items) if items.first().is_some_and(is_measurement) => {
            let keys = items[0].as_object().into_iter().flat_map(Map::keys);
            keys.map(|key| (key.clone(), items.iter().map(|item| item[key].clone()).collect())).collect()
        }
        other => vec![("value".into(), flatten(other))],
    };
    parts
        .into_iter()
        .map(|(key, part)| (if key == "value" { name.into() } else { format!("{name}_{key}") }, part))
        .collect()
}
