//! A software bill of materials, in CycloneDX 1.6.
//!
//! It holds no time and no random serial number, so the same stack gives the same file.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};
use spdx::{Expression, ParseMode};

use super::purl::{RegistryPackage, purl};
use crate::{
    model::{ContentDigest, Download, Patch, PatchText, Recipe, Source, SourceOrigin},
    plan::{Plan, Planned},
};

pub fn cyclonedx(plan: &Plan, release: Option<&str>) -> Value {
    let running: HashSet<_> = plan.run_closure(&plan.targets).iter().map(|it| it.hash).collect();
    let runs = |package: &Planned| running.contains(&package.hash);
    let mut components: Vec<_> =
        plan.packages().iter().map(|package| component(package, runs(package))).collect();
    components.extend(bundled_components(plan, runs));
    let mut dependencies = vec![json!({ "ref": STACK_REFERENCE, "dependsOn": plan.targets })];
    dependencies.extend(plan.packages().iter().map(|Planned { recipe, .. }| {
        let mut needs: BTreeSet<_> = recipe.all_dependencies().map(|it| it.to_string()).collect();
        needs.extend(bundled(recipe).map(|(part, _)| part.purl));
        json!({ "ref": recipe.name, "dependsOn": needs })
    }));
    let mut properties = vec![property("platform", &plan.platform)];
    properties.extend(plan.archs.iter().map(|archs| property("archs", archs.cmake())));
    let tool =
        json!({ "type": "application", "name": "gpudist", "version": env!("CARGO_PKG_VERSION") });
    without_empty(json!({
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [tool] },
            "component": {
                "type": "platform",
                "bom-ref": STACK_REFERENCE,
                "name": plan.name,
                "version": release,
                "properties": properties,
            },
        },
        "components": components,
        "dependencies": dependencies,
    }))
}

/// No package can have this name.
const STACK_REFERENCE: &str = "gpudist:stack";

fn component(Planned { recipe, hash }: &Planned, at_run_time: bool) -> Value {
    let purl = purl("generic", recipe.name.as_str(), recipe.version.as_str(), &[]);
    json!({
        "type": "library",
        "bom-ref": recipe.name,
        "name": recipe.name,
        "version": recipe.version,
        "description": recipe.about.description,
        "scope": scope(at_run_time),
        "licenses": recipe.about.license.as_deref().map(|license| [self::license(license)]),
        "purl": purl,
        "externalReferences": recipe.sources.iter().flat_map(references).collect::<Vec<_>>(),
        "pedigree": { "patches": recipe.patches.iter().map(patch).collect::<Vec<_>>() },
        "properties": [
            property("hash", hash),
            property("redistributable", recipe.about.redistributable),
        ],
    })
}

/// What is an SPDX expression is given as one, and other text as a licence's name.
fn license(text: &str) -> Value {
    let mode =
        ParseMode { allow_deprecated: true, allow_postfix_plus_on_gpl: true, ..ParseMode::STRICT };
    match Expression::parse_mode(text, mode) {
        Ok(_) => json!({ "expression": text }),
        Err(_) => json!({ "license": { "name": text } }),
    }
}

/// The registries' packages that a package is made from, each with the checksum of its file.
fn bundled(recipe: &Recipe) -> impl Iterator<Item = (RegistryPackage, ContentDigest)> {
    let downloads = recipe.sources.iter().filter_map(|source| match &source.origin {
        SourceOrigin::Download(download) => Some(download),
        _ => None,
    });
    downloads.flat_map(|file| RegistryPackage::all_of(file).map(|package| (package, file.sha256)))
}

/// One component for each of those, however many packages hold it. They are not nested, since not
/// every scanner looks inside a component.
fn bundled_components(plan: &Plan, runs: impl Fn(&Planned) -> bool) -> impl Iterator<Item = Value> {
    let mut found = BTreeMap::new();
    for package in plan.packages() {
        for (part, sha256) in bundled(&package.recipe) {
            let entry = found.entry(part.purl.clone()).or_insert((part, sha256, false));
            entry.2 |= runs(package);
        }
    }
    found.into_values().map(|(RegistryPackage { name, version, purl }, sha256, at_run_time)| {
        json!({
            "type": "library",
            "bom-ref": purl,
            "name": name,
            "version": version,
            "scope": scope(at_run_time),
            "hashes": [{ "alg": "SHA-256", "content": sha256 }],
            "purl": purl,
        })
    })
}

fn scope(at_run_time: bool) -> &'static str {
    if at_run_time { "required" } else { "excluded" }
}

fn references(source: &Source) -> Vec<Value> {
    match &source.origin {
        SourceOrigin::Download(Download { sha256, urls, conda, pypi, debian }) => {
            let registries = [("conda-forge", conda), ("pypi", pypi), ("debian", debian)];
            let named = registries
                .iter()
                .filter_map(|(registry, file)| Some(format!("{registry}:{}", file.as_ref()?)));
            let hashes = json!([{ "alg": "SHA-256", "content": sha256 }]);
            let kind = if conda.is_some() { "distribution" } else { "source-distribution" };
            let reference =
                |url: String| json!({ "type": kind, "url": iri(&url), "hashes": hashes });
            urls.iter().map(|url| url.public().into()).chain(named).map(reference).collect()
        }
        SourceOrigin::Git { urls, commit, .. } => {
            let comment = format!("commit {commit}");
            urls.iter()
                .map(|url| json!({ "type": "vcs", "url": iri(url.public()), "comment": comment }))
                .collect()
        }
        SourceOrigin::Local { path, .. } => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let url = format!("./{}", iri(&name));
            vec![
                json!({ "type": "source-distribution", "url": url, "comment": "kept with the specs" }),
            ]
        }
    }
}

fn patch(patch: &Patch) -> Value {
    let identity = match &patch.text {
        PatchText::File { sha256, .. } => format!("{}#sha256={sha256}", iri(&patch.name)),
        PatchText::InSource => iri(&patch.name),
    };
    let reason = patch.reason.as_ref().map(|why| [json!({ "type": "defect", "description": why })]);
    json!({ "type": "unofficial", "diff": { "url": identity }, "resolves": reason })
}

fn property(name: &str, value: impl ToString) -> Value {
    json!({ "name": format!("gpudist:{name}"), "value": value.to_string() })
}

#[rustfmt::skip]
const NOT_IN_ADDRESSES: &AsciiSet = &CONTROLS
    .add(b' ').add(b'"').add(b'<').add(b'>').add(b'[').add(b'\\').add(b']').add(b'^').add(b'`')
    .add(b'{').add(b'|').add(b'}');

/// An address as the schema takes it. That of git's `user@host:path` form becomes an `ssh://` one.
fn iri(address: &str) -> String {
    let address = match address.split_once(':') {
        Some((host, path)) if host.contains('@') => format!("ssh://{host}/{path}"),
        _ => address.into(),
    };
    utf8_percent_encode(&address, NOT_IN_ADDRESSES).to_string()
}

/// The schema takes no null, and empty lists and objects only add noise.
fn without_empty(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = without_empty(item.take())),
        Value::Object(fields) => fields.retain(|_, field| {
            *field = without_empty(field.take());
            !(field.is_null() || *field == json!([]) || *field == json!({}))
        }),
        _ => {}
    }
    value
}
