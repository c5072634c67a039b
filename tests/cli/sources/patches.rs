//! Patches, ours and a source's own.

use super::{installed, unpacking};
use crate::support::World;

const FIX: &str = "Subject: a fix\n\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n";

fn with_patch(content: &str, keys: &str) -> World {
    let world = World::new();
    world.write("specs/src/f", content);
    world.write("patches/p/fix.patch", FIX);
    unpacking(&world, &["path = \"src\""]);
    world.append("specs/p.toml", &format!("[[patch]]\n{keys}\n"));
    world
}

#[test]
fn a_patch_applies_at_an_offset_however_it_was_saved() {
    let world = with_patch("0\na\nb\nc\n", "file = \"fix.patch\"");
    let hash = world.hash("p");
    world.write("patches/p/fix.patch", format!("\u{feff}{}", FIX.replace('\n', "\r\n")));
    assert_eq!(installed(&world), "f=0 a B c");
    assert_eq!(world.hash("p"), hash);
}

#[test]
fn each_failure_names_the_patch_and_its_kind() {
    for (content, verdict) in [
        ("a\nB\nc\n", "is already applied"),
        ("a\nb\nC\n", "needs fuzz: at its line 5, the lines around the change to f:1 differ"),
        ("a\r\nb\r\nc\r\n", "has other line endings than its file"),
        ("x\n", "does not apply"),
    ] {
        let world = with_patch(content, "file = \"fix.patch\"");
        world.run("build").failed().says(&format!("patch fix.patch {verdict}"));
    }
}

#[test]
fn gits_renames_modes_and_links_apply() {
    let world = with_patch("a\nb\nc\n", "file = \"fix.patch\"");
    world.write("specs/src/old/gone", "gone\n");
    world.sh("ln -s f specs/src/link; cp -a specs/src work; cd work; git init -q; git add -A; git commit -qm old
        git mv f g; chmod +x g; git rm -qr old; ln -sfn g link; : > empty; git add -A; git commit -qm new
        git format-patch -1 --stdout > ../patches/p/fix.patch");
    assert_eq!(installed(&world), "empty= g*=a b c link->g");
}

#[test]
fn a_quilt_series_from_the_source_applies_in_order() {
    let world = with_patch("", "source-file = \"quilt/series\"\ndir = \"sub\"");
    world.write("specs/src/sub/f", "a\nb\nc\n");
    world.write("specs/src/quilt/series", "# ours\nfirst # why\n\n#off\nmore/second -p0\n");
    world.write("specs/src/quilt/first", FIX);
    world.write("specs/src/quilt/more/second", "--- f\n+++ f\n@@ -1,3 +1,3 @@\n a\n-B\n+BB\n c\n");
    assert!(installed(&world).ends_with("sub/f=a BB c"));

    world.write("specs/src/quilt/series", "first\nfirst\n");
    world.run("build").failed().says("patch quilt/first is already applied");
}

#[test]
fn no_patch_writes_outside_the_source() {
    let world = with_patch("", "file = \"fix.patch\"");
    world.sh("mkdir outside; ln -s $PWD/outside specs/src/link");
    let create = |path: &str| format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n");
    let new_link = format!(
        "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+{}\n\\ No newline\n",
        world.path("outside").display()
    );
    for (patch, cause) in [
        (create("../x"), "leaves the source directory"),
        (create("link/x"), "leads to nothing inside the source directory"),
        (new_link + &create("l/x"), "is below a file or a new link"),
    ] {
        world.write("patches/p/fix.patch", patch);
        world.run("build").failed().says(cause);
        assert_eq!(world.sh("ls -A outside"), "");
    }
}

#[test]
fn a_patch_for_another_strip_level_never_lands_on_another_file() {
    let world = with_patch("a\nb\nc\n", "file = \"fix.patch\"");
    world.write("specs/src/sub/f", "a\nb\nc\n");
    world.write("patches/p/fix.patch", FIX.replace("b/f", "sub/f").replace("a/f", "sub/f.orig"));
    world
        .run("build")
        .failed()
        .says("needs a strip level: it may mean sub/f (strip = 0) or f (strip = 1)");
    world.append("specs/p.toml", "strip = 1\n");
    assert_eq!(installed(&world), "f=a B c sub/f=a b c");
    world.replace("specs/p.toml", "strip = 1", "strip = 0");
    assert_eq!(installed(&world), "f=a b c sub/f=a B c");
    world.write("patches/p/fix.patch", FIX);
    world.run("build").failed().says("it applies with strip = 1, and not with 0");
}

#[test]
fn a_patch_to_the_input_of_a_generated_file_takes_effect() {
    let world = World::new();
    let makefile = "made: f\n\tcp f made\ninstall:\n\tcp made $(PREFIX)\n";
    world.project(
        "p",
        "make",
        &[],
        &[("Makefile", makefile), ("f", "a\nb\nc\n"), ("made", "a\nb\nc\n")],
    );
    world.write("patches/p/fix.patch", FIX);
    world.append("specs/p.toml", "[[patch]]\nfile = \"fix.patch\"\n");
    assert_eq!(installed(&world), "made=a B c");
}
