//! The results of compiles travel with a release, and a changed package compiles only what changed.

use super::*;

pub const CACHE: &str = "--cache repo --trust key.pub";
const SCRIPT: &str = "script = '''\nfor file in *.c; do $CC -MD -c $file; done\n\
                      mkdir $PREFIX/bin; $CC *.o -o $PREFIX/bin/sum'''\n";

fn set(world: &World, name: &str, value: u32) {
    world.write(format!("specs/sum/{name}.c"), format!("int {name}(void) {{ return {value}; }}\n"));
}

/// A stack whose `sum` has three files, and prints `a() + b()`.
pub fn add_sum(world: &World) {
    let main = "int printf(const char*, ...), a(void), b(void);\nint main() { printf(\"%d\", a() + b()); }\n";
    world.project("sum", "script", &[], &[("main.c", main)]);
    world.append("specs/sum.toml", SCRIPT);
    set(world, "a", 1);
    set(world, "b", 2);
    world.run("keygen key").ok();
    world.sh("git init -q; mkdir -p patches");
}

fn built_sum() -> World {
    let world = World::new();
    add_sum(&world);
    commit_and_build(&world);
    world
}

pub fn released_sum() -> World {
    let world = built_sum();
    release(&world, "r1").ok();
    world
}

/// Another user, with an empty compile cache, whose specs come from `script`. `$P` is the publisher's directory.
fn user_with(publisher: &World, script: &str) -> World {
    let mut user = user_of(publisher);
    user.env.clear();
    user.sh(&format!("P={}; {script}", publisher.dir.display()));
    user
}

/// One who has a copy of the specs with no history, and has changed one file.
pub fn patcher(publisher: &World) -> World {
    let user = user_with(publisher, "cp -r $P/specs .");
    set(&user, "a", 10);
    user
}

fn pack_result(published: Ran) -> serde_json::Value {
    published.ok().package("sum")["pack"]["result"].clone()
}

/// The archive of the only pack in `repo`.
pub fn pack_file(world: &World) -> PathBuf {
    let files = files_under(&world.path("repo/packs"));
    let file = files.iter().find(|file| file.extension().is_some_and(|it| it == "json")).unwrap();
    let manifest: serde_json::Value = serde_json::from_str(&world.read(file)).unwrap();
    world.path(format!("repo/archives/{}.tar.zst", manifest["archive"]["sha256"].as_str().unwrap()))
}

#[test]
fn a_patch_to_a_release_compiles_one_file_and_gives_the_same_bytes() {
    let world = World::with_cmake();
    crate::systems::cmake_pair(&world);
    world.sh("$GPUDIST keygen key; git init -q; mkdir patches");
    // ninja only shows a warning, so this file is not compiled for it.
    world.append("specs/app/main.c", "#warning only shown\n");
    commit_and_build(&world);
    release(&world, "r1").ok();

    let user = user_with(
        &world,
        "cp -a $P/tools .; $GPUDIST checkout r1 mine --from repo --trust key.pub",
    );
    let build = |arguments: &str| user.build(&format!("--stack mine/specs {arguments}"));
    user.replace("mine/specs/calc/add.c", "a + b", "a + b + ONE");
    user.write("mine/specs/calc/one.h", "#define ONE 1\n");
    user.sh("sed -i '1i #include \"one.h\"' mine/specs/calc/add.c");
    let built = build(CACHE).says("using the pack of calc").says("using the pack of app");
    assert_eq!(built.compiles(), (1, 2));
    assert_eq!(user.sh("$GPUDIST --stack mine/specs run -- app"), "6");
    assert_eq!(build("--root other --no-compile-cache").each("tree"), built.each("tree"));
}

