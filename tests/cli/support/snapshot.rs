//! Whole outputs, compared with what is written in the test. `SNAPSHOTS=overwrite` updates them.

use std::{cell::RefCell, path::Path, sync::LazyLock};

use regex_lite::Regex;
use snapbox::{Assert, IntoData};

use super::Ran;

/// What differs between runs and machines, and what stands for it. `[..]` matches anything else.
static VARYING: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let temporary = std::env::temp_dir().canonicalize().unwrap();
    let world = regex_lite::escape(temporary.to_str().unwrap()) + r"/gpudist\w{6}";
    let varying = [
        (world.as_str(), "[DIR]"),
        (r"\b[a-z]+[0-9]*_(amd64|aarch64)_gcc[0-9]+\b", "[PLATFORM]"),
        (r"\b([0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{12})\b", "[HASH]"),
        (r"\b([0-9]+ min )?[0-9.]+ (s|ms)\b", "[TIME]"),
    ];
    varying.map(|(pattern, name)| (Regex::new(pattern).unwrap(), name)).into()
});

#[track_caller]
pub fn assert_snapshot(actual: &str, expected: impl IntoData) {
    let replace =
        |text: String, (pattern, name): &(Regex, &str)| pattern.replace_all(&text, *name).into();
    let actual = VARYING.iter().fold(actual.to_string(), replace);
    Assert::new().action_env("SNAPSHOTS").normalize_paths(false).eq(actual, expected);
}

/// A snapshot that is too long to stand in its test.
pub fn snapshot_file(name: &str) -> snapbox::Data {
    snapbox::Data::read_from(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name),
        None,
    )
}

thread_local! {
    /// Each test has a thread of its own, named after it.
    static TRANSCRIPT: RefCell<String> = const { RefCell::new(String::new()) };
}

pub(super) fn record(arguments: &str, ran: &Ran) {
    let (stderr, stdout, code) = (&ran.stderr, &ran.stdout, ran.code.unwrap_or(-1));
    let entry = format!("$ gpudist {arguments}\n{stderr}{stdout}[exit {code}]\n\n");
    TRANSCRIPT.with_borrow_mut(|transcript| *transcript += &entry);
}

/// Asserts that all that this test's `World::run` calls printed is as in tests/snapshots/TEST.txt.
#[track_caller]
pub fn assert_transcript() {
    let test = std::thread::current().name().unwrap().replace("::", "/");
    assert_snapshot(&TRANSCRIPT.take(), snapshot_file(&format!("{test}.txt")));
}
