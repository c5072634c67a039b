//! What gpudist 0.1.0 stored opens whole. `tests/fixtures/0.1.0/README.md` describes it.

use std::fs;

use serde_json::{Value, json};

use super::{assert_pinned, digests::RAISE_THE_SCHEME};
use crate::support::{CHECKOUT, GPUDIST, Ran, World, needs, sha256_of};

const APP_SAYS: &str = "vendor says 42\nhello, patched\n";

/// A copy of the stored directory, which commands see at `/srv`, where it was made.
struct Stored(World);

impl Stored {
    fn new() -> Self {
        let world = World::new();
        let archive = format!("{CHECKOUT}/tests/fixtures/0.1.0/stored.tar.gz");
        world.sh(&format!("rm -r specs; tar --no-same-owner -xpf '{archive}'"));
        Self(world)
    }

    /// A shell command in `/srv`, in a mount namespace of its own.
    fn sh(&self, script: &str) -> Ran {
        let script = format!("mount --bind . /srv; cd /srv; {script}");
        let mut command = self.0.program("unshare");
        command.args(["--map-root-user", "--mount", "bash", "-euc", &script]);
        command.envs([("HOME", "/srv/home"), ("GPUDIST_ROOT", "/srv/root"), ("GPUDIST", GPUDIST)]);
        Ran::of(&mut command)
    }

    fn run(&self, arguments: &str) -> Ran {
        self.sh(&format!("exec \"$GPUDIST\" {arguments}"))
    }

    /// With the stack that the host's compiler builds.
    fn in_stack(&self, arguments: &str) -> Ran {
        self.run(&format!("--stack stack/specs {arguments}"))
    }

    fn install(&self, release: &str, more: &str) -> Ran {
        self.run(&format!("install {release} --from repo --trust key.pub --offline --json {more}"))
    }

    #[track_caller]
    fn assert_app_works(&self, arguments: &str) {
        self.run(&format!("--release unpacked {arguments} verify")).ok();
        let said = self.run(&format!("--release unpacked {arguments} run -- app")).ok().stdout;
        assert_eq!(said, APP_SAYS);
    }
}

#[test]
fn a_release_installs_runs_verifies_and_survives_gc() {
    let stored = Stored::new();
    for sandbox in ["auto", "off"] {
        stored.0.config(&format!("sandbox = \"{sandbox}\"\n"));
        let root = &format!("--root new-{sandbox}");
        let installed = stored.install("unpacked", root).ok();
        for remade in ["vendor", "vendor-dnn", "vendor-installer"] {
            assert_eq!(installed.field(remade, "result"), "built");
        }
        stored.run(&format!("gc {root}")).ok();
        stored.assert_app_works(root);
        let script = format!("env -i {}/bin/vendor-script", installed.field("vendor", "prefix"));
        stored.sh(&script).ok().prints("script in /srv/new-");
    }
    stored.run("--release unpacked --root new-auto test app").ok().prints("runs");
    stored.run("checkout unpacked copy --root new-auto").ok();
    stored.sh("diff -r released/specs copy/specs; diff -r released/patches copy/patches").ok();
}

/// Those packages write down their variables, settings and command lines, so their signed trees
/// hold every one of them.
#[test]
fn what_a_release_compiles_is_given_what_it_was_given_then() {
    let stored = Stored::new();
    let installed = stored.install("compiled", "--root new").ok();
    for remade in ["cuda", "vendor-cmake", "vendor-compiled"] {
        assert_eq!(installed.field(remade, "result"), "built");
    }
    stored.run("--release compiled --root new verify").ok();
}

/// The stored sources are fixed inputs of every kind, with ELF files that get run paths.
#[test]
fn todays_unpacking_gives_the_known_trees_and_a_new_release_of_them_installs() {
    let stored = Stored::new();
    stored.0.replace("released/specs/stack.toml", "\"gcc\"", "\"host\"");
    let stack = "--stack released/specs --root new --offline --json vendor-dnn vendor-installer";
    let trees = stored.run(&format!("build {stack}")).ok().each("tree");
    let lines: String = trees.split(' ').map(|it| it.replace('=', " ") + "\n").collect();
    assert_pinned("unpacked-trees.txt", &lines, RAISE_THE_SCHEME);

    stored.run("keygen mine").ok();
    let publish = "release new --to repo --key mine --allow uncommitted,local-sources";
    stored.run(&format!("{publish} {stack}")).ok().omits("must build");
    assert_eq!(stored.install("new", "--trust mine.pub --root user").ok().each("tree"), trees);
}

