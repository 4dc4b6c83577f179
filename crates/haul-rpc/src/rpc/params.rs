//! The parameters of a call, each of which is parsed when it is asked for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Refusal, refuse};
use crate::options::{Changes, Target, bad_value};

const TOKEN_PREFIX: &str = "token:";

pub(super) struct Params<'a> {
    values: Vec<&'a RawValue>,
    /// The secret that came before them.
    pub(super) token: Option<String>,
}

/// aria2 ignores a number or a Boolean, but who sends one means it.
fn option_text(name: &str, value: Value) -> Result<Option<String>, Refusal> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
        Value::Array(_) | Value::Object(_) => bad_value(name, "it must be a string"),
    }
}

impl<'a> Params<'a> {
    /// It returns `None` if they are not an array.
    pub(super) fn parse(params: Option<&'a RawValue>) -> Option<Self> {
        let parsed = params.map_or(Ok(None), |params| serde_json::from_str::<Option<Vec<&RawValue>>>(params.get()));
        let mut values = parsed.ok()?.unwrap_or_default();
        let first = values.first().and_then(|first| serde_json::from_str::<String>(first.get()).ok());
        let token = first.and_then(|first| Some(first.strip_prefix(TOKEN_PREFIX)?.to_owned()));
        if token.is_some() {
            values.remove(0);
        }
        Some(Self { values, token })
    }

    pub(super) fn optional<T: Deserialize<'a>>(&self, index: usize) -> Result<Option<T>, Refusal> {
        let Some(value) = self.values.get(index) else { return Ok(None) };
        serde_json::from_str(value.get()).or_else(|_| refuse(format!("The parameter at {index} has wrong type.")))
    }

    pub(super) fn required<T: Deserialize<'a>>(&self, index: usize) -> Result<T, Refusal> {
        self.optional(index)?.ok_or_else(|| Refusal(format!("The parameter at {index} is required but missing.")))
    }

    /// A position in a list, if one is given.
    pub(super) fn position(&self, index: usize) -> Result<Option<usize>, Refusal> {
        let position = self.optional::<i64>(index)?.map(usize::try_from).transpose();
        position.or_else(|_| refuse("Position must be greater than or equal to 0."))
    }

    /// Options, if any are given. An array stands for the same option with each of its values.
    pub(super) fn options(&self, index: usize, target: Target) -> Result<Changes, Refusal> {
        let mut given = Vec::new();
        for (name, value) in self.optional::<BTreeMap<String, Value>>(index)?.unwrap_or_default() {
            let values = match value {
                Value::Array(values) if values.is_empty() => vec![Value::from("")],
                Value::Array(values) => values,
                value => vec![value],
            };
            for value in values {
                given.extend(option_text(&name, value)?.map(|text| (name.clone(), text)));
            }
        }
        Changes::check(target, given)
    }
}
