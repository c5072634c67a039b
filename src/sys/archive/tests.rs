use std::{
    io::{Cursor, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use ::tar::{Builder, EntryType, Header};
use ::zip::{ZipWriter, write::SimpleFileOptions};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::model::ByteSize;

/// A name, a type, a mode, and the content or link target.
type Entry<'a> = (&'a str, EntryType, u32, &'a str);

fn file<'a>(name: &'a str, content: &'a str) -> Entry<'a> {
    (name, EntryType::Regular, 0o644, content)
}

/// Writes the headers by hand, since the tar crate refuses to write a bad name.
fn tar_of(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for &(name, kind, mode, text) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let (content, target) = if kind.is_file() { (text, "") } else { ("", text) };
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip_of(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for &(name, kind, mode, text) in entries {
        let options = SimpleFileOptions::default().unix_permissions(mode);
        if kind.is_symlink() {
            zip.add_symlink(name, text, options).unwrap();
        } else {
            zip.start_file(name, options).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

fn unpacked(bytes: &[u8], limits: UnpackLimits) -> Result<tempfile::TempDir, String> {
    let dir = tempfile::tempdir().unwrap();
    let outcome = unpack(Cursor::new(bytes), ArchiveFormat::Plain, dir.path(), limits);
    outcome.map(|()| dir).map_err(|error| format!("{error:#}"))
}

fn refusal(bytes: &[u8]) -> String {
    unpacked(bytes, UnpackLimits::default()).unwrap_err()
}

#[test]
fn modes_depend_only_on_the_owners_executable_bit() {
    let entries = [
        ("d/secret", EntryType::Regular, 0o400, "s"),
        ("d/open", EntryType::Regular, 0o677, "o"),
        ("d/program", EntryType::Regular, 0o700, "p"),
    ];
    let closed = [("d", EntryType::Directory, 0o2500, "")];
    for bytes in [tar_of(&[&closed[..], &entries].concat()), zip_of(&entries)] {
        let dir = unpacked(&bytes, UnpackLimits::default()).unwrap();
        let mode = |name| dir.path().join(name).metadata().unwrap().permissions().mode() & 0o7777;
        let modes = ["d", "d/secret", "d/open", "d/program"].map(mode);
        assert_eq!(modes, [0o755, 0o644, 0o644, 0o755]);
    }
}

#[test]
fn each_unsafe_entry_is_refused_by_name() {
    let link = ("l", EntryType::Symlink, 0o777, ".");
    let in_any_format: [(&[Entry<'_>], &str); 4] = [
        (&[file("a/../../x", "")], r#""a/../../x" has `..` in its path"#),
        (&[file("/dev/null/x", "")], r#""/dev/null/x" is an absolute path"#),
        (&[link, file("l/x", "")], r#""l/x" is written through the link "l""#),
        (&[file("a", ""), file("a/b", "")], r#""a" is both a file and a directory"#),
    ];
    for (entries, message) in in_any_format {
        assert_eq!(refusal(&tar_of(entries)), message);
        assert_eq!(refusal(&zip_of(entries)), message);
    }
    let special = r#""x" is a device or another special file"#;
    for (entry, message) in [
        (("x", EntryType::Char, 0o644, ""), special),
        (("x", EntryType::Block, 0o644, ""), special),
        (("x", EntryType::Fifo, 0o644, ""), special),
        (("x", EntryType::Regular, 0o4755, ""), r#""x" is setuid or setgid"#),
        (("x", EntryType::Regular, 0o2755, ""), r#""x" is setuid or setgid"#),
        (("x", EntryType::Link, 0o644, "../y"), r#""../y" has `..` in its path"#),
    ] {
        assert_eq!(refusal(&tar_of(&[entry])), message);
    }
}

#[test]
fn each_limit_takes_its_value_and_refuses_one_more() {
    let bytes = tar_of(&[file("a/b/c", "12345"), file("d", "678"), file("e", "")]);
    let exact = UnpackLimits { size: ByteSize(8), entries: 3, depth: 3 };
    assert!(unpacked(&bytes, exact).is_ok());
    for (limits, message) in [
        (UnpackLimits { size: ByteSize(7), ..exact }, "it unpacks to more than 7 B"),
        (UnpackLimits { entries: 2, ..exact }, "it has over 2 entries"),
        (UnpackLimits { depth: 2, ..exact }, "it nests more than 2 directories deep"),
    ] {
        assert_eq!(unpacked(&bytes, limits).unwrap_err(), message);
    }
}

#[test]
fn an_endless_long_name_is_refused() {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::GNULongName);
    header.set_size(1 << 40);
    header.set_cksum();
    let stream = header.as_bytes().chain(std::io::repeat(b'a'));
    let dir = tempfile::tempdir().unwrap();
    let error = unpack_tar(stream, dir.path(), UnpackLimits::default()).unwrap_err();
    assert_eq!(error.root_cause().to_string(), "an entry's header is too long");
}

#[test]
fn a_first_file_named_like_a_magic_number_is_still_tar() {
    for name in ["PKG-INFO", "BZh9"] {
        let dir = unpacked(&tar_of(&[file(name, "x")]), UnpackLimits::default()).unwrap();
        assert!(dir.path().join(name).is_file());
    }
}

#[test]
fn what_is_not_a_whole_archive_says_so() {
    assert_eq!(refusal(b""), "it is not an archive: it is empty");
    assert_eq!(refusal(b"<html>\n"), r#"it is not an archive: it starts with "<html>\n""#);
    assert_eq!(refusal(&tar_of(&[file("a", "content")])[..515]), r#""a" is cut short or damaged"#);
}

fn any_entry() -> impl Strategy<Value = Entry<'static>> {
    let names =
        vec!["a", "b", "a/b", "a/guard", "b/guard", "a/b/guard", "../guard", "./a", "a/", "."];
    let kinds = vec![EntryType::Regular, EntryType::Directory, EntryType::Symlink, EntryType::Link];
    let targets = vec!["..", "../..", "../guard", "a", "b", "a/guard", "b/guard", "."];
    (select(names), select(kinds), Just(0o755), select(targets))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_outside_the_directory_changes(entries in prop::collection::vec(any_entry(), 1..6)) {
        let outer = tempfile::tempdir().unwrap();
        let middle = outer.path().join("middle");
        fs_err::create_dir_all(middle.join("inner")).unwrap();
        fs_err::write(middle.join("guard"), "untouched").unwrap();
        let _ = unpack_tar(&tar_of(&entries)[..], &middle.join("inner"), UnpackLimits::default());

        let guard = middle.join("guard").symlink_metadata().unwrap();
        prop_assert_eq!((guard.len(), guard.nlink(), guard.mode() & 0o111), (9, 1, 0));
        prop_assert_eq!(fs_err::read_dir(&middle).unwrap().count(), 2);
        prop_assert_eq!(fs_err::read_dir(outer.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_damaged_zip_gives_the_right_bytes_or_an_error(place: prop::sample::Index, bit in 0..8u8) {
        let content = "some text, some text, some text";
        let mut bytes = zip_of(&[file("a", content)]);
        let place = place.index(bytes.len());
        bytes[place] ^= 1 << bit;
        if let Ok(dir) = unpacked(&bytes, UnpackLimits::default())
            && let Ok(found) = fs_err::read_to_string(dir.path().join("a"))
        {
            prop_assert_eq!(found, content);
        }
    }
}
