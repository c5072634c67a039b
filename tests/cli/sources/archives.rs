//! Unpacking and merging.

use super::{file_source, installed, unpacking};
use crate::support::World;

/// `top/`, with a file, a program and a link.
fn with_tree() -> World {
    let world = World::new();
    world.write("top/d\u{e9}j\u{e0} vu/a", "A");
    world.write_program("top/run", "R");
    world.sh("ln -s run top/link");
    world
}

#[test]
fn every_format_gives_the_same_files_without_the_top_directory() {
    crate::support::needs(&["xz", "bzip2"]);
    let world = with_tree();
    world.sh(
        "for end in tar tar.gz tar.xz tar.bz2; do tar -caf a.$end top; done; tar -czf b.TGZ ./top",
    );
    let tar = std::fs::read(world.path("a.tar")).unwrap();
    world.write("a.tar.zst", zstd::encode_all(&tar[..], 1).unwrap());
    world.sh("git -C top init -q; git -C top add -A; git -C top commit -qm all
        git -C top archive --prefix=top/ -o ../a.zip HEAD; git -C top archive --prefix=top/ -o ../pax.tar HEAD");
    for file in
        ["a.tar", "a.tar.gz", "b.TGZ", "a.tar.xz", "a.tar.bz2", "a.tar.zst", "a.zip", "pax.tar"]
    {
        unpacking(&world, &[&file_source(&world, file)]);
        assert_eq!(installed(&world), "d\u{e9}j\u{e0} vu/a=A link->run run*=R", "{file}");
    }
}

#[test]
fn sources_merge_in_order_with_from_and_into() {
    let world = World::new();
    for (path, text) in
        [("one/a", "1"), ("one/sub/b", "1"), ("two/x/b", "2"), ("two/x/c", "2"), ("two/y", "2")]
    {
        world.write(path, text);
    }
    world.write("specs/local/a", "3");
    world.sh("ln -s sub one/alias; tar -cf specs/one.tar one; tar -cf two.tar -C two x y");
    let two = file_source(&world, "two.tar");
    let (dir, file) = (
        format!("{two}\nfrom = \"x\"\ninto = \"alias\""),
        format!("{two}\nfrom = \"y\"\ninto = \"n/m\""),
    );
    unpacking(&world, &["path = \"one.tar\"", &dir, &file, "path = \"local\""]);
    assert_eq!(installed(&world), "a=3 alias->sub n/m/y=2 sub/b=2 sub/c=2");

    unpacking(&world, &[&format!("{two}\nfrom = \"z\"")]);
    world.run("build").failed().says("it has no `z`").says("its top holds: x, y");
}

#[test]
fn a_build_sees_fixed_modes_and_times_under_any_umask() {
    let world = with_tree();
    world.sh("chmod -R go= top; tar -cf a.tar top");
    world.write("specs/local/sub/file", "");
    world.script("p", &[], "find . ! -type l -printf '%y %m %Ts\\n' | sort -u > $PREFIX/seen");
    let sources = format!(
        "[[source]]\n{}\n[[source]]\npath = \"local\"\ninto = \"n\"\n",
        file_source(&world, "a.tar")
    );
    world.append("specs/p.toml", &sources);
    world.sh("umask 077; $GPUDIST build");
    let seen = world.read(world.prefix("p").join("seen"));
    assert_eq!(seen, "d 755 946684800\nf 644 946684800\nf 755 946684800\n");
}

#[test]
fn no_source_writes_outside_its_directory() {
    let world = World::new();
    world.write("files/x", "written");
    world.sh("mkdir outside; ln -s $PWD/outside files/link; cd files
        tar -cPf ../absolute.tar --transform \"s,^x,$OLDPWD/outside/x,\" x
        tar -cPf ../dots.tar --transform 's,^x,../x,' x
        tar -cf ../through.tar --transform 's,^x,link/x,' link x
        tar -cf ../link.tar link x
        tar -cf ../below.tar --transform 's,^x,top/link/x,' x");
    let source = |file| file_source(&world, file);
    let leads_out = r#"the link "link" leads to nothing inside the source directory"#;
    for (sources, cause) in [
        (vec![source("absolute.tar")], "is an absolute path"),
        (vec![source("dots.tar")], "has `..` in its path"),
        (vec![source("through.tar")], r#""link/x" is written through the link "link""#),
        (vec![source("link.tar"), source("below.tar")], leads_out),
        (vec![source("link.tar"), source("files/x") + "\ninto = \"link\""], leads_out),
        (vec![source("link.tar") + "\nfrom = \"link\""], leads_out),
    ] {
        unpacking(&world, &sources.iter().map(String::as_str).collect::<Vec<_>>());
        world.run("build").failed().says(cause);
        assert_eq!(world.sh("ls -A outside"), "");
    }
}

#[test]
fn a_tar_file_is_known_by_its_content_and_a_spec_may_name_the_format() {
    crate::support::needs(&["xz", "lzip"]);
    let world = World::new();
    world.write("top/a", "A");
    world.sh("tar -czf download top; tar -c top | lzip > a.tar.lz; tar -c top | xz -F lzma > a.v2
        git -C top init -q; git -C top add a; git -C top commit -qm a; git -C top archive --format=zip -o ../model HEAD
        echo text | gzip > notes.gz; echo packed > a.tar.gz");
    let names = |file, keys: &str| {
        unpacking(&world, &[&(file_source(&world, file) + "\n" + keys)]);
        world.sh(&format!("ls '{}'", world.build("p").field("p", "prefix")))
    };
    for (file, keys, expected) in [
        ("download", "", "a"),
        ("download", "format = 'file'", "download"),
        ("a.tar.lz", "", "a"),
        ("a.v2", "", "a"),
        ("model", "", "model"),
        ("model", "format = 'archive'", "a"),
        ("notes.gz", "", "notes.gz"),
        ("a.tar.gz", "format = 'file'", "a.tar.gz"),
    ] {
        assert_eq!(names(file, keys), expected, "{file} {keys}");
    }
    unpacking(
        &world,
        &[
            "path = '../top'\nformat = 'file'",
            "git = '/r'\nformat = 'deb'\ncommit = '1234567890123456789012345678901234567890'",
        ],
    );
    world.run("check").refused().says("only a source that is one file has a `format`");
}

#[test]
fn litter_beside_the_top_directory_does_not_count() {
    let world = World::new();
    for path in ["top/a", "._top", ".DS_Store", "__MACOSX/top/._a", "pax_global_header"] {
        world.write(format!("packed/{path}"), "A");
    }
    world.sh("tar -cf a.tar -C packed .");
    unpacking(&world, &[&file_source(&world, "a.tar")]);
    assert_eq!(installed(&world), "a=A");
}
