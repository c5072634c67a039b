//! `keygen` and `release`.

use std::{fs, os::unix::fs::PermissionsExt};

use super::*;

#[test]
fn a_key_is_private_and_never_replaced() {
    let world = World::new();
    world.run("keygen 'my key'").ok();
    assert_eq!(fs::metadata(world.path("my key")).unwrap().permissions().mode() & 0o777, 0o600);
    let public = world.read("my key.pub");
    world.run("keygen 'my key'").refused().says("already exists");
    assert_eq!(world.read("my key.pub"), public);
    world.run("release r --to repo --key 'my key.pub'").refused().says("it is a public key");
    world.run("install r --from repo --trust 'my key'").refused().says("is not a public key");
    world.run("install r --from repo").refused().says("no key is trusted");
    world.run("release ../r --to repo --key 'my key'").refused().says("is not a release name");
    world.run("release r --to ftp://127.0.0.1/r --key 'my key'").refused().says("not an address");
}

#[test]
fn the_stock_minisign_verifies_our_signatures_and_reads_our_keys() {
    crate::support::needs(&["minisign"]);
    let world = released();
    let file = manifest_file(&world, "r1");
    let said = world.sh(&format!("minisign -V -p key.pub -m {}", file.display()));
    assert!(said.ends_with("Trusted comment: gpudist release r1 for el8_test"), "{said}");

    world.sh("minisign -R -s key -p stock.pub");
    let user = user_of(&world);
    // As saved on Windows.
    user.write("key.pub", format!("\u{feff}{}", world.read("stock.pub").replace('\n', "\r\n")));
    install(&user, "r1").ok();
}

#[test]
fn a_release_records_its_commit_and_no_path_of_its_builder() {
    let world = released();
    assert_eq!(manifest(&world, "r1")["stack"]["commit"], world.sh("git rev-parse HEAD"));
    world
        .run(&format!("release r2 --stack {}/specs --to repo --key key", world.dir.display()))
        .ok();
    assert_eq!(manifest(&world, "r1")["packages"], manifest(&world, "r2")["packages"]);
    assert!(!world.read(manifest_file(&world, "r2")).contains(world.dir.to_str().unwrap()));
}

#[test]
fn a_release_never_changes_and_the_next_moves_only_what_did() {
    let world = released();
    let before = files_under(&world.path("repo"));
    assert_eq!(release(&world, "r1").ok().json()["new"], false);
    world.run("keygen second").ok();
    world.run("release r1 --to repo --key second").refused().says("it is signed by key");
    world.replace("specs/other.toml", "1000", "2000");
    commit_and_build(&world);
    release(&world, "r1").refused().says("already exists").says("this build of other");
    assert_eq!(files_under(&world.path("repo")), before);

    assert_eq!(
        release(&world, "r2").ok().each("result"),
        "base=present app=present other=uploaded"
    );
    let user = user_of(&world);
    install(&user, "r1").ok();
    fs::remove_file(archive_of(&world, "app")).unwrap();
    assert_eq!(
        install(&user, "r2").ok().each("result"),
        "base=installed app=installed other=downloaded"
    );
}

#[test]
fn uncommitted_specs_are_refused_unless_told() {
    let world = publisher();
    world.write("specs/notes.txt", "no spec reads this");
    release(&world, "clean").ok();
    for (change, file) in [
        ("echo '# a comment' >> specs/app.toml", "specs/app.toml"),
        ("git rm -q --cached patches/base/greet.patch", "greet.patch"),
        ("echo new > specs/base/ignored; echo ignored > .gitignore", "specs/base/ignored"),
        ("rm specs/other.toml", "specs/other.toml"),
    ] {
        world.sh(change);
        release(&world, "r1").refused().says("uncommitted changes").says(file);
        world.sh("git reset -q --hard; git clean -qfx specs");
    }
    world.sh("rm -rf .git");
    release(&world, "r1").refused().says("git finds no commit");
    release(&world, "r1 --allow uncommitted").ok();
    assert_eq!(manifest(&world, "r1")["stack"]["uncommitted"], true);
}

