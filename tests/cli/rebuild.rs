//! Early cutoff, `why`, `--keep-dependents`, `verify` and `shell`.

use serde_json::json;

use crate::{sandbox::library_and_program, support::World};

fn chain() -> World {
    let world = World::new();
    world.script("base", &[], "echo one > $PREFIX/file");
    world.script("mid", &["base"], "cp $BASE_ROOT/file $PREFIX; echo $BASE_ROOT > $PREFIX/uses");
    world.script("top", &["mid"], "cp $MID_ROOT/file $PREFIX; touch $PREFIX/top");
    world.build("");
    world
}

#[test]
fn dependents_of_an_identical_tree_are_reused_under_their_new_hashes() {
    let world = chain();
    let before = world.hash("top");
    world.script("base", &[], "printf 'one\\n' > $PREFIX/file");
    assert_eq!(world.build("").each("result"), "base=built mid=reused top=reused");
    assert_ne!(world.hash("top"), before);
    assert_eq!(
        world.read(world.prefix("mid").join("uses")).trim(),
        world.prefix("base").to_str().unwrap()
    );
    world.script("base", &[], "echo two > $PREFIX/file");
    assert_eq!(world.build("").each("result"), "base=built mid=built top=built");
}

#[test]
fn why_gives_the_field_and_the_path() {
    let world = chain();
    assert_eq!(world.run("why top").ok().stdout, "top is installed and up to date\n");
    world.replace("specs/base.toml", "1.0", "1.1");
    let expected =
        "top needs a build\n\nbase changed\n  version: 1.0 -> 1.1\n  path: base -> mid -> top\n";
    assert_eq!(world.run("why top").ok().stdout, expected);
    let cause = &world.run("why top --json").ok().json()["causes"][0];
    assert_eq!(cause["fields"], json!([{ "field": "version", "old": "1.0", "new": "1.1" }]));
    assert_eq!(
        world.run("plan --json").ok().each("change"),
        "base=direct mid=inherited top=inherited"
    );
    world.run("plan").ok().prints("direct: version").prints("inherited from mid");

    // The baseline is what was last in use, and not what was last compiled.
    world.build("");
    world.replace("specs/base.toml", "1.1", "1.0");
    world.build("");
    world.replace("specs/base.toml", "1.0", "1.2");
    world.run("why base").ok().prints("version: 1.0 -> 1.2");
}