#[test]
fn the_nearest_published_build_is_chosen() {
    let world = released_sum();
    let first = world.hash("sum")[..12].to_owned();
    world.sh("git branch old");
    set(&world, "b", 3);
    commit_and_build(&world);
    world.run("push --to repo --key key").ok();
    let second = world.hash("sum")[..12].to_owned();
    world.replace("specs/sum.toml", "1.0", "2.0");
    set(&world, "b", 4);
    commit_and_build(&world);
    release(&world, "r2").ok();
    let third = world.hash("sum")[..12].to_owned();

    // More commits than are read at first, none of them published.
    let commits =
        "for n in 1 2 3 4; do echo $n > specs/sum/notes; git add specs; git commit -qm $n; done";
    let clone = |options: &str| {
        format!("git clone -q {options} file://$P it; cd it; {commits}; mv .git specs ..")
    };
    let checkout =
        "$GPUDIST checkout r1 it --from repo --trust key.pub; mv it/specs it/.gpudist* .";
    let shallow = format!("{}; cd ..; git rev-parse HEAD > .git/shallow", clone("-b old"));
    let new_version = "cp -r $P/specs .; sed -i s/2.0/3.0/ specs/sum.toml";
    for (script, hash, compiles, sum) in [
        (clone("-b old").as_str(), &first, (1, 2), "12"),
        (checkout, &first, (1, 2), "12"),
        (&shallow, &second, (2, 1), "12"),
        (new_version, &third, (1, 2), "14"),
    ] {
        let user = user_with(&world, script);
        set(&user, "a", 10);
        assert_eq!(user.build(CACHE).says(hash).compiles(), compiles, "{script}");
        assert_eq!(user.sh("$GPUDIST run -- sum"), sum);
    }
}

#[test]
fn a_pack_is_fetched_once_and_only_to_build() {
    let world = released_sum();
    let user = user_with(&world, "cp -r $P/specs .");
    assert_eq!(user.build(CACHE).omits("the pack").each("result"), "sum=downloaded");
    user.config(
        "[remote]\ncaches = [\"repo\"]\ntrust = [\"../../../key.pub\"]\n"
            .replace("repo", world.path("repo").to_str().unwrap())
            .as_str(),
    );
    user.run("verify --rebuild sum").ok().omits("the pack");
    assert!(crate::compile_cache::attempts(&user).len() >= 3);
    set(&user, "a", 5);
    assert_eq!(user.build("--no-compile-cache").omits("the pack").compiles(), (3, 0));

    user.run("dev start sum work").ok();
    user.write("work/a.c", "int a(void) { return 7; }\n");
    assert_eq!(user.build("").says("using the pack of sum").compiles(), (1, 2));
    user.run("dev stop sum").ok();
    fs::remove_file(pack_file(&world)).unwrap();
    set(&user, "a", 8);
    assert_eq!(user.build("").omits("the pack").compiles(), (1, 2));

    let late = patcher(&world);
    assert_eq!(late.build(CACHE).says("the pack of sum cannot be downloaded").compiles(), (3, 0));
}

#[test]
fn no_source_text_travels_and_a_lost_warning_decides_nothing() {
    let world = World::new();
    add_sum(&world);
    world.write("specs/sum/warned.c", "#warning in_a_warning\nint warned; /* in_a_comment */\n");
    world.write("specs/sum/big.h", "#define in_a_macro 1\nint in_a_header(void);\n");
    world.write(
        "specs/sum/text.txt",
        "#include \"big.h\"\nstatic inline int in_a_source(void) { return 1; }\n",
    );
    let more = "$CC -c big.h; $CC -E -xc text.txt > /dev/null; $CC -E -xc text.txt -o text.d\n\
                $CC -save-temps -xc -c text.txt -o kept.out; $CC -S -fverbose-asm a.c\n\
                said=$($CC -c warned.c -o /tmp/asked.o 2>&1); echo ${#said} > $PREFIX/piped\n\
                $CC -c warned.c -o /tmp/filed.o 2> said; wc -c < said > $PREFIX/filed\nfor file";
    world.replace("specs/sum.toml", "for file", more);
    commit_and_build(&world);
    release(&world, "r1").ok();
    let pack = zstd::decode_all(fs::File::open(pack_file(&world)).unwrap()).unwrap();
    let pack = String::from_utf8_lossy(&pack);
    assert!(pack.contains("warned.o") && pack.contains("asked.o"));
    for text in ["in_a_", "gpch", "return 1"] {
        assert!(!pack.contains(text), "the pack holds {text}");
    }

    let user = patcher(&world);
    // The three that do not travel, the two whose warnings are read, and the one that changed.
    assert_eq!(user.build(CACHE).compiles(), (6, 3));
    for file in ["piped", "filed"] {
        assert_eq!(
            user.read(user.prefix("sum").join(file)),
            world.read(world.prefix("sum").join(file))
        );
    }
}

