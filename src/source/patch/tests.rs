use std::{collections::BTreeMap, io::Write, os::unix::fs::PermissionsExt, process::Command};

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::{PatchErrorKind::*, *};
use crate::sys::archive;

/// By path: the content, and whether it is executable.
type Files = BTreeMap<String, (String, bool)>;

fn write(dir: &Path, files: &Files) {
    fs_err::create_dir_all(dir).unwrap();
    for (name, (content, executable)) in files {
        let path = merge::make_parents(dir, Path::new(name)).unwrap();
        archive::create_file(&path, *executable).unwrap().write_all(content.as_bytes()).unwrap();
    }
}

fn list(dir: &Path) -> Files {
    let entries = walkdir::WalkDir::new(dir).into_iter().map(Result::unwrap);
    let describe = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(dir).unwrap().display().to_string();
        let executable = entry.path().metadata().unwrap().permissions().mode() & 0o100 != 0;
        (name, (fs_err::read_to_string(entry.path()).unwrap(), executable))
    };
    entries.filter(|entry| entry.file_type().is_file()).map(describe).collect()
}

/// What `text` makes of `files`. A failure must leave them as they were.
fn patched(files: &Files, text: &[u8]) -> Result<Files> {
    patched_at(None, files, text)
}

fn patched_at(strip: Option<u8>, files: &Files, text: &[u8]) -> Result<Files> {
    let src = tempfile::tempdir().unwrap();
    write(&src.path().join("tree"), files);
    fs_err::write(src.path().join("p"), text).unwrap();
    let patch = Patch {
        name: "p".into(),
        text: PatchText::InSource,
        dir: "tree".into(),
        strip,
        reason: None,
    };
    let outcome = apply_patch(&patch, src.path());
    let after = list(&src.path().join("tree"));
    assert!(outcome.is_ok() || after == *files, "a failed patch changed files");
    outcome.map(|()| after)
}

/// Applies hunks to the one file `f`.
fn hunks(content: &str, hunks: &str) -> Result<String, PatchErrorKind> {
    let files = Files::from([("f".into(), (content.into(), false))]);
    match patched(&files, format!("--- a/f\n+++ b/f\n{hunks}").as_bytes()) {
        Ok(files) => Ok(files["f"].0.clone()),
        Err(error) => Err(error.downcast_ref::<PatchError>().unwrap().kind),
    }
}

const CHANGE: &str = "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n";

#[test]
fn each_way_to_miss_has_its_kind() {
    assert_eq!(hunks("x\ny\na\nb\nc\n", CHANGE).unwrap(), "x\ny\na\nB\nc\n");
    assert_eq!(hunks("a\nB\nc\n", CHANGE), Err(AlreadyApplied));
    assert_eq!(hunks("A\nb\nc\n", CHANGE), Err(NeedsFuzz));
    assert_eq!(hunks("a\r\nb\r\nc\r\n", CHANGE), Err(LineEndings));
    assert_eq!(hunks("a\nz\nc\n", CHANGE), Err(Conflict));
    for miscounted in ["@@ -1,4 +1,4 @@\n a\n-b\n+B\n c\n", "@@ -1,2 +1,2 @@\n a\n-b\n+B\n+C\n"] {
        assert_eq!(hunks("a\nb\nc\n", miscounted), Err(Malformed));
    }
}

#[test]
fn of_two_places_the_nearer_is_taken() {
    let far = CHANGE.replace("-1,3 +1,3", "-5,3 +5,3");
    assert_eq!(hunks("a\nb\nc\na\nb\nc\n", &far).unwrap(), "a\nb\nc\na\nB\nc\n");
}

#[test]
fn an_addition_at_either_end_is_not_made_twice() {
    assert_eq!(hunks("a\nz\n", "@@ -1 +1,2 @@\n a\n+z\n"), Err(AlreadyApplied));
    assert_eq!(hunks("z\na\n", "@@ -1 +1,2 @@\n+z\n a\n"), Err(AlreadyApplied));
}

#[test]
fn what_editors_and_mail_do_to_a_patch_is_harmless() {
    let trimmed = "@@ -1,3 +1,3 @@\n\n-b\n+B\n c";
    assert_eq!(hunks("\nb\nc\n", trimmed).unwrap(), "\nB\nc\n");
    assert_eq!(hunks("a\nb\nc\n", &format!("{CHANGE}-- \n2.47.3\n")).unwrap(), "a\nB\nc\n");
}

fn files(entries: &[(&str, &str)]) -> Files {
    entries.iter().map(|&(name, content)| (name.into(), (content.into(), false))).collect()
}

