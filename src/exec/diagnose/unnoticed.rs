//! Downloads that a build tried, whether or not that stopped it.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use walkdir::WalkDir;

use super::{
    download::{ADDRESS, BROKEN_PROXY},
    log::{blocks, read},
    shorten,
};
use crate::{
    model::{Diagnostic, Recipe},
    sys::sandbox::REFUSED_REQUEST,
    systems::cmake::DOWNLOADERS,
};

const MAX_SHOWN: usize = 5;
/// What clients print where no proxy of the sandbox's can be reached, or the client is missing.
#[rustfmt::skip]
const SIGNS: [&str; 7] = [
    BROKEN_PROXY.1, "Could not resolve host", "unable to resolve host", "<urlopen error",
    "curl: command not found", "wget: command not found", "wget: not found",
];

/// `locate` gives the real path of a file that the build saw.
pub fn tried_downloads(
    recipe: &Recipe,
    log: &Path,
    build_dir: &Path,
    locate: impl Fn(&str) -> PathBuf,
) -> Option<Diagnostic> {
    let (requests, complaint) = search_log(log);
    let callers = read(&build_dir.join(DOWNLOADERS));
    // `file(DOWNLOAD)` gives no other sign of failure.
    let left_empty = callers.lines().next().and_then(|_| {
        let files =
            WalkDir::new(build_dir).into_iter().filter_entry(|it| it.file_name() != "CMakeFiles");
        // Later steps leave empty files of their own.
        let configured = build_dir.join("CMakeCache.txt").metadata().ok()?.modified().ok();
        let is_left = |it: std::fs::Metadata| {
            it.is_file() && it.len() == 0 && it.modified().ok() <= configured
        };
        let empty = files.flatten().find(|it| it.path().symlink_metadata().is_ok_and(is_left))?;
        Some(empty.path().strip_prefix(build_dir).ok()?.display().to_string())
    });
    if requests.is_empty() && complaint.is_none() && left_empty.is_none() {
        return None;
    }

    let from_call = |code: String| {
        code.find("DOWNLOAD").map_or(code.clone(), |at| format!("{} {code}", &code[at..]))
    };
    let scripts = recipe.steps.iter().flat_map(|step| &step.command).map(ToString::to_string);
    let texts = complaint
        .iter()
        .cloned()
        .chain(callers.lines().map(|it| from_call(read(&locate(it)))))
        .chain(scripts);
    let pattern = regex_lite::Regex::new(ADDRESS).expect("the pattern is valid");
    let known: Vec<_> = texts
        .flat_map(|text| Vec::from_iter(pattern.find_iter(&text).map(|it| it.as_str().to_owned())))
        .collect();
    let whole = |request: &String| {
        let Some(host) = request.strip_suffix(":443") else { return request.clone() };
        let site = format!("https://{host}/");
        known.iter().find(|address| address.starts_with(&site)).cloned().unwrap_or(site)
    };
    let mut addresses: Vec<_> = requests.iter().map(whole).collect();
    addresses.extend(known.first().filter(|_| requests.is_empty()).cloned());

    let name = &recipe.name;
    let what = if addresses.is_empty() {
        "something".into()
    } else {
        shorten::line(&addresses.join(", "))
    };
    let mut warning =
        Diagnostic::warning(format!("{name} tried to download {what}, and builds have no network"));
    for (label, text) in [
        ("it said", complaint.filter(|_| requests.is_empty()).map(|line| shorten::line(&line))),
        ("in", callers.lines().next().map(String::from)),
        ("left empty", left_empty),
    ] {
        warning.notes.extend(text.map(|text| (label.into(), text)));
    }
    Some(
        warning
            .help(format!("add it to {name}.toml as a [[source]], and have the project use that")),
    )
}

/// What the sandbox's proxy was asked for, and the first complaint of a client.
fn search_log(log: &Path) -> (Vec<String>, Option<String>) {
    static MARKS: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let marks: Vec<_> = SIGNS.into_iter().chain([REFUSED_REQUEST]).map(regex::escape).collect();
        regex::bytes::Regex::new(&marks.join("|")).expect("the marks are escaped")
    });
    let (mut requests, mut complaint) = (Vec::<String>::new(), None);
    for block in
        std::fs::File::open(log).into_iter().flat_map(blocks).filter(|it| MARKS.is_match(it))
    {
        let text = String::from_utf8_lossy(&block);
        // A step's opening line quotes its script.
        for line in
            text.lines().filter(|line| !line.starts_with("==> ") && MARKS.is_match(line.as_bytes()))
        {
            match line.split_once(REFUSED_REQUEST) {
                Some((_, target))
                    if requests.len() == MAX_SHOWN || requests.iter().any(|it| it == target) => {}
                Some((_, target)) => requests.push(target.into()),
                None => _ = complaint.get_or_insert_with(|| line.to_owned()),
            }
        }
    }
    (requests, complaint)
}
