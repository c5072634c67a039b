//! The values of `defines`, `env` and the like, as they are written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::At;
use crate::model::OptionValue;

pub type ValueTable = BTreeMap<At<String>, At<Value>>;

/// A value that may hold `{{…}}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Value {
    Scalar(OptionValue),
    List(Vec<OptionValue>),
}
