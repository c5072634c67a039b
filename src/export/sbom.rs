//! A software bill of materials, in CycloneDX 1.6.
//!
//! It holds no time and no random serial number, so the same stack gives the same file.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    model::{Download, Patch, PatchText, Source, SourceOrigin},
    plan::{Plan, Planned},
};

pub fn cyclonedx(plan: &Plan, release: Option<&str>) -> Value {
    let running = plan.run_closure(&plan.targets);
    let runs = |package: &Planned| running.iter().any(|other| other.hash == package.hash);
    let components: Vec<_> =
        plan.packages().iter().map(|package| component(package, runs(package))).collect();
    let mut dependencies = vec![json!({ "ref": STACK_REFERENCE, "dependsOn": plan.targets })];
    dependencies.extend(plan.packages().iter().map(|Planned { recipe, .. }| {
        let needs = &recipe.dependencies | &recipe.build_dependencies;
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
    let purl = format!("pkg:generic/{}@{}", recipe.name, recipe.version).replace('+', "%2B");
    json!({
        "type": "library",
        "bom-ref": recipe.name,
        "name": recipe.name,
        "version": recipe.version,
        "description": recipe.about.description,
        "scope": if at_run_time { "required" } else { "excluded" },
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

/// The usual SPDX identifiers that have no hyphen. Any other such word is likelier to be prose.
const PLAIN_IDS: [&str; 10] =
    ["0BSD", "curl", "ISC", "Libpng", "MIT", "NCSA", "OpenSSL", "Unlicense", "X11", "Zlib"];

/// What has the form of an SPDX expression is given as one, and other text as a licence's name.
fn license(text: &str) -> Value {
    let words: Vec<_> = text.split([' ', '(', ')']).filter(|word| !word.is_empty()).collect();
    let fits = |(index, word): (usize, &&str)| match index % 2 {
        0 => {
            word.chars().all(|c| c.is_ascii_alphanumeric() || "-.+".contains(c))
                && (word.contains('-') || PLAIN_IDS.contains(word))
        }
        _ => ["AND", "OR", "WITH"].contains(word),
    };
    if words.len() % 2 == 1 && words.iter().enumerate().all(fits) {
        json!({ "expression": text })
    } else {
        json!({ "license": { "name": text } })
    }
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
