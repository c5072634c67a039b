//! Conditions: a table whose entries must all hold.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::At;
use crate::model::{Arch, Name, OptionValue, Range};

#[derive(Clone, Debug, Default)]
pub struct When {
    pub packages: Vec<(At<Name>, Range)>,
    pub options: Vec<OptionTest>,
    /// As `uname -m` spells it.
    pub cpu: Option<String>,
    /// Holds if any arch's number is in it.
    pub archs: Option<At<Range>>,
}

/// `options.NAME = value`, or `options.PACKAGE.NAME = value`.
#[derive(Clone, Debug)]
pub struct OptionTest {
    pub package: Option<String>,
    pub name: At<String>,
    pub value: OptionValue,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum WrittenOption {
    Own(OptionValue),
    OfPackage(BTreeMap<String, OptionValue>),
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Cpu(String);

impl TryFrom<String> for Cpu {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "x86_64" | "amd64" => Ok(Self("x86_64".into())),
            "aarch64" | "arm64" => Ok(Self("aarch64".into())),
            "ppc64le" => Ok(Self("ppc64le".into())),
            "riscv64" => Ok(Self("riscv64".into())),
            _ => Err(format!("{text:?} is not a CPU: write x86_64, aarch64, ppc64le or riscv64")),
        }
    }
}

/// A range whose bounds are archs in any spelling.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct ArchRange(Range);

impl TryFrom<String> for ArchRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim() == "*" {
            return Ok(Self(Range::default()));
        }
        let by_number = |comparison: &str| {
            let bound = comparison.trim_start_matches(['<', '>', '=', '!', ' ']);
            let operator = &comparison[..comparison.len() - bound.len()];
            Ok(format!("{operator}{}", bound.parse::<Arch>()?.number))
        };
        let comparisons: Result<Vec<_>, String> = text.split(',').map(by_number).collect();
        comparisons?.join(",").parse().map(Self)
    }
}

struct WhenVisitor;

impl<'de> de::Visitor<'de> for WhenVisitor {
    type Value = When;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of conditions")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut table: A) -> Result<When, A::Error> {
        let mut when = When::default();
        while let Some(key) = table.next_key::<At<Name>>()? {
            match key.as_str() {
                "cpu" => when.cpu = Some(table.next_value::<Cpu>()?.0),
                "archs" => {
                    when.archs = Some(At::new(key.span(), table.next_value::<ArchRange>()?.0))
                }
                "options" => {
                    for (key, written) in table.next_value::<BTreeMap<At<String>, _>>()? {
                        when.add_options(key, written);
                    }
                }
                _ => when.packages.push((key, table.next_value()?)),
            }
        }
        Ok(when)
    }
}

impl When {
    fn add_options(&mut self, key: At<String>, written: WrittenOption) {
        match written {
            WrittenOption::Own(value) => {
                self.options.push(OptionTest { package: None, name: key, value });
            }
            WrittenOption::OfPackage(values) => {
                self.options.extend(values.into_iter().map(|(name, value)| OptionTest {
                    package: Some(key.get().clone()),
                    name: At::new(key.span(), name),
                    value,
                }));
            }
        }
    }

    /// The packages whose versions or options this tests by name.
    pub fn named_packages(&self) -> impl Iterator<Item = &str> {
        let by_option = self.options.iter().filter_map(|test| test.package.as_deref());
        self.packages.iter().map(|(name, _)| name.as_str()).chain(by_option)
    }
}

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(WhenVisitor)
    }
}

/// The same for any two spellings of one condition.
impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entries: Vec<_> =
            self.packages.iter().map(|(name, range)| format!("{} {range}", name.get())).collect();
        entries.extend(self.options.iter().map(|OptionTest { package, name, value }| {
            format!("{}.{} = {value}", package.as_deref().unwrap_or("options"), name.get())
        }));
        entries.extend(self.cpu.iter().map(|cpu| format!("cpu {cpu}")));
        entries.extend(self.archs.iter().map(|range| format!("archs {}", range.get())));
        entries.sort();
        f.write_str(&entries.join(" and "))
    }
}

impl JsonSchema for When {
    fn schema_name() -> Cow<'static, str> {
        "When".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "description": "Entries that must all hold. Any other key is a package, with a range.",
            "examples": [{ "cuda": ">=12" }],
            "properties": {
                "options": generator.subschema_for::<BTreeMap<String, WrittenOption>>(),
                "cpu": { "type": "string", "examples": ["aarch64"] },
                "glibc": { "type": "string", "examples": [">=2.34"] },
                "archs": { "type": "string", "examples": ["<75"] },
            },
            "additionalProperties": { "type": "string", "examples": [">=12"] },
        })
    }
}