#[test]
fn the_users_of_a_precompiled_header_travel_without_it() {
    let world = World::new();
    add_sum(&world);
    world.write("specs/sum/all.h", "#include <stddef.h>\n#define B 2\n");
    world.write("specs/sum/b.c", "int b(void) { return B; }\n");
    // With the header gone, only its precompiled form can serve.
    world.replace("specs/sum.toml", "for file", "$CC -c all.h; rm all.h; for file");
    world.replace("specs/sum.toml", "-MD", "-include all.h");
    commit_and_build(&world);
    release(&world, "r1").ok();
    let user = patcher(&world);
    assert_eq!(user.build(CACHE).compiles(), (2, 2));
    user.replace("specs/sum/all.h", "B 2", "B 3");
    assert_eq!(user.build(CACHE).compiles(), (4, 0));
    assert_eq!(user.sh("$GPUDIST run -- sum"), "13");
}

#[test]
fn a_pack_is_published_however_the_build_came_about() {
    let mut world = World::new();
    add_sum(&world);
    world.script("first", &[], "echo 1 > $PREFIX/file");
    world.replace("specs/sum.toml", "[dependencies]", "[dependencies]\nfirst = \"*\"");
    world.build("--root another");
    assert_eq!(world.build("").compiles(), (0, 3));
    world.replace("specs/first.toml", "echo", "echo ");
    assert_eq!(world.build("").field("sum", "result"), "reused");
    world.sh("rm -r home/.cache; $GPUDIST gc");
    world.config(&format!("upstream = {:?}\n", world.root));
    let upstream = std::mem::replace(&mut world.root, world.dir.join("on top"));
    assert_eq!(pack_result(world.run("push --to repo --key key --json")), "uploaded");
    assert_eq!(patcher(&world).build(CACHE).compiles(), (1, 2));

    // One who only downloaded the package passes its pack on.
    let manager = user_with(&world, "cp -r $P/specs $P/key .");
    manager.build(CACHE);
    manager.run("push --to public --key key").ok().prints("no pack for first, sum");
    let passed_on = manager.run(&format!("push --to public --key key --json {CACHE}"));
    assert_eq!(pack_result(passed_on), "uploaded");
    let arguments = format!("--cache {} --trust key.pub", manager.path("public").display());
    assert_eq!(patcher(&world).build(&arguments).compiles(), (1, 2));

    world.root = upstream;
    world.config("");
    world.sh("rm -r specs; $GPUDIST gc");
    assert_eq!(world.sh("ls root/compiled"), "");
}

#[test]
fn releasing_again_adds_a_pack_that_was_withheld_or_lost() {
    let world = built_sum();
    assert!(pack_result(release(&world, "r1 --no-packs")).is_null());
    assert!(!world.path("repo/packs").exists());
    assert_eq!(patcher(&world).build(CACHE).omits("the pack").compiles(), (3, 0));
    assert_eq!(pack_result(release(&world, "r1")), "uploaded");
    assert_eq!(pack_result(release(&world, "r1")), "present");
    world.write(pack_file(&world), "damaged");
    assert_eq!(pack_result(release(&world, "r1")), "uploaded");
    assert_eq!(patcher(&world).build(CACHE).compiles(), (1, 2));
}

#[test]
fn publishers_at_once_leave_a_pack_for_each_key() {
    let world = built_sum();
    world.run("keygen second").ok();
    std::thread::scope(|scope| {
        for key in ["key", "key", "key", "second"] {
            scope.spawn(|| world.run(&["push --to repo --key", key].join(" ")).ok());
        }
    });
    world.run("keygen stranger").ok();
    for (key, compiles) in [("key", (1, 2)), ("second", (1, 2)), ("stranger", (3, 0))] {
        let user = patcher(&world);
        user.write("key.pub", world.read(format!("{key}.pub")));
        assert_eq!(user.build(CACHE).compiles(), compiles);
    }
}

#[test]
fn a_package_that_is_not_redistributable_or_is_marked_has_no_pack() {
    let world = built_sum();
    // No hash covers this, so the root still holds the results of the build.
    world.replace("specs/sum.toml", "[package]", "[package]\nredistributable = false");
    world.run("push --to repo --key key").ok();
    world.run("release r1 --to repo --key key --allow uncommitted,local-sources").ok();
    world.sh("git checkout -q specs; $GPUDIST dev start sum work; $GPUDIST build");
    world.run("release r2 --to repo --key key --allow dev").ok();
    assert!(!world.path("repo/packs").exists());
}
