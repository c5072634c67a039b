//! `install`, `--release` and `checkout`.

use super::*;

#[test]
fn compiled_code_runs_from_a_deep_root_with_a_space_after_its_builder_is_gone() {
    let world = publisher();
    world.stack("");
    let library = "mkdir $PREFIX/lib; echo 'const char* home() { return \"'$PREFIX'\"; }' > home.c\n\
                   cc -shared -fPIC home.c -o $PREFIX/lib/libhome.so";
    world.script("home", &[], library);
    let program = "mkdir $PREFIX/bin\n\
                   echo 'int puts(const char*); const char* home(); int main() { puts(home()); }' > main.c\n\
                   cc main.c -lhome -o $PREFIX/bin/where";
    world.script("where", &["home"], program);
    world.append("specs/where.toml", "[[test]]\nname = \"runs\"\nrun = \"where\"\n");
    commit_and_build(&world);
    release(&world, "r1 where").ok();
    world.sh("chmod -R u+w root; rm -rf root specs patches .git");

    let mut user = user_of(&world);
    user.root = user.path("a much/deeper/påth with/spaces");
    assert_eq!(install(&user, "r1").ok().each("result"), "home=downloaded where=downloaded");
    assert_eq!(install(&user, "r1").ok().each("result"), "home=installed where=installed");
    let prefix =
        |name| PathBuf::from(user.run(&format!("--release r1 path {name}")).ok().stdout.trim());
    let said = Ran::of(Command::new(prefix("where").join("bin/where")).env_clear()).ok().stdout;
    assert_eq!(Path::new(said.trim()), prefix("home"));
    assert!(prefix("home").starts_with(&user.root));
    user.run("--release r1 env").ok().prints("HOME_ROOT");
    user.run("--release r1 show home").ok().prints("installed").prints("dependents    where 1.0");
    user.run("--release r1 path hom").refused().says("did you mean `home`?");
    user.run("--release r2 path home").refused().says("release r2 is not installed");
    user.run("--release r1 doctor").ok().prints("The stack will run");
    user.env.clear();
    user.run("--release r1 test").ok().prints("runs");
}

#[test]
fn odd_files_arrive_as_they_were() {
    let world = publisher();
    let script = "cd $PREFIX; mkdir empty; touch 'a b' é $'new\\nline'; ln 'a b' hard\n\
                  long=$(printf 'x%.0s' {1..200}); mkdir -p $long/$long; echo deep > $long/$long/$long\n\
                  ln -s .//empty/ untidy; ln -s ./$long//$long far; ln -s $PREFIX/empty absolute";
    world.script("odd", &[], script);
    commit_and_build(&world);
    let tree = release(&world, "r1 odd").ok().field("odd", "tree");
    let user = user_of(&world);
    let installed = install(&user, "r1").ok();
    assert_eq!(installed.field("odd", "tree"), tree);
    let prefix = PathBuf::from(installed.field("odd", "prefix"));
    assert_eq!(prefix.join("untidy").read_link().unwrap().as_os_str(), ".//empty/");
    assert_eq!(prefix.join("absolute").read_link().unwrap(), prefix.join("empty"));
    let archive = archive_of(&world, "odd");
    world.sh(&format!("mkdir out; tar -xf {} -C out; test -d out/far/", archive.display()));
}

#[test]
fn a_root_that_cannot_work_is_refused_before_anything_is_written() {
    let world = released();
    let mut user = user_of(&world);
    for (root, why) in
        [("x".repeat(240), "too long to relocate into"), ("a:b".into(), "has a meaning")]
    {
        user.root = user.path(root);
        install(&user, "r1").refused().says(why);
        assert!(!user.root.exists());
    }
}

#[test]
fn the_local_source_of_what_is_not_redistributable_is_not_published_unasked() {
    let world = publisher();
    world.replace("specs/base.toml", "[package]", "[package]\nredistributable = false");
    commit_and_build(&world);
    release(&world, "r1 other").refused().says("specs/base would be published");
    release(&world, "r1 --allow local-sources").ok();
    let user = user_of(&world);
    assert_eq!(install(&user, "r1").ok().field("base", "result"), "built");
    assert_works(&user, "r1");
}

#[test]
fn a_staged_root_works_once_it_is_at_its_final_path() {
    let world = released();
    let mut user = user_of(&world);
    user.run("install r1 --from repo --trust key.pub --final-root cvmfs/sw")
        .ok()
        .prints("`gpudist --root cvmfs/sw --release r1 run");
    assert!(!user.path("cvmfs").exists());
    install(&user, "r1 --final-root elsewhere").refused().says("are made for");
    world.script("late", &["base"], "echo $PREFIX $BASE_ROOT > $PREFIX/paths");
    commit_and_build(&world);
    release(&world, "r2").ok();
    install(&user, "r2").ok();

    let mentions = Ran::of(Command::new("grep").arg("-rlF").args([&user.root, &user.root]));
    assert_eq!((mentions.code, mentions.stdout.as_str()), (Some(1), ""));
    fs::create_dir(user.path("cvmfs")).unwrap();
    fs::rename(&user.root, user.path("cvmfs/sw")).unwrap();
    user.root = user.path("cvmfs/sw");
    assert_works(&user, "r1");
    assert_works(&user, "r2");
}

