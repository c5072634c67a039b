//! Packages that are not redistributable: what a release holds of them, and how they come back.

use serde_json::{Value, json};

use super::{
    tampering::{assert_rejected, publish_changed},
    *,
};
use crate::support::sha256_of;

/// It is in each of the vendor's files.
const MAKERS_BYTES: &str = "NOT FOR REDISTRIBUTION";

/// The stack has `vendor`, which is a pinned tar file and a patch, and `build` as its `[build]`.
/// Its program needs a run path, and its script another first line.
pub fn with_vendor(build: &str) -> World {
    let world = publisher();
    world.write("v/greeting", "hello\n");
    world.write("v/notice", MAKERS_BYTES);
    world.write("in/packed", format!("packed, {MAKERS_BYTES}"));
    world.write_program("v/bin/script", &format!("#!/gpudist/host/sh\necho {MAKERS_BYTES}\n"));
    world.write("v/words.c", format!("const char *words(void) {{ return \"{MAKERS_BYTES}\"; }}"));
    world.write(
        "main.c",
        "int puts(const char*); const char *words(void); int main() { puts(words()); }",
    );
    let sum = world.sh("mkdir v/lib; cc -shared -fPIC v/words.c -o v/lib/libwords.so
         cc main.c -Lv/lib -lwords -o v/bin/tool; tar -czf v/inner.tar.gz -C in packed
         tar -cf vendor.tar v; sha256sum vendor.tar");
    world.write("patches/vendor/greet.patch", PATCH);
    let (dir, sum) = (world.dir.display(), &sum[..64]);
    let spec = format!(
        "[package]\nversion = \"1\"\nredistributable = false\n[dependencies]\nbase = \"*\"\n\
         [[source]]\nurl = \"file://{dir}/vendor.tar\"\nsha256 = \"{sum}\"\n\
         [[patch]]\nfile = \"greet.patch\"\n[build]\n{build}\n\
         [[waive]]\nfinding = \"glibc\"\nreason = \"The host's compiler built it.\"\n"
    );
    world.spec("vendor", &spec);
    world.script("client", &["vendor"], "cp $VENDOR_ROOT/greeting $PREFIX/seen");
    commit_and_build(&world);
    world
}

fn unpacked_and(post_install: &str) -> World {
    with_vendor(&format!("system = \"unpack\"\npost-install = '{post_install}'"))
}

/// Releases `client`, and returns what `release` said.
fn release_client(world: &World) -> Ran {
    let ran = release(world, "r1 client").ok();
    assert_eq!(ran.each("result"), "base=uploaded vendor=not-redistributable client=uploaded");
    for archive in files_under(&world.path("repo/archives")) {
        let plain = zstd::decode_all(fs::File::open(&archive).unwrap()).unwrap();
        // An assembly writes its bytes as lists of numbers.
        let numbers = json!(MAKERS_BYTES.as_bytes()[..8]).to_string();
        for spelling in [MAKERS_BYTES, numbers.trim_matches(['[', ']'])] {
            assert!(!String::from_utf8_lossy(&plain).contains(spelling), "{}", archive.display());
        }
    }
    ran
}

fn remake_of(world: &World) -> Value {
    manifest(world, "r1")["packages"][1]["remake"].clone()
}

fn assembly_file(world: &World) -> PathBuf {
    let sha256 = &remake_of(world)["assemble"]["archive"]["sha256"];
    world.path(format!("repo/archives/{}.tar.zst", sha256.as_str().unwrap()))
}

#[test]
fn a_tree_that_only_rearranges_its_sources_is_assembled_with_no_step_run() {
    let world = unpacked_and(
        "mv notice moved; cp moved twin; chmod +x twin; : > empty; ln -s $BASE_ROOT base",
    );
    release_client(&world).omits("warning");
    let user = user_of(&world);
    // The result must not rest on the steps, so they are made to fail.
    publish_changed(&world, "r2", |it| {
        it["packages"][1]["record"]["recipe"]["steps"][0]["command"] = json!(["false"]);
    });
    let installed = install(&user, "r2").ok();
    assert_eq!(installed.each("result"), "base=downloaded vendor=built client=downloaded");
    let [vendor, base] = ["vendor", "base"].map(|name| installed.field(name, "prefix"));
    for program in ["tool", "script"] {
        let ran = Ran::of(Command::new(format!("{vendor}/bin/{program}")).env_clear()).ok();
        assert_eq!(ran.stdout.trim(), MAKERS_BYTES);
    }
    assert_eq!(user.read(format!("{vendor}/greeting")), "hello, patched\n");
    assert_eq!(fs::read_link(format!("{vendor}/base")).unwrap(), Path::new(&base));

    let assembly = assembly_file(&world);
    fs::remove_file(&assembly).unwrap();
    assert_rejected(&world, "r1", assembly.file_name().unwrap().to_str().unwrap());
    release(&world, "r1 client").ok().says("restored the assembly of vendor");
    install(&user_of(&world), "r1").ok();

    world.sh("echo changed >> vendor.tar");
    assert_rejected(&world, "r1", "vendor is not redistributable");
}

#[test]
fn files_that_steps_write_are_written_again_and_not_published() {
    let world = unpacked_and("tar -xf inner.tar.gz; echo $PREFIX $BASE_ROOT > paths");
    release_client(&world).omits("warning");
    assert_eq!(remake_of(&world)["assemble"]["runs_steps"], true);
    for sandbox in ["auto", "off"] {
        let user = user_of(&world);
        user.config(&format!("sandbox = \"{sandbox}\"\n"));
        let installed = install(&user, "r1").ok();
        let [vendor, base] = ["vendor", "base"].map(|name| installed.field(name, "prefix"));
        assert_eq!(user.read(format!("{vendor}/paths")), format!("{vendor} {base}\n"));
        assert_eq!(user.read(format!("{vendor}/packed")), format!("packed, {MAKERS_BYTES}"));
    }
}

#[test]
fn what_is_compiled_is_built_again_and_the_publisher_is_told() {
    let world = with_vendor(
        "system = \"script\"\nscript = 'cp greeting $PREFIX; cc -c words.c -o $PREFIX/words.o'",
    );
    release_client(&world).says("vendor is not redistributable, so `install` must build it");
    let mut user = user_of(&world);
    user.env.clear();
    assert_eq!(install(&user, "r1").ok().field("vendor", "result"), "built");
}

#[test]
fn a_remake_that_gives_other_bytes_installs_nothing() {
    let world = unpacked_and("echo $RANDOM $RANDOM $RANDOM $RANDOM > luck");
    release_client(&world).says("its steps did not give the same luck again");
    assert_rejected(&world, "r1", "vendor, made here from its sources, differs");
    publish_changed(&world, "r2", |it| it["packages"][1]["remake"]["build"]["scheme"] = 99.into());
    assert_rejected(&world, "r2", "the publisher's gpudist, which has hash scheme 99");
}

#[test]
fn a_signed_assembly_stays_inside_its_directories() {
    let world = unpacked_and("true");
    release_client(&world);
    let outside = world.write("outside/file", "mine");
    let file = |from: &Path| json!({ "file": { "executable": false, "from": from } });
    let link = json!({ "link": { "target": world.path("outside") } });
    for (name, entries, why) in [
        ("up", json!({ "../escaped": "dir" }), "not in one of its directories"),
        ("through", json!({ "a": link, "a/new": "dir" }), "not in one of its directories"),
        ("taking", json!({ "a": file(&outside) }), "its sources did not give"),
    ] {
        // A package that holds this assembly gives its archive and its tree's digest.
        let assembly = json!({ "format": 1, "runs_steps": false, "entries": entries });
        world.script("holder", &[], &format!("echo '{assembly}' > $PREFIX/assembly.json"));
        let tree = world.build("holder").field("holder", "tree");
        world.sh(&format!(
            "tar -cf holder.tar -C '{}' assembly.json",
            world.prefix("holder").display()
        ));
        let tar = fs::read(world.path("holder.tar")).unwrap();
        let packed = zstd::encode_all(&tar[..], 1).unwrap();
        world.write(format!("repo/archives/{}.tar.zst", sha256_of(&packed)), &packed);
        let archive =
            json!({ "sha256": sha256_of(&packed), "size": packed.len(), "unpacked": tar.len() });
        publish_changed(&world, name, |it| {
            it["packages"][1]["remake"]["assemble"] =
                json!({ "runs_steps": false, "tree": tree, "archive": archive });
        });
        assert_rejected(&world, name, why);
    }
    assert_eq!(files_under(&world.path("outside")), [outside]);
    assert!(!world.path("outside/new").exists());
}
