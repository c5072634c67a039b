//! What `add` knows of one package, and its text as a spec.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, TomlError, Value};

use crate::{
    model::{Name, Provided, Range, System, Version},
    spec::{edit, meaning},
};

/// With more sources than this, each takes one line.
const SOURCES_AS_TABLES: usize = 2;
/// A longer list has one item on each line.
const LIST_WIDTH: usize = 100;

/// The keys of one `[[source]]`, in order.
pub type SourceKeys = Vec<(&'static str, Value)>;

#[derive(Clone, Debug)]
pub struct NewSpec {
    pub name: Name,
    pub version: Version,
    pub description: Option<String>,
    pub license: Option<String>,
    pub is_redistributable: bool,
    pub provides: Vec<Provided>,
    pub dependencies: BTreeMap<Name, Range>,
    pub build_dependencies: BTreeMap<Name, Range>,
    /// For a spec that exists: the dependencies that only its old version had.
    pub dropped: BTreeSet<Name>,
    pub sources: Vec<SourceKeys>,
    pub system: System,
    /// More tables, such as `[env]`, or more keys of `[build]`. They are merged in key by key.
    pub more: Table,
}

impl NewSpec {
    pub fn new(name: Name, version: Version, system: System) -> Self {
        Self {
            name,
            version,
            description: None,
            license: None,
            is_redistributable: true,
            provides: Vec::new(),
            dependencies: BTreeMap::new(),
            build_dependencies: BTreeMap::new(),
            dropped: BTreeSet::new(),
            sources: Vec::new(),
            system,
            more: Table::new(),
        }
    }

    pub fn render(&self) -> String {
        let mut document = DocumentMut::new();
        let package = table(&mut document, "package");
        package.insert("version", self.version.as_str().into());
        for (key, text) in [("description", &self.description), ("license", &self.license)] {
            text.iter().for_each(|text| _ = package.insert(key, text.into()));
        }
        if !self.is_redistributable {
            package.insert("redistributable", false.into());
        }
        self.set_provides(package);
        self.set_dependencies(&mut document);
        let sources = self.source_tables();
        let list = match sources.len() > SOURCES_AS_TABLES {
            true => one_per_line(sources.into_iter().map(Table::into_inline_table)).into(),
            false => Item::ArrayOfTables(sources.into_iter().collect()),
        };
        document.insert("source", list);
        table(&mut document, "build").insert("system", self.system.to_string().into());
        merge(document.as_table_mut(), &self.more);
        document.to_string()
    }

    /// `text`, the spec of another version, moved to this one. What its authors added stays: comments,
    /// patches, tests, other dependencies, and sources with a `when` or an `into`.
    pub fn update(&self, text: &str) -> Result<String, TomlError> {
        edit::edit(text, |document| {
            let package = table(document, "package");
            edit::assign(package, "version", Some(&self.version.as_str().into()));
            if let Some(license) =
                self.license.as_ref().filter(|_| !package.contains_key("license"))
            {
                package.insert("license", license.into());
            }
            self.set_provides(package);
            self.set_dependencies(document);
            let old = document.get("source").map(meaning::tables).unwrap_or_default();
            let is_kept =
                |source: &Table| source.contains_key("when") || source.contains_key("into");
            let sources = self.source_tables().into_iter().chain(old.into_iter().filter(is_kept));
            let sources = Item::ArrayOfTables(sources.collect());
            edit::assign(document.as_table_mut(), "source", Some(&sources));
            edit::assign(table(document, "build"), "system", Some(&self.system.to_string().into()));
            merge(document.as_table_mut(), &self.more);
        })
    }

    /// Names of another registry, or of none, are the authors' and stay.
    fn set_provides(&self, package: &mut dyn TableLike) {
        if self.provides.is_empty() {
            return;
        }
        let old = package.get("provides").and_then(Item::as_array).into_iter().flatten();
        let old = old.filter_map(|name| name.as_str()?.parse::<Provided>().ok());
        let kept = old.filter(|old| self.provides.iter().all(|new| new.registry != old.registry));
        let names: Vec<_> = kept.chain(self.provides.clone()).map(|it| it.to_string()).collect();
        let line = Array::from_iter(&names);
        let list = if line.to_string().len() > LIST_WIDTH { one_per_line(names) } else { line };
        edit::assign(package, "provides", Some(&list.into()));
    }

    fn set_dependencies(&self, document: &mut DocumentMut) {
        for (key, ranges) in
            [("dependencies", &self.dependencies), ("build-dependencies", &self.build_dependencies)]
        {
            if let Some(listed) = document.get_mut(key).and_then(Item::as_table_like_mut) {
                let dropped = self.dropped.iter().filter(|name| !ranges.contains_key(*name));
                dropped.for_each(|name| _ = listed.remove(name.as_str()));
            }
            set_ranges(document, key, ranges);
        }
    }

    fn source_tables(&self) -> Vec<Table> {
        self.sources.iter().map(|keys| InlineTable::from_iter(keys.clone()).into_table()).collect()
    }
}

/// Puts `ranges` in the table of dependencies `key`. An entry that is a table keeps its other keys.
pub fn set_ranges(document: &mut DocumentMut, key: &str, ranges: &BTreeMap<Name, Range>) {
    for (name, range) in ranges {
        let (listed, range) = (table(document, key), Item::from(range.to_string()));
        match listed.get_mut(name.as_str()).and_then(Item::as_table_like_mut) {
            Some(entry) => edit::assign(entry, "version", Some(&range)),
            None => edit::assign(listed, name.as_str(), Some(&range)),
        }
    }
}

/// The table `key`, which is made if it is absent.
fn table<'a>(document: &'a mut DocumentMut, key: &str) -> &'a mut dyn TableLike {
    if !document.get(key).is_some_and(Item::is_table_like) {
        document.insert(key, toml_edit::table());
    }
    document[key].as_table_like_mut().expect("it is a table")
}

fn one_per_line<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Array {
    let mut list = Array::new();
    items.into_iter().for_each(|item| list.push_formatted(item.into().decorated("\n  ", "")));
    list.set_trailing_comma(true);
    list.set_trailing("\n");
    list
}

fn merge(into: &mut dyn TableLike, more: &dyn TableLike) {
    for (key, item) in more.iter() {
        match (into.get_mut(key).and_then(Item::as_table_like_mut), item.as_table_like()) {
            (Some(old), Some(new)) => merge(old, new),
            _ => edit::assign(into, key, Some(item)),
        }
    }
}
