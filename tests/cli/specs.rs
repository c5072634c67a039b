//! Bad input is refused with its place, its cause and a fix, all at once.

use crate::support::{World, assert_transcript};

const VERSION: &str = "[package]\nversion = \"1.0\"\n";

/// Each case is what follows [`VERSION`] in `a.toml`, the faulty line, a part of the cause, and one of the fix.
#[track_caller]
fn assert_refused(cases: &[(&str, usize, &str, &str)]) {
    let world = World::new();
    world.spec("zlib", "[package]\nversion = \"1.2.13\"\n[options]\nshared = true\n");
    world.write("patches/a/fix.patch", "");
    for (text, line, cause, fix) in cases {
        world.spec("a", &format!("{VERSION}{text}\n"));
        let ran = world.run("check").refused().omits("refused for");
        ran.says(&format!("specs/a.toml:{line}:")).says(cause).says(fix);
    }
    assert_transcript();
}

#[test]
fn keys_and_types() {
    assert_refused(&[
        ("licence = \"MIT\"", 3, "unknown key `licence`", "did you mean `license`?"),
        ("[build_dependencies]", 3, "unknown key", "did you mean `build-dependencies`?"),
        ("[[patches]]\nfile = \"fix.patch\"", 3, "unknown key", "did you mean `patch`?"),
        ("cxxflags = []", 3, "unknown key", "belongs in `[build]`"),
        ("[source]\npath = \".\"", 3, "must be a list", "`[[source]]`"),
        ("[build]\nsystem = \"cmak\"", 4, "cannot be \"cmak\"", "did you mean `cmake`?"),
        ("[build]\nsystem = \"make\"\ncflags = \"-O2\"", 5, "must be a list", "[\"-O2\"]"),
        ("[dependencies]\nzlib = 1.2", 4, "is a float", "\"1.2\" in quotes"),
        ("[dependencies]\nzlib = \"^1.2\"", 4, "is not a range", ">=12.0, <13"),
        ("[dependencies]\nzlib = { verson = \"*\" }", 4, "unknown key", "`version`"),
        ("[[conflict]]\nwhen = { zlib = \"*\" }", 3, "has no `reason`", "add `reason"),
        ("[resources]\ncuda-memory = 6", 3, "1 MiB", "6GiB"),
        ("description = \"a\\u0000b\"", 3, "NUL", "remove it"),
        ("<<<<<<< HEAD", 3, "invalid TOML", "merge conflict"),
        ("license\u{a0}= \"MIT\"", 3, "invalid TOML", "no-break space"),
    ]);
}

#[test]
fn names_ranges_and_conditions() {
    assert_refused(&[
        ("[dependencies]\nzlip = \"*\"", 4, "no package `zlip`", "did you mean `zlib`?"),
        (
            "[dependencies]\nzlib = \">=1.3\"",
            4,
            "needs zlib >=1.3, and the stack has 1.2.13",
            "move zlib",
        ),
        ("[dependencies]\na = \"*\"", 4, "cycle: a -> a", "remove one"),
        (
            "[dependencies]\nzlib = { options = { shared = false } }",
            4,
            "with shared = false",
            "--set zlib.shared=false",
        ),
        (
            "[dependencies]\nzlib = { when = { zlib = \"*\" } }",
            4,
            "options, cpu and glibc only",
            "declare an option",
        ),
        (
            "[[test]]\nname = \"t\"\nrun = \"\"\nwhen = { options.gpu = true }",
            6,
            "no option `gpu`",
            "declare it",
        ),
        ("[[conflict]]\nwhen = { cpu = \"arm\" }\nreason = \"\"", 4, "not a CPU", "aarch64"),
        (
            "[[conflict]]\nwhen = { a = \"<2\" }\nreason = \"too old\"",
            4,
            "a 1.0: too old",
            "avoid a <2",
        ),
    ]);
}

