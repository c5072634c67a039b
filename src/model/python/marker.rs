//! The conditions of Python's requirements (PEP 508), such as `python_version < "3.11"`.

use super::specifiers::Specifiers;
use crate::model::{Registry, Version};

const MAX_DEPTH: usize = 32;

/// CPython on Linux.
#[derive(Clone, Debug)]
pub struct PythonTarget {
    pub version: Version,
    /// As `uname -m` spells it.
    pub cpu: String,
}

impl PythonTarget {
    /// `None` for a name that is no variable. Old packages write them with dots.
    fn variable(&self, name: &str, extra: &str) -> Option<String> {
        Some(match name.replace('.', "_").as_str() {
            "python_version" => self.version.major_minor(),
            "python_full_version" | "implementation_version" => self.version.to_string(),
            "platform_machine" => self.cpu.clone(),
            "os_name" => "posix".into(),
            "sys_platform" => "linux".into(),
            "platform_system" => "Linux".into(),
            "implementation_name" => "cpython".into(),
            "platform_python_implementation" | "python_implementation" => "CPython".into(),
            // A stack is for no one kernel.
            "platform_release" | "platform_version" => String::new(),
            "extra" => extra.into(),
            _ => return None,
        })
    }

    /// Whether `marker` holds where `extra`, or with "" none, was asked for.
    pub fn evaluate(&self, marker: &str, extra: &str) -> Result<bool, String> {
        let mut parser = MarkerParser { target: self, extra, rest: marker };
        let value = parser.any(0).filter(|_| parser.rest.trim().is_empty());
        value.ok_or_else(|| {
            format!("`{}` is not a marker such as `python_version < \"3.11\"`", marker.trim())
        })
    }
}

struct MarkerParser<'a> {
    target: &'a PythonTarget,
    extra: &'a str,
    rest: &'a str,
}

impl MarkerParser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn any(&mut self, depth: usize) -> Option<bool> {
        let mut holds = self.all(depth)?;
        while self.eat("or") {
            holds |= self.all(depth)?;
        }
        Some(holds)
    }

    fn all(&mut self, depth: usize) -> Option<bool> {
        let mut holds = self.term(depth)?;
        while self.eat("and") {
            holds &= self.term(depth)?;
        }
        Some(holds)
    }

    fn term(&mut self, depth: usize) -> Option<bool> {
        if depth < MAX_DEPTH && self.eat("(") {
            return self.any(depth + 1).filter(|_| self.eat(")"));
        }
        let (left, left_is_extra) = self.value()?;
        let operators = ["===", "==", "!=", "<=", ">=", "~=", "<", ">", "in", "not"];
        let operator = operators.into_iter().find(|operator| self.eat(operator))?;
        if operator == "not" && !self.eat("in") {
            return None;
        }
        let (right, right_is_extra) = self.value()?;
        Some(match left_is_extra || right_is_extra {
            true => compare(
                &Registry::Pypi.normalize(&left),
                operator,
                &Registry::Pypi.normalize(&right),
            ),
            false => compare(&left, operator, &right),
        })
    }

    /// A string or a variable, and whether it is `extra`.
    fn value(&mut self) -> Option<(String, bool)> {
        if let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) {
            let text;
            (text, self.rest) = self.rest.split_once(quote)?;
            return Some((text.into(), false));
        }
        let rest = self.rest.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_alphabetic() && !"_.".contains(c));
        let name;
        (name, self.rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some((self.target.variable(name, self.extra)?, name == "extra"))
    }
}

/// As versions where both sides are, and otherwise as text.
fn compare(left: &str, operator: &str, right: &str) -> bool {
    let is_version = left.parse::<pep440_rs::Version>().is_ok();
    match (operator, format!("{operator}{right}").parse::<Specifiers>()) {
        ("in", _) => right.contains(left),
        ("not", _) => !right.contains(left),
        (_, Ok(bound)) if is_version => bound.contains(left),
        ("!=", _) => left != right,
        ("<", _) => left < right,
        ("<=", _) => left <= right,
        (">", _) => left > right,
        (">=", _) => left >= right,
        _ => left == right,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_hold_as_pip_finds() {
        let target = PythonTarget { version: "3.11.7".parse().unwrap(), cpu: "x86_64".into() };
        for (marker, holds) in [
            ("python_version < '3.9'", Some(false)),
            ("'3.9'<python_version", Some(true)),
            ("python_full_version == '3.11.*'", Some(true)),
            ("python_version in '2.7 3.11' and sys.platform not  in 'win32 cygwin'", Some(true)),
            ("os_name == 'nt' and os_name == 'nt' or platform_machine == \"x86_64\"", Some(true)),
            ("os_name == 'nt' and (os_name == 'nt' or platform_machine == 'x86_64')", Some(false)),
            ("extra == 'Format_NonGPL'", Some(true)),
            ("extra == 'test'", Some(false)),
            ("python < '3'", None),
            ("(os_name == 'nt'", None),
            ("os_name == 'nt' os_name", None),
            (&"(".repeat(100_000), None),
        ] {
            assert_eq!(target.evaluate(marker, "format-nongpl").ok(), holds, "{marker}");
        }
    }
}