/// What GNU patch makes of `files`, if all of `text` applies without fuzz.
fn by_gnu_patch(strip: u8, files: &Files, text: &[u8]) -> Option<Files> {
    let dir = tempfile::tempdir().unwrap();
    write(&dir.path().join("tree"), files);
    fs_err::write(dir.path().join("p"), text).unwrap();
    let mut patch = Command::new("patch");
    patch.args([
        "--force",
        "--fuzz=0",
        "--no-backup-if-mismatch",
        "-i",
        "../p",
        &format!("-p{strip}"),
    ]);
    let status = patch.current_dir(dir.path().join("tree")).output().unwrap().status;
    status.success().then(|| list(&dir.path().join("tree")))
}

#[test]
fn every_header_names_the_file_that_gnu_patch_takes() {
    let names = ["f", "f.new", "f.orig", "d/f", "d/long", "with", "with space", "caf\u{e9}"];
    let before = files(&names.map(|name| (name, "a\nb\nc\n")));
    for (strip, header) in [
        (1, "--- old/f\n+++ ./../new/f"),
        (1, "--- a/f\n+++ b/f.new"),
        (1, "--- a/f.orig\n+++ b/f"),
        (1, "--- a/f.new\n+++ b/absent"),
        (1, "--- a/d/f\n+++ b/f"),
        (1, "--- a/d/long\n+++ b/d/f"),
        (1, "--- f\n+++ b/d/f"),
        (1, "--- a//d//f\n+++ b//d//f"),
        (1, "--- ./d/f\n+++ ./d/f"),
        (1, "--- a/./f\n+++ b/./f"),
        (3, "--- /tmp/x/f\n+++ /tmp/y/f"),
        (0, "--- /tmp/absent/f\n+++ f"),
        (0, "--- d/f.orig\n+++ d/f"),
        (1, "--- a/f  2020-01-02 03:04:05\n+++ b/f  2020-01-02 03:04:06"),
        (1, "--- a/f Mon Jan  6 10:00:00 2020\n+++ b/f Mon Jan  6 10:00:01 2020"),
        (1, "--- a/f the old one\n+++ b/f the new one"),
        (1, "--- a/with space\t\n+++ b/with space\t"),
        (1, "--- a/with space\n+++ b/with space"),
        (1, "---   a/f \t2020-01-02\n+++   b/f \t2020-01-02"),
        (1, "--- a/f\t1970-01-01 00:00:00 +0000\n+++ b/f\t1970-01-01 00:00:00 +0000"),
        (1, "--- \"a/caf\\303\\251\" 2020-01-02\n+++ \"b/caf\\303\\251\" 2020-01-02"),
        (0, "Index: d/f\n=====\n--- d/f\t(revision 7)\n+++ d/f\t(working copy)"),
        (
            1,
            "Index: top/d/f\n=====\nRCS file: f,v\ndiff -u -r1.1 f\n--- f\t1 Jan 2020\n+++ f\t2 Jan 2020",
        ),
        (1, "Index: a/d/f\n--- a/f\n+++ b/f"),
        (1, "Index: a/d/f"),
        (1, "+++ b/d/f"),
        (1, "--- a/d/f"),
        (1, "--- a/f\nsome words\n+++ b/f\nmore words"),
        (
            1,
            "# HG changeset patch\ndiff -r 0a1b -r 2c3d f\n--- a/f\tMon Jan 06 10:00:00 2020 +0000\n+++ b/f",
        ),
        (1, "=== modified file 'f'\n--- old/f\t2020-01-02\n+++ new/f\t2020-01-02"),
        (1, "Only in a: f.o\ndiff --git a/f.orig b/f\nindex 1..2 100644\n--- a/f.orig\n+++ b/f"),
        (0, "diff --git d/f d/g\nrename from d/f\nrename to d/g\n--- d/f\n+++ d/g"),
        (2, "diff --git a/x/f b/x/g\nrename from x/f\nrename to x/g\n--- a/x/f\n+++ b/x/g"),
    ] {
        let text = format!("{header}\n{CHANGE}");
        let expected = by_gnu_patch(strip, &before, text.as_bytes());
        assert!(expected.is_some(), "GNU patch refuses {header}");
        assert_eq!(patched_at(Some(strip), &before, text.as_bytes()).ok(), expected, "{header}");
    }
}