#[test]
fn sources_and_patches() {
    let unpack = "[build]\nsystem = \"unpack\"\n[[source]]\n";
    assert_refused(&[
        (&format!("{unpack}url = \"https://example.org/a.tgz\""), 5, "no `sha256`", "sha256sum"),
        (
            &format!("{unpack}pypi = \"a.whl\"\nsha256 = \"12\""),
            7,
            "not a SHA-256",
            "64 hex digits",
        ),
        (
            &format!("{unpack}git = \"x\"\ncommit = \"v1.0\""),
            7,
            "not a full commit id",
            "40 digits",
        ),
        (
            &format!("{unpack}conda = \"a.conda\"\nsha256 = \"{}\"", "0".repeat(64)),
            6,
            "one file",
            "SUBDIR/FILE",
        ),
        (&format!("{unpack}path = \"gone\""), 6, "cannot read the source", "relative to the spec"),
        (
            &format!("{unpack}path = \"zlib.toml\"\ninto = \"../up\""),
            7,
            "leaves its directory",
            "without `..`",
        ),
        (
            "[[patch]]\nfile = \"fox.patch\"",
            4,
            "patches/a/fox.patch does not exist",
            "did you mean `fix.patch`?",
        ),
        ("[[patch]]\nfile = \"../b/x.patch\"", 4, "is outside", "its name alone"),
        ("[[patch]]\nreason = \"none\"", 3, "exactly one of", "`source-file`"),
    ]);
}

#[test]
fn builds_and_templates() {
    let make = "[build]\nsystem = \"make\"\n";
    let inactive = "[options]\nz = false\n[dependencies]\nzlib = { when = { options.z = true } }\n";
    assert_refused(&[
        (
            &format!("{make}args = [\"{{{{verison}}}}\"]"),
            5,
            "unknown template",
            "did you mean `version`?",
        ),
        (&format!("{make}args = [\"{{{{version}}\"]"), 5, "is not closed", "}}"),
        (&format!("{make}args = [\"{{{{zlib.prefix}}}}\"]"), 5, "not a dependency", "zlib = \"*\""),
        (
            &format!("{inactive}{make}args = [\"{{{{zlib.prefix}}}}\"]"),
            9,
            "does not hold",
            "[[build.extra]]",
        ),
        (&format!("{make}cflags = [\"{{{{flags.x}}}}\"]"), 5, "no flag group `x`", "[flags]"),
        (&format!("{make}cflags = [\"{{{{archs.nvcc}}}}\"]"), 5, "the stack has none", "[gpu]"),
        (&format!("{make}cflags = [\"-march=native\"]"), 5, "depends on the machine", "x86-64-v3"),
        (
            &format!("{make}env = {{ CUDAARCHS = \"native\" }}"),
            5,
            "depends on the machine",
            "[gpu]",
        ),
        (&format!("{make}script = \"true\""), 5, "takes no `script`", "post-install"),
        ("[build]\nsystem = \"script\"", 3, "needs a `script`", "add script"),
        ("[env]\nset = { DATA = \"{{src}}\" }", 4, "only during the build", "{{prefix}}"),
        ("[env]\nset = { \"A;B\" = \"\" }", 4, "environment variable", "letters"),
    ]);
}

#[test]
fn every_problem_comes_in_one_run() {
    let world = World::new();
    world.stack("defualt = [\"a\"]\n[gpu]\narchs = [\"native\"]\n");
    world.spec(
        "a",
        "[package]\nversion = 12.10\nlicence = \"\"\n[dependencies]\nb = \">=2\"\nnope = \"*\"\n",
    );
    world.spec("b", &format!("{VERSION}[dependencies]\nc = \"*\"\n"));
    world.spec("c", &format!("{VERSION}[dependencies]\nb = \"*\"\nbroken = \">=1\"\n"));
    world.spec("broken", "[package\n");
    world.spec("path", "[package]\nversion = \"../x\"\n[[patch]]\nfile = \"gone.patch\"\n");
    world.write("specs/latin.toml", b"[package]\ndescription = \"caf\xe9\"\n");
    world.run("check").refused().says("refused for 11 errors");
    assert_transcript();
}

#[test]
fn a_fault_refuses_only_the_plans_that_need_its_spec() {
    let world = World::new();
    world.spec("good", VERSION);
    world.spec("bad", "not TOML");
    world.spec(".#good", "an editor's lock");
    world.script("user", &["bad"], "true");
    world.run("check good").ok();
    world.run("plan user").refused().says("specs/bad.toml:1");
    world.run("plan god").refused().says("did you mean `good`?");
    world.run("plan good --set good.x=1").refused().says("good has no option `x`");
    assert_transcript();
}

