//! What a build sees, with namespaces and without.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
};

use crate::support::{GPUDIST, Ran, World};

/// A library, and a program that needs it and prints its own prefix.
pub fn library_and_program() -> World {
    let world = World::new();
    world.script(
        "answer",
        &[],
        "mkdir $PREFIX/{lib,include}; echo 'int answer(void);' > $PREFIX/include/answer.h
         echo 'int answer(void) { return 42; }' > a.c; $CC -shared -fPIC a.c -o $PREFIX/lib/libanswer.so",
    );
    world.script(
        "ask",
        &["answer"],
        r#"mkdir $PREFIX/bin; cat > m.c <<END
#include <answer.h>
#include <stdio.h>
#include <string.h>
int main(void) { char path[999]; strcpy(path, "$PREFIX/share"); printf("%d %s\n", answer(), path); }
END
           $CC -O2 m.c -lanswer -o $PREFIX/bin/ask"#,
    );
    world
}

#[test]
fn a_build_has_a_clean_environment_and_no_way_out() {
    let mut world = World::new();
    world.env.push(("SECRET".into(), "leaked".into()));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, outside) = (server.local_addr().unwrap().port(), world.write("outside", ""));
    world.script("base", &[], "touch $PREFIX/file");
    world.script(
        "probe",
        &["base"],
        &format!(
            "try() {{ if (eval \"$2\") 2> /dev/null >&2; then echo $1; fi; }}
             {{ try variable 'test -n \"${{SECRET-}}\"'
                try network 'echo > /dev/tcp/127.0.0.1/{port}'
                try host-file 'cat {}'
                try dependency 'touch $BASE_ROOT/new'
                try system 'touch /usr/new'
                try undeclared 'command -v perl'
                try own-prefix 'touch $PREFIX/new'
                echo $LC_ALL $TZ $SRC $(hostname) $(umask) ${{#PREFIX}}; }} > $PREFIX/seen",
            outside.display()
        ),
    );
    world.build("");
    let seen = world.read(world.prefix("probe").join("seen"));
    assert_eq!(seen, "own-prefix\nC UTC /gpudist/src localhost 0022 320\n");
}

#[test]
fn a_declared_host_tool_runs_from_wherever_it_is() {
    let world = World::new();
    world.write("tools/share/greeting", "hello");
    let greeting = world.path("tools/share/greeting");
    world.write_program("tools/bin/greet", &format!("#!/bin/sh\ncat {}\n", greeting.display()));
    world.script("user", &[], "greet > $PREFIX/said");
    world.run("build").failed().says("greet");
    world.stack("host-tools = [\"greet\"]\n");
    world.build("");
    assert_eq!(world.read(world.prefix("user").join("said")), "hello");
}

#[test]
fn four_hundred_dependencies_fit_in_the_environment() {
    let world = World::new();
    let names: Vec<_> = (0..410).map(|number| format!("tool{number}")).collect();
    world.write_program("specs/tool/bin/hello", "#!/bin/sh\necho hello\n");
    for name in &names {
        world.spec(name, "[package]\nversion = \"1\"\n[[source]]\npath = \"tool\"\n[build]\nsystem = \"unpack\"\n");
    }
    world.script(
        "top",
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
        "hello > $PREFIX/said",
    );
    world.build("top");
    assert_eq!(world.read(world.prefix("top").join("said")), "hello\n");
}

/// As another user where we are root, since root passes checks that users do not.
fn as_user(world: &World, script: &str) -> Ran {
    let mut shell = world.program("bash");
    if rustix::process::geteuid().is_root() {
        const NOBODY: u32 = 65534;
        world.sh(&format!("cp -n '{GPUDIST}' tools/bin; chown -R {NOBODY} ."));
        fs::set_permissions(&world.dir, fs::Permissions::from_mode(0o755)).unwrap();
        shell.uid(NOBODY).gid(NOBODY);
    } else {
        world.sh(&format!("cp -n '{GPUDIST}' tools/bin"));
    }
    Ran::of(shell.args(["-ec", script]))
}

#[test]
fn a_user_builds_with_namespaces_and_where_they_are_denied() {
    let mut world = library_and_program();
    world.root = world.path("räume mit Platz");
    world.script(
        "locked",
        &[],
        "mkdir -p $PREFIX/a/b; touch $PREFIX/a/b/c; chmod -R a-w $PREFIX/a $SRC",
    );
    // The limit is that of a namespace of our own, and holds for all below it.
    let denied = |command: &str| {
        let deny = "echo 0 > /proc/sys/user/max_user_namespaces";
        as_user(&world, &format!("unshare --map-root-user sh -c '{deny}; gpudist {command}'"))
    };
    let first = denied("build --json").ok();
    assert_eq!(first.stderr.matches("building without a sandbox").count(), 1, "{}", first.stderr);
    let first =
        first.says("(user.max_user_namespaces is 0)").says("`sysctl user.max_user_namespaces=");
    assert_eq!(first.field("ask", "marks"), r#"["unsandboxed"]"#);
    as_user(&world, "env -i \"$(gpudist path ask)/bin/ask\"").ok().prints("42 /");
    assert_eq!(denied("build --json").ok().field("ask", "result"), "installed");

    // A marked result satisfies no clean build.
    let clean = as_user(&world, "gpudist build --json").ok();
    assert_eq!(clean.each("result"), "answer=built ask=built locked=built");
    assert_eq!(clean.field("ask", "marks"), "[]");
    as_user(&world, "env -i \"$(gpudist path ask)/bin/ask\"").ok().prints("42 /");

    world.config("sandbox = \"require\"\n");
    world.script("locked", &[], "true");
    denied("build").refused().says("requires the sandbox");
}

#[test]
fn without_network_namespaces_a_build_is_still_cut_off_and_unmarked() {
    let world = World::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let script = format!(
        "echo 'int main() {{}}' | $CC -xc -
         if (echo > /dev/tcp/127.0.0.1/{port}) 2> $PREFIX/said; then exit 1; fi"
    );
    world.script("probe", &[], &script);
    let deny = "echo 0 > /proc/sys/user/max_net_namespaces";
    let built = as_user(&world, &format!("unshare -r sh -c '{deny}; gpudist build --json'"));
    assert_eq!(built.ok().omits("warning").field("probe", "marks"), "[]");
    as_user(&world, "cat $(gpudist path probe)/said").ok().prints("socket: Network is unreachable");
}

#[test]
fn a_default_acl_on_the_root_does_not_reach_a_build() {
    let world = World::new();
    // Version 2, and then tag, permissions and id for: owner, group, group 4242, mask, others.
    let entries = [(1u16, 7u16, !0u32), (4, 7, !0), (8, 7, 4242), (0x10, 7, !0), (0x20, 5, !0)];
    let mut acl = 2u32.to_le_bytes().to_vec();
    for (tag, permissions, id) in entries {
        acl.extend(
            [&tag.to_le_bytes()[..], &permissions.to_le_bytes(), &id.to_le_bytes()].concat(),
        );
    }
    fs::create_dir(&world.root).unwrap();
    let flags = rustix::fs::XattrFlags::empty();
    rustix::fs::setxattr(&world.root, "system.posix_acl_default", &acl, flags).unwrap();
    world.script(
        "first",
        &[],
        "mkdir d; touch d/f; cp -a d $PREFIX; stat -c %a d/f > $PREFIX/mode",
    );
    world.script("second", &["first"], "cp -a $FIRST_ROOT/d $PREFIX");
    world.build("");
    assert_eq!(world.read(world.prefix("first").join("mode")), "644\n");
}
