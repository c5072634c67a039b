use std::{fmt, str::FromStr};

/// An amount of memory or disk, written as `6GiB`, `1.5GB` or `512M`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteSize(pub u64);

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

impl ByteSize {
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }
}

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a size: give a number and a unit, such as 6GiB");
        let lower = text.trim().to_ascii_lowercase();
        let unit_start = lower.find(|c: char| c.is_ascii_alphabetic()).ok_or_else(invalid)?;
        let (number, unit) = lower.split_at(unit_start);
        let number: f64 = number.trim().parse().map_err(|_| invalid())?;
        let power = "bkmgt".find(&unit[..1]).ok_or_else(invalid)?;
        let base: f64 = match &unit[1..] {
            "" => 1024.0,
            "ib" if power > 0 => 1024.0,
            "b" if power > 0 => 1000.0,
            _ => return Err(invalid()),
        };
        let bytes = number * base.powi(power as i32);
        if (0.0..=2f64.powi(60)).contains(&bytes) { Ok(Self(bytes as u64)) } else { Err(invalid()) }
    }
}

/// Rounded, for people.
impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
        let value = self.0 as f64 / 1024f64.powi(power as i32);
        let digits = usize::from(power > 0 && value < 100.0 && value.fract() != 0.0);
        f.pad(&format!("{value:.digits$} {}", UNITS[power]))
    }
}

/// Exact, as a number of bytes.
impl serde::Serialize for ByteSize {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.0)
    }
}

impl<'de> serde::Deserialize<'de> for ByteSize {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(untagged)]
        enum WrittenSize {
            Bytes(u64),
            Text(String),
        }
        match WrittenSize::deserialize(deserializer)? {
            WrittenSize::Bytes(bytes) => Ok(Self(bytes)),
            WrittenSize::Text(text) => text.parse().map_err(serde::de::Error::custom),
        }
    }
}

/// People must write the unit: `cuda-memory = 6` never means six bytes.
impl schemars::JsonSchema for ByteSize {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "ByteSize".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "examples": ["6GiB"] })
    }
}