#[test]
fn kept_dependents_use_the_new_library_and_satisfy_no_clean_build() {
    let world = library_and_program();
    world.build("");
    world.replace("specs/answer.toml", "42", "43");
    let kept = world.build("answer --keep-dependents");
    assert_eq!(kept.each("result"), "answer=built ask=reused");
    assert_eq!(kept.each("marks"), r#"answer=[] ask=["kept"]"#);
    world.run("run ask -- ask").ok().prints("43 ");
    assert_eq!(world.build("").each("result"), "answer=installed ask=built");
}

#[test]
fn verify_names_damage_and_repairs_it() {
    let world = chain();
    world.run("verify").ok().prints("mid: intact");
    world.sh("cd $($GPUDIST path mid); chmod +w *; echo evil > file; rm uses; touch extra");
    let ran = world.run("verify").failed().prints("base: intact");
    ran.prints("mid: damaged").prints("changed file").prints("missing uses").prints("added extra");
    world.run("verify --repair").ok();
    assert_eq!(world.read(world.prefix("mid").join("file")), "one\n");
}

#[test]
fn verify_names_every_added_file_and_only_bytecode_is_no_damage() {
    let world = World::new();
    world.script("a", &[], "mkdir $PREFIX/lib; touch $PREFIX/lib/m.py");
    world.build("");
    let add = |path: &str| world.write(world.prefix("a").join(path), "");
    add("lib/__pycache__/m.cpython-311.pyc");
    world.run("verify").ok().stdout_is(snapbox::str![[r#"
a: intact
  Python's bytecode adds 2 paths, which --json names

"#]]);
    let added =
        ["lib/lib__pycache__.so", "lib/m.pyc", ".gpudist/x", "x/__pycache__/m.cpython-3.pyc"];
    added.into_iter().for_each(|path| _ = add(path));
    for name in ["m.so", "m.pyc", "other.cpython-311.pyc", "in/m.cpython-311.pyc"] {
        add(&format!("lib/__pycache__/{name}"));
    }
    world.run("verify").failed().stdout_is(snapbox::str![[r#"
a: damaged; `gpudist verify --repair` makes it again
  added lib/__pycache__/in
  added lib/__pycache__/in/m.cpython-311.pyc
  added lib/__pycache__/m.pyc
  added lib/__pycache__/m.so
  added lib/__pycache__/other.cpython-311.pyc
  added lib/lib__pycache__.so
  added lib/m.pyc
  added x
  added x/__pycache__/m.cpython-3.pyc
  added .gpudist/x
  Python's bytecode adds 3 paths, which --json names

"#]]);
}

#[test]
fn a_tree_that_was_edited_through_its_prefix_is_not_reused() {
    let world = chain();
    world.sh("cd $($GPUDIST path top); chmod +w file; echo two > file; rm -r $PWD");
    assert_eq!(world.build("").field("top", "result"), "built");
    assert_eq!(world.read(world.prefix("top").join("file")), "one\n");
}

#[test]
fn verify_rebuild_names_what_differs_and_why() {
    let world = library_and_program();
    world.script("clock", &[], "cd $PREFIX; echo built at $(date +%T.%N) > stamp; echo x$RANDOM$RANDOM > seed; echo same > same");
    world.build("");
    world
        .run("verify --rebuild ask")
        .ok()
        .prints("ask: intact, and a new build gave the same bytes");
    let ran = world.run("verify --rebuild clock").failed().omits("changed same");
    ran.prints("changed stamp: likely a timestamp").prints("changed seed: likely a random value");
    world.run("verify clock").ok();
}

#[test]
fn shell_enters_a_failed_build_where_its_step_can_be_run_again() {
    let world = chain();
    world.script(
        "broken",
        &["base"],
        "echo left > $BUILD/trace; test -e $SRC/fixed; cat $BASE_ROOT/file",
    );
    world.run("build").failed().says("gpudist shell broken");
    world.run("shell broken -- gpudist-script").failed();
    world.run("shell broken -- cat ../build/trace").ok().prints("left");
    assert_eq!(
        world.sh("echo 'touch fixed; gpudist-script; echo $SRC' | $GPUDIST shell broken"),
        "one\n/gpudist/src"
    );
}

#[test]
fn an_interactive_shell_gives_the_terminal_back() {
    let world = chain();
    let session = "'$GPUDIST shell base; read -r word; echo after: $word'";
    let shown =
        world.sh(&format!("printf 'exit\\nstill-here\\n' | script -qec {session} /dev/null"));
    assert!(shown.contains("(base) src$") && shown.contains("after: still-here"), "{shown}");
}

#[test]
fn shell_unpacks_a_package_that_kept_no_directory() {
    let world = World::new();
    world.project("lib", "script", &[], &[("source", "text")]);
    world.append("specs/lib.toml", "script = 'touch made'\n");
    world.build("");
    assert_eq!(world.run("shell lib -- ls").ok().stdout, "source\n");
    world.replace("specs/lib.toml", "made", "kept");
    world.build("--keep-build");
    assert_eq!(world.run("shell lib -- ls").ok().stdout, "kept\nsource\n");
}

#[test]
fn nothing_is_built_from_a_dependency_that_was_edited() {
    let world = chain();
    world.sh("file=$($GPUDIST path base)/file; chmod u+w $file; echo edited >> $file");
    world.script("other", &["base"], "cp $BASE_ROOT/file $PREFIX");
    world.run("build other").failed().says("the files of base have changed since it was built");
    world.run("verify --repair other").ok();
    assert_eq!(world.read(world.prefix("other").join("file")), "one\n");
}

#[test]
fn static_libraries_do_not_keep_the_time_of_their_build() {
    let world = World::new();
    let script = "echo 'int f(void) { return 0; }' | cc -xc -c - -o a_long_name_for_a_member.o
                  printf odd > odd; touch -d @$RANDOM odd *.o
                  ar rcU $PREFIX/libtimed.a odd *.o
                  echo 'GROUP(libtimed.a)' > $PREFIX/script.a; chmod -w $PREFIX/*.a";
    world.script("a", &[], script);
    world.build("");
    world.run("verify --rebuild").ok();
    world.sh("echo 'int f(void); int main(void) { return f(); }' | cc -xc - -L$($GPUDIST path a) -ltimed");
    assert_eq!(world.read(world.prefix("a").join("script.a")), "GROUP(libtimed.a)\n");
}