#[test]
fn odd_hunks_land_where_gnu_patch_puts_them() {
    let crlf = format!("--- a/g\n+++ b/g\n{CHANGE}").replace('\n', "\r\n");
    for (content, hunks) in [
        ("a\nb\nc\nd\na\nb\nc\nd\n", "@@ -2,4 +2,4 @@\n a\n b\n-c\n+C\n d\n"),
        ("\ta\nb\nc\n", "@@ -1,3 +1,3 @@\n\ta\n-b\n+B\n c\n"),
        ("a\nb\n\n", "@@ -1,3 +1,3 @@\n a\n-b\n+B\n"),
        ("a", "@@ -1,0 +2 @@\n+b\n"),
        ("a\n", "@@ -1 +0,0 @@\n-a\n"),
        ("a\nb\nc\n", &format!("{CHANGE}{crlf}")),
    ] {
        let before = files(&[("f", content), ("g", "a\nb\nc\n")]);
        let text = format!("--- a/f\n+++ b/f\n{hunks}");
        let ours = patched(&before, text.as_bytes()).unwrap();
        assert_eq!(Some(ours), by_gnu_patch(1, &before, text.as_bytes()), "{hunks}");
    }
}

#[test]
fn no_change_is_passed_over() {
    for (rest, cause) in [
        (" d\n+e\n", "more lines than its header counts"),
        ("--x\n", "more lines than its header counts"),
        ("words\n@@ -9 +9 @@\n-y\n+z\n", "a hunk has no file"),
        ("Index: a/g\n2c2\n< b\n---\n> B\n", "a diff without context"),
        ("Index: a/g\n2c\nB\n.\n", "an ed script"),
        ("  --- a/g\n  +++ b/g\n  @@ -2 +2 @@\n  -b\n  +B\n", "a diff is indented"),
        ("diff --cc g\n--- a/g\n+++ b/g\n@@@ -1 -1 +1 @@@\n", "combined diff"),
        ("--- a/g\n+++ b/g\n@@\n-b\n+B\n", "a hunk's header is not"),
        ("--- /dev/null\n+++ b/new file\n@@ -0,0 +1 @@\n+x\n", "a tab must end it"),
    ] {
        let before = files(&[("f", "a\nb\nc\n"), ("g", "a\nb\nc\n")]);
        let error = patched(&before, format!("--- a/f\n+++ b/f\n{CHANGE}{rest}").as_bytes());
        let error = format!("{:#}", error.unwrap_err());
        assert!(error.contains(cause), "{rest}: {error}");
    }
}

#[test]
fn copies_and_renames_start_from_the_files_before_their_commit() {
    let before = files(&[("f", "a\nb\nc\n"), ("g", "g\n")]);
    let change = format!("diff --git a/f b/f\n--- a/f\n+++ b/f\n{CHANGE}");
    let take =
        |how, from, to| format!("diff --git a/{from} b/{to}\n{how} from {from}\n{how} to {to}\n");
    let after = |text: String| patched(&before, text.as_bytes()).unwrap();
    let with_h = |content| files(&[("f", "a\nB\nc\n"), ("g", "g\n"), ("h", content)]);
    assert_eq!(after(change.clone() + &take("copy", "f", "h")), with_h("a\nb\nc\n"));
    assert_eq!(after(change + "From 2\n" + &take("copy", "f", "h")), with_h("a\nB\nc\n"));
    let swap = take("rename", "g", "f") + &take("rename", "f", "g");
    assert_eq!(after(swap), files(&[("f", "g\n"), ("g", "a\nb\nc\n")]));
}

#[test]
fn an_input_of_autotools_is_newer_unless_its_output_is_patched_too() {
    let paths = |names: &[&str]| names.iter().map(PathBuf::from).collect::<Vec<_>>();
    let written = [
        paths(&["configure", "configure.ac", "m4/a.m4", "Makefile.in"]),
        paths(&["Makefile.am", "p.y"]),
    ];
    let delays = times::delays(&written);
    let shown: Vec<_> =
        delays.iter().map(|(path, delay)| format!("{} {delay}", path.display())).collect();
    assert_eq!(shown, ["Makefile.am 2", "Makefile.in 1", "configure 1", "p.y 2"]);
}

/// Commands that compare `old` and `new`, each with its strip level.
const STYLES: [(&str, u8); 11] = [
    ("diff -ruN old new", 1),
    ("TZ=EST5 diff -rN -U1 old new", 1),
    ("diff -rN -U0 ./old ./new", 2),
    ("diff -ruNp old new | sed -E '/^(---|\\+\\+\\+) (old|new)[^ ]*\t/s/\t/  /'", 1),
    ("diff -rcN old new", 1),
    ("LC_ALL=C TZ=EST5 diff -rN -C1 old new", 1),
    ("diff -rN -C0 old new", 1),
    ("cd new; diff -ruN ../old .  | sed -E 's,^(--- \"?)\\.\\./old/,\\1./,'", 0),
    (GIT_DIFF, 1),
    ("OPTIONS=--no-prefix; eval \"$GIT_DIFF\"", 0),
    ("OPTIONS='--find-copies-harder -U1'; eval \"$GIT_DIFF\"", 1),
];

