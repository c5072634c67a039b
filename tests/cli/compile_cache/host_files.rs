//! An open build is out of date once a host file that it was made from has changed.

use crate::support::{Ran, World};

/// gpudist on a host whose /usr/local is the world's `local`.
fn on_host(world: &World, arguments: &str) -> Ran {
    let mut command = world.program("unshare");
    command.args(["-rm", "sh", "-c", "mount --bind local /usr/local && exec \"$@\"", "sh"]);
    Ran::of(command.arg(crate::support::GPUDIST).args(arguments.split(' ')))
}

fn results(world: &World, arguments: &str) -> String {
    on_host(world, format!("build --json {arguments}").trim_end()).ok().each("result")
}

/// `lib` takes `N` from a host header, and `app` copies what `lib` made.
fn stack() -> World {
    let world = World::new();
    world.write("local/include/hostlib.h", "#define N 1\n");
    let main = "#include <hostlib.h>\n#include <errno.h>\nint main(void) { return N; }\n";
    world.project("lib", "script", &[], &[("main.c", main)]);
    world.append("specs/lib.toml", "script = '$CC main.c -o $PREFIX/n'\n");
    world.script("app", &["lib"], "$LIB_ROOT/n || echo $? > $PREFIX/n");
    world
}

fn number(world: &World) -> String {
    world.read(world.prefix("app").join("n")).trim().into()
}

#[test]
fn a_changed_or_hidden_header_replaces_the_prefix_and_its_dependents() {
    let world = stack();
    assert_eq!(results(&world, "--no-compile-cache"), "lib=built app=built");
    world.write("local/include/unused.h", "");
    world.sh("touch local/include/hostlib.h");
    assert_eq!(results(&world, ""), "lib=installed app=installed");

    world.write("local/include/hostlib.h", "#define N 2\n");
    on_host(&world, "why lib").ok().stdout_is(snapbox::str![[r#"
lib needs a build: the host's /usr/local/include/hostlib.h has changed

"#]]);
    assert_eq!(on_host(&world, "plan --json").ok().each("change"), "lib=host app=inherited");
    assert_eq!((results(&world, ""), number(&world)), ("lib=built app=built".into(), "2".into()));

    // In two steps, as after an interruption.
    world.write("local/include/errno.h", "#undef N\n#define N 3\n");
    assert_eq!(results(&world, "lib"), "lib=built");
    assert_eq!(
        (results(&world, ""), number(&world)),
        ("lib=installed app=built".into(), "3".into())
    );

    // A hit knows the host's files too, and a new version does not reuse a stale result.
    world.sh("rm local/include/errno.h");
    assert_eq!(on_host(&world, "build --json").ok().compiles(), (0, 1));
    world.write("local/include/hostlib.h", "#define N 4\n");
    world.replace("specs/lib.toml", "1.0", "1.1");
    assert_eq!((results(&world, ""), number(&world)), ("lib=built app=built".into(), "4".into()));

    on_host(&world, "gc").ok();
    assert_eq!(world.sh("ls root/host-files | wc -l"), "2");
    assert_eq!(results(&world, ""), "lib=installed app=installed");
}

#[test]
fn a_prefix_that_a_release_holds_is_not_replaced() {
    let world = stack();
    world.run("keygen key").ok();
    world.sh("git init -q; git add specs; git commit -qm specs");
    results(&world, "");
    on_host(&world, "release r1 --to repo --key key").ok();
    on_host(&world, "install r1 --from repo --trust key.pub").ok();
    world.write("local/include/hostlib.h", "#define N 2\n");
    on_host(&world, "build").refused().stderr_is(snapbox::str![[r#"
error: lib is out of date, but release r1 holds its prefix
  = cause: the host's /usr/local/include/hostlib.h has changed
  = help: build in another --root, or uninstall the release with `gpudist gc --forget r1`


"#]]);
    assert_eq!(number(&world), "1");
}

#[test]
fn a_dev_build_sees_a_host_header_with_an_old_time() {
    let world = stack();
    let makefile = "n: main.c\n\t$(CC) main.c -o n\ninstall: n\n\tcp n $(PREFIX)\n";
    world.project("lib", "make", &[], &[("Makefile", makefile)]);
    world.run("dev start lib tree").ok();
    for _ in 0..2 {
        results(&world, "");
    }
    world.write("local/include/hostlib.h", "#define N 2\n");
    world.sh("touch -d 1999-01-01 local/include/hostlib.h");
    results(&world, "");
    assert_eq!(number(&world), "2");
}
