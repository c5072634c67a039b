//! A repository that is damaged, or lies, installs nothing and is named.

use serde_json::{Value, json};

use super::*;
use crate::support::sha256_of;

#[track_caller]
pub fn assert_rejected(world: &World, name: &str, why: &str) {
    let user = user_of(world);
    install(&user, name).failed().says(why);
    assert_nothing_installed(&user);
}

#[test]
fn a_changed_byte_or_a_lost_end_of_any_file_is_named() {
    let world = released();
    let files =
        ["repo/releases", "repo/archives"].map(|dir| files_under(&world.path(dir))).concat();
    assert_eq!(files.len(), 7);
    for file in files {
        let whole = fs::read(&file).unwrap();
        let shown = file.strip_prefix(&world.dir).unwrap().to_str().unwrap();
        // Every byte of the pointer, since no signature covers it.
        let step = if shown.ends_with("/1") { 1 } else { whole.len() / 3 };
        for at in (0..whole.len()).step_by(step).chain([whole.len() - 1]) {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            fs::write(&file, changed).unwrap();
            assert_rejected(&world, "r1", shown);
        }
        fs::write(&file, &whole[..whole.len() - 1]).unwrap();
        assert_rejected(&world, "r1", if shown.ends_with(".zst") { "is truncated" } else { shown });
        fs::write(&file, whole).unwrap();
    }
    install(&user_of(&world), "r1").ok();
}

#[test]
fn another_key_is_not_trusted() {
    let world = publisher();
    let id = world.run("keygen second --json").ok().json()["id"].clone();
    world.run("release r1 --to repo --key second").ok();
    assert_rejected(
        &world,
        "r1",
        &format!("is by key {}, which is not trusted", id.as_str().unwrap()),
    );
    let user = user_of(&world);
    user.write("second.pub", world.read("second.pub"));
    install(&user, "r1 --trust second.pub").ok();
}

#[test]
fn a_valid_release_under_another_name_or_platform_is_rejected() {
    let world = released();
    world.sh("cp -r repo/releases/r1 repo/releases/r2");
    assert_rejected(
        &world,
        "r2",
        "offers release r2 for el8_test, but what was signed is release r1",
    );
    world.replace("repo/releases/r1/1", "el8_test", "el7_test");
    assert_rejected(&world, "r1", "for el7_test, but what was signed is release r1 for el8_test");
}

#[test]
fn a_newer_format_is_refused_clearly() {
    let world = released();
    world.replace("repo/releases/r1/1", "\"format\":1", "\"format\":2");
    let user = user_of(&world);
    user.run("install r1 --from repo --trust key.pub").refused().stderr_is(snapbox::str![[r#"
error: repo/releases/r1/1 has format 2, from a newer gpudist
  = help: upgrade gpudist: this one reads up to format 1


"#]]);
    assert_nothing_installed(&user);
}

/// Signs a changed copy of `r1` as the release `name`, as a faulty publisher might.
pub fn publish_changed(world: &World, name: &str, change: impl FnOnce(&mut Value)) {
    crate::support::needs(&["minisign"]);
    let mut manifest = manifest(world, "r1");
    manifest["subject"] = json!({ "release": name });
    change(&mut manifest);
    let text = manifest.to_string();
    let digest = sha256_of(text.as_bytes());
    let file = world.write(format!("repo/releases/{name}/{digest}.json"), text);
    world.sh(&format!("minisign -S -c 'signature from gpudist' -s key -m {}", file.display()));
    let old = manifest_file(world, "r1");
    let pointer = world.read("repo/releases/r1/1");
    let pointer = pointer.replace(old.file_stem().unwrap().to_str().unwrap(), &digest);
    world.write(format!("repo/releases/{name}/1"), pointer);
}

#[test]
fn a_signature_does_not_excuse_a_wrong_tree_or_an_unsafe_archive() {
    let world = released();
    publish_changed(&world, "swapped", |it| {
        it["packages"][0]["archive"] = it["packages"][2]["archive"].clone()
    });
    assert_rejected(&world, "swapped", "the files have the tree digest");
    publish_changed(&world, "larger", |it| it["packages"][2]["archive"]["unpacked"] = 1024.into());
    assert_rejected(&world, "larger", "unpacks to more than 1 KiB");
    publish_changed(&world, "unordered", |it| it["packages"].as_array_mut().unwrap().reverse());
    assert_rejected(&world, "unordered", "app does not follow its dependencies");

    world.sh("mkdir in; touch in/file; tar -cPf climb.tar --transform 's|^|../|' -C in file");
    let bytes = zstd::encode_all(&fs::read(world.path("climb.tar")).unwrap()[..], 1).unwrap();
    let sha256 = sha256_of(&bytes);
    world.write(format!("repo/archives/{sha256}.tar.zst"), &bytes);
    publish_changed(&world, "climbing", |manifest| {
        let archive = &mut manifest["packages"][0]["archive"];
        (archive["sha256"], archive["size"]) = (sha256.into(), bytes.len().into());
    });
    assert_rejected(&world, "climbing", "has `..` in its path");
}

#[test]
fn a_changed_byte_or_a_lost_end_of_a_pack_fails_the_build_and_is_named() {
    let world = packs::released_sum();
    let user = packs::patcher(&world);
    let fails = |why: &str| {
        user.run(&format!("build {}", packs::CACHE)).failed().says(why);
        assert!(!user.path("home/.cache/gpudist/compiles/results-1").exists());
    };
    let mut files = files_under(&world.path("repo/packs"));
    let name = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap().to_owned();
    // No history leads this user to the build's label.
    files.retain(|file| !name(file).starts_with("build-"));
    files.push(packs::pack_file(&world));
    assert_eq!(files.len(), 5);
    for file in files {
        let whole = fs::read(&file).unwrap();
        for at in [0, whole.len() / 2, whole.len() - 1] {
            let mut changed = whole.clone();
            changed[at] ^= 0x80;
            fs::write(&file, changed).unwrap();
            fails(&name(&file));
        }
        fs::write(&file, &whole[..whole.len() - 2]).unwrap();
        fails(&name(&file));
        fs::write(&file, whole).unwrap();
    }

    // A valid pack of another package, and one that another key signed.
    world.sh("cp -r repo/packs/1/*/sum/ $(echo repo/packs/1/*)/other");
    user.sh("cp specs/sum.toml specs/other.toml");
    user.run(&format!("build other {}", packs::CACHE)).failed().says("offers another pack");
    user.sh("rm specs/other.toml");
    world.sh("mv repo/packs whole; $GPUDIST keygen second; $GPUDIST push --to repo --key second");
    world.sh("cd repo/packs/1/*/sum; mv * $(ls $OLDPWD/whole/1/*/sum)");
    fails("which is not trusted");
    world.sh("rm -r repo/packs; mv whole repo/packs");
    assert_eq!(user.build(packs::CACHE).compiles(), (1, 2));
}