fn any_files() -> impl Strategy<Value = Files> {
    let names = vec!["f", "g", "dir/f", "dir/deep/h", "with space", "caf\u{e9}", "q\"uote"];
    let line = select(vec!["a\n", "b\n", "c\n", "\n", "-- x\n", "++ y\n", "@@ z\n", "dos\r\n"]);
    let content = (prop::collection::vec(line, 0..30), select(vec!["", "", "no newline"]));
    let content = content.prop_map(|(lines, end)| lines.concat() + end);
    prop::collection::btree_map(
        select(names).prop_map(String::from),
        (content, any::<bool>()),
        1..5,
    )
}

/// A tree, and that tree after a few edits, a rename, and new and deleted files.
fn any_change() -> impl Strategy<Value = (Files, Files)> {
    (any_files(), any_files(), 2..12usize).prop_map(|(old, others, period)| {
        let mut new = old.clone();
        for (content, executable) in new.values_mut() {
            let lines = content.split_inclusive('\n').enumerate();
            *content =
                lines.map(|(n, line)| if n % period == 1 { "new\n" } else { line }).collect();
            *executable ^= period % 3 == 0;
        }
        let (_, moved) = new.pop_first().unwrap();
        new.extend((period % 2 == 0).then_some(("moved/here".into(), moved)));
        new.extend(others.into_iter().take(2));
        (old, new)
    })
}

fn diff(command: &str, old: &Files, new: &Files) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    write(&dir.path().join("old"), old);
    write(&dir.path().join("new"), new);
    let mut shell = Command::new("sh");
    shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    shell.env("GIT_DIFF", GIT_DIFF.replace("git diff -M", "git diff $OPTIONS -M"));
    shell.args(["-ec", command]).current_dir(&dir).output().unwrap().stdout
}

const GIT_DIFF: &str =
    "git init -q; git --work-tree=old add -A; old=$(git write-tree); rm .git/index
    git --work-tree=new add -A; git diff -M $old $(git write-tree)";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn gits_diff_turns_the_old_tree_into_the_new((old, new) in any_change()) {
        prop_assume!(old != new);
        let text = diff(GIT_DIFF, &old, &new);
        prop_assert_eq!(patched(&old, &text).unwrap(), new);
    }

    #[test]
    fn so_does_gnu_diffs((mut old, mut new) in any_change(), context in 0..4u8, format in select(vec!['U', 'C'])) {
        // Its format holds neither modes nor empty files.
        for files in [&mut old, &mut new] {
            files.retain(|_, (content, _)| !content.is_empty());
            files.values_mut().for_each(|(_, executable)| *executable = false);
        }
        prop_assume!(old != new);
        let text = diff(&format!("diff -rN -{format}{context} old new"), &old, &new);
        prop_assert_eq!(patched(&old, &text).unwrap(), new);
    }

    #[test]
    fn what_gnu_patch_applies_to_a_file_that_moved_on_applies_the_same(
        (old, new) in any_change(),
        styles in prop::sample::subsequence(STYLES.to_vec(), 2),
        added in select(vec!["", "", "a\n", "b\nc\na\n"]),
    ) {
        let mut moved_on = old.clone();
        moved_on.values_mut().skip(1).for_each(|(content, _)| content.insert_str(0, added));
        for (command, strip) in styles {
            let text = diff(command, &old, &new);
            let Some(expected) = by_gnu_patch(strip, &moved_on, &text).filter(|_| !text.is_empty()) else { continue };
            match patched_at(Some(strip), &moved_on, &text) {
                Ok(ours) => prop_assert_eq!(ours, expected, "{}", text.escape_ascii()),
                // It is refused only where GNU patch goes wrong, or the file is not the patch's own.
                Err(error) => prop_assert!(expected != new, "{error:#}\n{}", text.escape_ascii()),
            }
        }
    }

    #[test]
    fn a_damaged_patch_applies_wholly_or_not_at_all(
        (old, new) in any_change(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), select(&b"\n\\@+- 09\"/"[..])), 12),
    ) {
        prop_assume!(old != new);
        let text = diff(GIT_DIFF, &old, &new);
        for (place, byte) in damage {
            let mut damaged = text.clone();
            damaged[place.index(text.len())] = byte;
            // `patched` asserts that a failure changes nothing.
            let _ = patched(&old, &damaged);
        }
    }
}
