//! `release --sources`: a release can be rebuilt when its sources are gone from their makers.

use super::*;

#[test]
fn a_repository_stands_in_for_the_sources_that_may_be_redistributed() {
    let world = publisher();
    let dir = world.dir.display();
    world.sh("mkdir makers; cd makers; echo free > free.txt; echo closed > closed.txt
              git init -q forge; cd forge; echo forged > file; git add .; git commit -qm one");
    let spec = |name: &str, package: &str, source: &str| {
        let rest = format!("[[source]]\n{source}\n[build]\nsystem = 'unpack'\n");
        world.spec(name, &format!("[package]\nversion = '1'\n{package}\n{rest}"));
    };
    let sum = |name: &str| world.sh(&format!("sha256sum < makers/{name}.txt | cut -c-64"));
    for (name, package) in [("free", ""), ("closed", "redistributable = false")] {
        spec(
            name,
            package,
            &format!("url = 'file://{dir}/makers/{name}.txt'\nsha256 = '{}'", sum(name)),
        );
    }
    let commit = world.sh("git -C makers/forge rev-parse HEAD");
    spec("forged", "", &format!("git = 'file://{dir}/makers/forge'\ncommit = '{commit}'"));
    commit_and_build(&world);
    release(&world, "bare").ok();
    assert!(!world.path("repo/sha256").exists());
    release(&world, "r1 --sources").ok();
    release(&world, "bare --sources").ok().says("was signed without its sources");
    let published = files_under(&world.path("repo/sha256"));
    assert_eq!(published.len(), 2);
    assert!(!published.iter().any(|file| file.ends_with(sum("closed"))));
    world.sh("rm -r makers");

    let checkout = |user: &World, arguments: &str| {
        user.run(&format!("checkout {arguments} mine --from repo --trust key.pub"))
    };
    for file in &published {
        let mut bytes = fs::read(file).unwrap();
        bytes[0] ^= 1;
        fs::write(file, bytes).unwrap();
        checkout(&user_of(&world), "r1 --sources").failed().says("the digest that was signed");
        release(&world, "r1").ok();
    }
    let mut user = user_of(&world);
    user.env.clear();
    checkout(&user, "bare --sources").refused().says("published without its sources");
    checkout(&user, "r1").ok();
    user.run("build free --stack mine").failed();
    user.config(&format!("[sources]\nmirrors = ['file://{dir}/repo']\n"));
    user.build("free --stack mine");
    user.run("build forged --stack mine").failed();
    user.sh("rm -r mine");
    checkout(&user, "r1 --sources").ok();
    let tree = |ran: Ran| ran.field("forged", "tree");
    assert_eq!(tree(user.build("forged --stack mine")), tree(world.build("forged")));
}