#[test]
fn a_condition_sees_what_the_package_is_built_with() {
    let world = World::new();
    let rule = |when: &str| format!("[[conflict]]\nwhen = {{ {when} }}\nreason = \"seen\"\n");
    for name in ["deep", "tool", "apart"] {
        world.spec(name, VERSION);
    }
    world.spec(
        "mid",
        &format!("{VERSION}[dependencies]\ndeep = \"*\"\n[build-dependencies]\ntool = \"*\"\n"),
    );
    world.stack("[gpu]\narchs = [70, 90]\n");
    for (when, holds) in [
        ("deep = \"1\"", true),
        ("deep = \"1\", mid = \">1\"", false),
        ("tool = \"*\"", false),
        ("apart = \"*\"", false),
        ("archs = \"<7.5\"", true),
        ("archs = \">90\"", false),
        ("cpu = \"ppc64le\"", false),
    ] {
        world.spec("top", &format!("{VERSION}[dependencies]\nmid = \"*\"\n{}", rule(when)));
        world.run("check").exits(if holds { 2 } else { 0 });
    }
    world.stack(&rule("apart = \"*\", tool = \"*\""));
    world.run("check").refused().says("apart 1.0 with tool 1.0: seen");
    world.append("specs/stack.toml", "severity = \"warning\"\n");
    world.run("check").ok().says("warning");
}

#[test]
fn templates_options_and_overlays_reach_the_build() {
    let world = World::new();
    world.stack("[gpu]\narchs = [80, 90]\n[flags]\ngroup = [\"-DA\", \"-DB\"]\n[options.a]\nlevel = 2\nword = \"base\"\n");
    world.spec("dep", VERSION);
    world.spec(
        "a",
        r#"[package]
version = "1.2.3"
[options]
level = 1
word = ""
on = false
[dependencies]
dep = "*"
[build]
system = "script"
cflags = ["{{flags.group}}"]
script = """
echo "{{version.major-minor}} {{dep.version}} {{options.level}} {{options.word}} {{archs.torch}}" > {{prefix}}/out
echo $CFLAGS '{{1, 2}} {{'{{'}}x}}' >> $PREFIX/out
test {{dep.prefix}} = $DEP_ROOT
"""
[[build.extra]]
when = { options.on = true }
cflags = ["-DON"]
"#,
    );
    world.write(
        "specs/over/stack.toml",
        "[stack]\nextends = \"..\"\n[options.a]\nword = \"over\"\n",
    );
    world.write("specs/over/dep.toml", "[package]\nversion = \"2.0\"\n");
    let prefix = world.build("a --stack specs/over --set a.on=true").field("a", "prefix");
    assert_eq!(
        world.read(format!("{prefix}/out")),
        "1.2 2.0 2 over 8.0;9.0+PTX\n-DA -DB -DON {{1, 2}} {{x}}\n"
    );

    world.stack("extends = \"over\"\n");
    world.run("check").refused().says("the stack extends itself");
}

#[test]
fn build_tools_may_be_built_with_the_hosts() {
    let world = World::new();
    let cmake = "[build]\nsystem = \"cmake\"\n";
    world.spec("cmake", &format!("{VERSION}[dependencies]\nzlib = \"*\"\n{cmake}"));
    for name in ["zlib", "ninja", "app"] {
        world.spec(name, &format!("{VERSION}{cmake}"));
    }
    assert_eq!(
        world.run("plan --json app").ok().each("state"),
        "zlib=build cmake=build ninja=build app=build"
    );
}

#[test]
fn a_deep_chain_and_an_oversized_file_are_no_trouble() {
    let world = World::new();
    world.spec("p0", VERSION);
    for index in 1..5000 {
        let rule = "[[conflict]]\nwhen = { p0 = \">1\" }\nreason = \"\"\n";
        world.spec(
            &format!("p{index}"),
            &format!("{VERSION}[dependencies]\np{} = \"*\"\n{rule}", index - 1),
        );
    }
    world.spec("big", &"#".repeat(1 << 21));
    world.run("check p4999").ok().prints("5000 specs");
    world.run("check big").refused().says("larger than 1 MiB");
}

#[test]
fn the_site_config_has_the_same_errors() {
    let world = World::new();
    world.config("[limits]\njbos = 2\nmemory = 8\n");
    world.run("check").refused().says("config.toml:2").says("did you mean `jobs`?").says("6GiB");
    assert_transcript();
}
