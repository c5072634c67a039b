//! The `NAME=VALUE` lines that a test appends to `$METRICS`.

use std::collections::BTreeMap;

/// A later line replaces an earlier one of its name.
pub fn parse(text: &str) -> Result<BTreeMap<String, f64>, String> {
    let metric = |line: &str| {
        let (name, value) = line.rsplit_once('=')?;
        let value = value.trim().parse().ok().filter(|value: &f64| value.is_finite())?;
        (!name.trim().is_empty()).then(|| (name.trim().to_owned(), value))
    };
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let fault = |line| format!("it wrote {line:?} to $METRICS, which takes NAME=NUMBER");
    lines.map(|line| metric(line).ok_or_else(|| fault(line))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_a_name_and_a_finite_number() {
        let read = parse("GFLOP/s=1\r\n\n peak MiB = 2e3 \nGFLOP/s=-1.5").unwrap();
        assert_eq!(read, [("GFLOP/s".into(), -1.5), ("peak MiB".into(), 2000.0)].into());
        for line in ["speed", "=1", "speed=", "speed=nan", "speed=inf", "speed=3 ms"] {
            assert!(parse(line).unwrap_err().contains(line));
        }
    }
}
