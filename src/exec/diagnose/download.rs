//! A build has no network. This finds what it tried to download, and says how to pin that.

use std::path::Path;

use regex_lite::Regex;

use super::{log::read, shorten};
use crate::{
    model::{Advice, Recipe},
    sys::sandbox::REFUSED_REQUEST,
};

/// For builds in which the sandbox has no proxy of its own. curl, git and CMake give up at once on a proxy that they cannot
/// parse, where CMake would retry a lost network for 85 seconds. It also holds without a sandbox.
pub const BROKEN_PROXY: (&str, &str) = ("all_proxy", "no-network-in-builds:off");

#[rustfmt::skip]
const SIGNS: [&str; 29] = [
    "Could not resolve host", "Couldn't resolve host", "unable to resolve host", "in name resolution",
    "Name or service not known", "Network is unreachable", "Could not connect to server",
    "Couldn't connect to server", "Failed to connect to", "Connection refused", "Each download failed",
    "error: downloading '", "Failed to clone repository", "could not find git for clone",
    "DOWNLOAD cannot compute hash", "DOWNLOAD HASH mismatch", "Download failed", "curl: command not found",
    "wget: command not found", "git: command not found", "urlopen error", BROKEN_PROXY.1,
    "resolve proxy name", REFUSED_REQUEST, "403: builds have no network", "403 builds have no network",
    "returned error: 403", "CONNECT tunnel failed", "from proxy after CONNECT",
];
const PIP_SIGN: &str = "No matching distribution found for ";
pub const ADDRESS: &str =
    r#"\b((?:(?:https?|ftp|git|ssh)://|git@)[^\s'"<>()\]]*[^\s'"<>()\].,:;/])"#;
/// How far from the failure a log may name the address.
const NEARBY: usize = 40;

/// `evidence` is what is shown of the failure: a download that failed earlier and was done
/// without is not its cause, unless FetchContent is then said to have failed.
pub fn explain(
    lines: &[&str],
    evidence: &str,
    recipe: &Recipe,
    build_dir: &Path,
) -> Option<Advice> {
    if let Some((_, wanted)) = evidence.lines().find_map(|line| line.split_once(PIP_SIGN)) {
        return Some(advice(
            &format!("the Python package {wanted}"),
            "give it a spec with a `pypi` source, and depend on that".into(),
        ));
    }
    let shows = |text: &str| SIGNS.iter().any(|sign| text.contains(sign));
    let is_about_fetching =
        ["-populate", "-download", "FetchContent"].iter().any(|it| evidence.contains(it));
    if !shows(evidence) && !is_about_fetching {
        return None;
    }
    let at = lines.iter().position(|line| shows(line))?;
    let nearby = around(lines, at, NEARBY);

    let content = capture(r"([\w.+-]+)-(?:populate|subbuild)\b", &nearby);
    let subbuild = content
        .iter()
        .map(|name| read(&build_dir.join(format!("_deps/{name}-subbuild/CMakeLists.txt"))));
    let declared =
        subbuild.filter_map(|text| Some(text.split_once("ExternalProject_Add(")?.1.to_owned()));
    let scripts = recipe.steps.iter().flat_map(|step| &step.command).map(ToString::to_string);
    let address = declared
        .chain([nearby.clone()])
        .chain(quoted_cmake(&nearby, recipe, build_dir))
        .chain(scripts)
        .find_map(|text| capture(ADDRESS, &text));

    let shown = address.as_deref().unwrap_or("ADDRESS");
    let is_git = shown.ends_with(".git") || shown.starts_with("git") || nearby.contains("clone");
    let pin = if is_git {
        format!("git = \"{shown}\"\ncommit = \"THE FULL ID\"")
    } else {
        format!("url = \"{shown}\"\nsha256 = \"ITS CHECKSUM\"")
    };
    let place = match &content {
        Some(name) => format!("into = \"third_party/{name}\"\nfetchcontent = \"{name}\""),
        None => "into = \"WHERE THE BUILD LOOKS FOR IT\"".into(),
    };
    let fix = format!("add to {}.toml:\n[[source]]\n{pin}\n{place}", recipe.name);
    Some(advice(address.as_deref().unwrap_or("something"), fix))
}

/// `file(DOWNLOAD)` fails without naming its address, so this is the code that CMake points to.
fn quoted_cmake(error: &str, recipe: &Recipe, build_dir: &Path) -> Option<String> {
    let place = capture(r"CMake Error at (\S+:\d+) \(file\)", error)?;
    let (file, line) = place.rsplit_once(':')?;
    let text = read(&build_dir.with_file_name("src").join(&recipe.subdir).join(file));
    let lines: Vec<_> = text.lines().collect();
    Some(around(&lines, line.parse::<usize>().ok()?.saturating_sub(1), 10))
}

/// The lines within `reach` of `at`, the nearest first.
fn around(lines: &[&str], at: usize, reach: usize) -> String {
    let mut indices: Vec<_> = (at.saturating_sub(reach)..lines.len().min(at + reach)).collect();
    indices.sort_by_key(|index| index.abs_diff(at));
    shorten::for_matching(indices.into_iter().map(|index| lines[index]))
}

fn advice(what: &str, fix: String) -> Advice {
    let cause = format!("the build tried to download {what}, and builds have no network");
    Advice { pattern: String::new(), cause: Some(cause), fix }
}

/// The first group of the first match.
fn capture(pattern: &str, text: &str) -> Option<String> {
    let groups = Regex::new(pattern).expect("the pattern is valid").captures(text)?;
    Some(groups[1].into())
}