#[test]
fn what_is_not_a_clean_build_is_refused_unless_told() {
    let world = publisher();
    world.replace("specs/other.toml", "1000", "2000");
    world.sh("git commit -qam more");
    release(&world, "r1").refused().says("not built yet: other");
    world.config("sandbox = \"off\"\n");
    world.build("");
    world.config("");
    world.run("dev start base work").ok();
    world.build("app");
    release(&world, "r1")
        .refused()
        .says("marked `dev`: base, app")
        .says("marked `unsandboxed`: other");
    release(&world, "r1 --allow dev").refused().omits("marked `dev`");
    assert!(!world.path("repo").exists());

    release(&world, "r1 --allow dev,unsandboxed").ok();
    assert!(!world.path("repo/cache").exists());
    let user = user_of(&world);
    install(&user, "r1").ok().says("not clean builds");
    assert_works(&user, "r1");
    assert_eq!(
        user.build("--release r1").each("result"),
        "base=installed app=installed other=installed"
    );
}

#[test]
fn a_file_edited_after_the_build_is_not_published() {
    let world = publisher();
    world.sh("file=$($GPUDIST path other)/numbers; chmod u+w $file; echo 0 >> $file");
    release(&world, "r1").failed().says("other has changed since it was built");
    assert!(!world.path("repo/releases").exists());
}

#[test]
fn one_name_holds_platforms_that_are_published_at_once() {
    let world = publisher();
    let platforms = ["el7_test", "el8_other", "el8_third"];
    let others = platforms.map(|platform| {
        let other = World::new();
        other.stack(&format!("platform = \"{platform}\"\n"));
        other.spec("meta", "[package]\nversion = \"1\"\n");
        other.build("");
        other
    });
    let arguments =
        format!("release r1 --allow uncommitted --to {0}/repo --key {0}/key", world.dir.display());
    std::thread::scope(|scope| {
        others
            .iter()
            .chain([&world])
            .for_each(|each| _ = scope.spawn(|| each.run(&arguments).ok()));
    });
    let user = user_of(&world);
    let refusal = install(&user, "r1").refused().says("several platforms");
    ["el7_test", "el8_other", "el8_third", "el8_test"].iter().fold(refusal, |ran, it| ran.says(it));
    install(&user, "r1 --platform el9_test").refused().says("has no platform el9_test");
    install(&user, "r1 --platform el8_test").ok();
    assert_works(&user, "r1");
    assert_eq!(install(&user, "r1 --platform el8_other").ok().each("result"), "meta=downloaded");
    user.run("--release r1 path app").refused().says("r1/PLATFORM");
    assert_works(&user, "r1/el8_test");
}

#[test]
fn a_killed_release_is_whole_or_absent_and_completes_when_run_again() {
    let world = publisher();
    let publish = |number| world.command(&format!("release r1 --to repo/{number} --key key"));
    kill_at_many_moments(publish, |number| {
        let user = user_of(&world);
        let install = || user.run(&format!("install r1 --from repo/{number} --trust key.pub"));
        let early = install();
        let is_absent =
            ["has no release r1", "no such directory"].iter().any(|it| early.stderr.contains(it));
        assert!(early.code == Some(0) || is_absent, "{early:?}");
        Ran::of(&mut publish(number)).ok();
        install().ok();
        assert_works(&user, "r1");
    });
}

#[test]
fn a_spec_behind_a_link_must_be_committed_too() {
    let world = publisher();
    world.sh("mkdir common; mv specs/other.toml common; ln -s ../common/other.toml specs; git add common");
    commit_and_build(&world);
    release(&world, "r1").ok();
    world.replace("common/other.toml", "1000", "2000");
    world.build("");
    release(&world, "r2").refused().says("common/other.toml");
}

#[test]
fn lost_and_damaged_archives_are_sent_again() {
    let world = released();
    let archive = archive_of(&world, "base");
    fs::write(&archive, vec![0; fs::read(&archive).unwrap().len()]).unwrap();
    release(&world, "r2").ok();
    install(&user_of(&world), "r2").ok();
    fs::remove_dir_all(world.path("repo/archives")).unwrap();
    release(&world, "r1").ok().says("restored the archive of the specs");
    install(&user_of(&world), "r1").ok();
}

#[test]
fn a_mistyped_address_is_not_taken_for_a_directory() {
    let world = publisher();
    for address in ["s3:/bucket", "file:here", "https:/example.org"] {
        world.run(&format!("release r1 --key key --to {address}")).refused().says("not an address");
    }
}