#[test]
fn a_developer_builds_one_change_over_a_central_install() {
    let world = released();
    let site = user_of(&world);
    install(&site, "r1").ok();
    let snapshot = || world.sh(&format!("find {} -printf '%p %s %T@\\n'", site.root.display()));
    let before = snapshot();

    let developer = World::new();
    developer.config(&format!("upstream = {:?}\n", site.root));
    developer.run("checkout r1 specs").refused().says("not an empty directory");
    developer.run("checkout r1 mine").ok().prints("--stack mine/specs").omits("ROOT");
    developer.sh(&format!(
        "diff -r {0}/specs mine/specs; diff -r {0}/patches mine/patches",
        world.dir.display()
    ));
    let build = || developer.build("--stack mine/specs").each("result");
    assert_eq!(build(), "base=installed app=installed other=installed");
    developer.replace("mine/patches/base/greet.patch", "patched", "changed");
    assert_eq!(build(), "base=built app=built other=installed");
    assert_eq!(developer.sh("$GPUDIST --stack mine/specs run -- app"), "hello, changed");
    assert_works(&developer, "r1");
    assert_eq!(snapshot(), before);
}

#[test]
fn an_overlay_and_its_arguments_check_out_from_the_repository() {
    let world = publisher();
    world.write("specs/overlays/next/stack.toml", "[stack]\nextends = \"../..\"\n");
    world.write("specs/overlays/next/extra.toml", "[package]\nversion = \"1\"\n[options]\nlevel = 1\n[env]\nset = { LEVEL = \"x{{options.level}}\" }\n");
    commit_and_build(&world);
    let arguments = "--stack specs/overlays/next --set extra.level=2";
    let hashes = world.build(arguments).each("hash");
    release(&world, &format!("r1 {arguments}")).ok().omits("warning");

    let mut user = user_of(&world);
    user.env.clear();
    let said = user.run("checkout r1 out --from repo --trust key.pub").ok().stdout;
    let arguments = said.split("gpudist build").nth(1).unwrap().split("--upstream").next().unwrap();
    assert!(!user.root.exists());
    assert_eq!(user.run(&format!("plan --json {arguments}")).ok().each("hash"), hashes);
}

#[test]
fn a_damaged_install_is_found_and_installed_again() {
    let world = released();
    let user = user_of(&world);
    let file = PathBuf::from(install(&user, "r1").ok().field("base", "prefix")).join("greeting");
    world.sh(&format!("chmod u+w {0}; echo wrong > {0}", file.display()));
    user.run("--release r1 verify").failed().prints("changed greeting").prints("`install`");
    user.run("--release r1 verify --repair").failed().says("install r1 again");
    assert_eq!(
        install(&user, "r1").ok().each("result"),
        "base=downloaded app=installed other=installed"
    );
    assert_works(&user, "r1");
}

#[test]
fn a_killed_install_completes_when_run_again() {
    let world = released();
    let user = user_of(&world);
    let install =
        |number| user.command(&format!("install r1 --from repo --trust key.pub --root {number}"));
    kill_at_many_moments(install, |number| {
        let verify = || user.run(&format!("--release r1 --root {number} verify"));
        let early = verify();
        assert!(early.code == Some(0) || early.stderr.contains("r1 is not installed"), "{early:?}");
        Ran::of(&mut install(number)).ok();
        verify().ok();
    });
}

#[test]
fn a_release_does_not_replace_the_files_of_another() {
    let mut world = publisher();
    world.script("other", &[], "head -c 100 /dev/urandom > $PREFIX/noise");
    commit_and_build(&world);
    release(&world, "r1").ok();
    world.root = world.path("second root");
    world.build("");
    release(&world, "r2").ok();
    let user = user_of(&world);
    install(&user, "r1").ok();
    install(&user, "r2").refused().says("would replace the other of release r1");
    assert_works(&user, "r1");
}

#[test]
fn a_copied_root_says_which_path_it_was_made_for() {
    let mut world = publisher();
    world.run("run -- app").ok().omits("warning");
    world.sh("cp -a root copy");
    let warning = format!("are made for {}, and work only there", world.root.display());
    world.root = world.path("copy");
    world.run("run -- app").says(&warning);
    world.root = world.path("new");
    world.run("plan --upstream copy").ok().says(&warning);
}