#[test]
fn a_root_keeps_its_releases_and_builds() {
    let stored = Stored::new();
    let built_before =
        "for hello in root/test/external/hello/*/bin/hello; do env -i $hello; done | sort";
    assert_eq!(stored.sh(built_before).ok().stdout, "hello, edited\nhello, patched\n");
    assert!(!stored.install("unpacked", "").ok().each("result").contains("built"));
    stored.assert_app_works("--root elsewhere --upstream root");
    stored.run("export sbom --release unpacked").ok().prints("vendor-dnn");
    stored.in_stack("gc").ok();
    assert_eq!(stored.sh(built_before).ok().stdout, "hello, edited\nhello, patched\n");
    stored.assert_app_works("");
    stored.run("--release compiled verify").ok();

    stored.sh("f=$(echo root/el8*/external/vendor/*/share/notice); chmod u+w $f; echo x > $f").ok();
    stored.run("--release unpacked verify --repair").failed();
    assert_eq!(stored.install("unpacked", "").ok().field("vendor", "result"), "built");
    stored.assert_app_works("");

    // Its build directories give way to new ones.
    stored.in_stack("dev stop words").ok();
    stored.0.replace("stack/specs/broken.toml", "false", "true");
    stored.0.replace("stack/specs/hello.toml", "version = \"1\"", "version = \"2\"");
    stored.in_stack("why hello").ok().prints("version");
    stored.in_stack("build hello broken").ok();
    stored.in_stack("run -- hello").ok().prints("hello, patched");
}

#[test]
fn history_and_the_last_build_are_used() {
    let stored = Stored::new();
    stored.0.replace("stack/specs/hello.toml", "version = \"1\"", "version = \"2\"");
    let estimate = |arguments: &str| {
        stored.in_stack(&format!("plan --json {arguments}")).ok().omits("warning").json()["estimate"]
            .clone()
    };
    assert_eq!(estimate("--root new"), Value::Null);
    assert_ne!(estimate(""), Value::Null);
    stored.0.config("[limits]\nhistory = \"/srv/root/state/history.json\"\n");
    assert_ne!(estimate("--root new"), Value::Null);
    stored.in_stack("report --output page.html").ok();
    assert!(stored.0.read("page.html").contains("words.c"));
}

#[test]
fn a_dev_tree_builds_and_exports() {
    let stored = Stored::new();
    stored.in_stack("build").ok().omits("warning");
    stored.in_stack("run -- hello").ok().prints("hello, edited");
    stored.in_stack("dev export words").ok();
    stored.in_stack("dev stop words").ok().omits("warning");
    assert_eq!(fs::read_dir(stored.0.path("stack/patches/words")).unwrap().count(), 2);
    assert_eq!(stored.in_stack("build --json").ok().field("words", "marks"), "[]");
    stored.in_stack("run -- hello").ok().prints("hello, edited");
}

/// Another scheme or host compiler asks for other hashes, so the old entry is signed again under
/// today's. Its format, record and archive stay as they were.
#[test]
fn a_binary_cache_serves_its_entries_and_takes_new_ones() {
    needs(&["minisign"]);
    let stored = Stored::new();
    let world = &stored.0;
    let hash = stored.in_stack("plan --json --root new").ok().field("words", "hash");
    let old = world.sh("grep -l '\"name\": \"words\"' cache/cache/*/*.json");
    let mut manifest: Value = serde_json::from_str(&world.read(&old)).unwrap();
    let key = stored.run("keygen mine --json").ok().json()["id"].clone();
    manifest["subject"] = json!({ "package": hash });
    manifest["packages"][0]["record"]["hash"] = json!(hash);
    manifest["key"] = key.clone();
    let digest = sha256_of(manifest.to_string().as_bytes());
    let file = world.write(format!("cache/cache/{hash}/{digest}.json"), manifest.to_string());
    world.sh(&format!("minisign -S -c 'signature from gpudist' -s mine -m {}", file.display()));
    let pointer = format!(r#"{{"format":1,"platform":"test","key":{key},"manifest":"{digest}"}}"#);
    world.write(format!("cache/cache/{hash}/1"), pointer + "\n");

    let arguments = "--json --root new --cache cache --trust key.pub --trust mine.pub";
    let built = stored.in_stack(&format!("build {arguments}")).ok();
    assert_eq!(built.field("words", "result"), "downloaded");
    assert_eq!(built.field("words", "tree"), manifest["packages"][0]["record"]["tree"]);
    stored.in_stack("run --root new -- hello").ok().prints("hello, patched");
    stored.in_stack("push --root new --to cache --key mine").ok();
}
