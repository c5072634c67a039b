//! The files and variables that limits are read from.

use std::path::Path;

/// Where limits are read: this machine, or a fixture.
pub(super) struct LimitSources<'a> {
    pub root: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl LimitSources<'_> {
    pub fn this() -> Self {
        Self { root: Path::new("/"), variable: &|name| std::env::var(name).ok() }
    }

    /// Empty where the file is absent: most limits are.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let relative = path.as_ref().strip_prefix("/").unwrap_or(path.as_ref());
        let bytes = std::fs::read(self.root.join(relative)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// The word after `name`, in lines of `name value`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next())?
    })
}

pub(super) fn number(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.parse().ok()
}
