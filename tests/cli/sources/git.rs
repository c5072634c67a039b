//! Git sources.

use super::{installed, unpacking};
use crate::support::World;

fn commit(world: &World, dir: &str) -> String {
    world.sh(&format!("cd {dir}; git init -q; git add -A; git commit -qm more; git rev-parse HEAD"))
}

fn source(world: &World, dir: &str, commit: &str) -> String {
    format!("git = \"file://{}\"\ncommit = \"{commit}\"", world.path(dir).display())
}

#[test]
fn the_pinned_commit_comes_as_it_was_committed() {
    let mut world = World::new();
    world.write("repo/a", "$Id$ old\nline");
    world.write("repo/.gitattributes", "a export-ignore ident eol=crlf");
    world.write_program("repo/bin/run", "R");
    world.sh("ln -s bin/run repo/link");
    let pinned = commit(&world, "repo");
    world.write("repo/a", "new");
    commit(&world, "repo");
    // With protocol 0, a server hands out only its branches' tips.
    world.write("home/.gitconfig", "[core]\nautocrlf = true\n[protocol]\nversion = 0\n");
    world.env.push(("GIT_DIR".into(), world.path("of-a-hook").display().to_string()));
    unpacking(&world, &[&source(&world, "repo", &pinned)]);
    world.run("fetch").ok();

    world.sh("rm -rf repo");
    let attributes = ".gitattributes=a export-ignore ident eol=crlf";
    assert_eq!(installed(&world), format!("{attributes} a=$Id$ old line bin/run*=R link->bin/run"));
}

#[test]
fn submodules_come_only_when_asked_at_any_depth() {
    let world = World::new();
    let add = |parent: &str, child: &str| {
        let add = format!(
            "git -c protocol.file.allow=always submodule -q add ../{child} 'deps/{child} x'"
        );
        world.sh(&format!("cd {parent}; git init -q; {add}"));
        commit(&world, parent)
    };
    world.sh("for name in top middle leaf; do mkdir $name; echo 1 > $name/$name; done");
    commit(&world, "leaf");
    add("middle", "leaf");
    let top = source(&world, "top", &add("top", "middle"));
    world.write("leaf/leaf", "2");
    commit(&world, "leaf");

    unpacking(&world, &[&top]);
    assert!(!installed(&world).contains("middle=1"));
    unpacking(&world, &[&format!("{top}\nsubmodules = true\nfrom = \"deps/middle x/deps\"")]);
    assert_eq!(installed(&world), "leaf x/leaf=1");

    world.sh("git config -f top/.gitmodules 'submodule.deps/middle x.update' none; rm -rf middle");
    let without = source(&world, "top", &commit(&world, "top"));
    unpacking(&world, &[&format!("{without}\nsubmodules = true")]);
    assert!(!installed(&world).contains("middle=1"));
}

#[test]
fn a_commit_that_is_not_there_is_named() {
    let world = World::new();
    world.write("repo/a", "");
    commit(&world, "repo");
    let absent = "1234567890".repeat(4);
    unpacking(&world, &[&source(&world, "repo", &absent)]);
    world.run("fetch").failed().says(&format!("it has no commit {absent}"));
}
