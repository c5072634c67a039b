//! `env`, `run`, `path`, `graph`, `init` and `completions`.

use crate::support::{CHECKOUT, Ran, World};

const AWKWARD: &str = r#"it's "$HOME" `id` \ ! ; *"#;

fn installed() -> World {
    let mut world = World::new();
    world.root = world.path("it's a root");
    world.script("base", &[], "mkdir $PREFIX/bin; printf '#!/bin/sh\\necho base' > $PREFIX/bin/who; chmod +x $PREFIX/bin/who");
    world.script("top", &["base"], "mkdir $PREFIX/bin; sed s/base/top/ $BASE_ROOT/bin/who > $PREFIX/bin/who; chmod +x $PREFIX/bin/who");
    let env = format!(
        "[env]\nset = {{ AWKWARD = {AWKWARD:?} }}\nprepend = {{ PLUGINS = \"{{{{prefix}}}}/plugins\" }}\n"
    );
    world.append("specs/top.toml", &env);
    world.build("");
    world
}

#[test]
fn each_shell_gets_the_same_values() {
    crate::support::needs(&["tcsh", "fish"]);
    let world = installed();
    let plugins = world.prefix("top").join("plugins").display().to_string();
    for (dialect, shell, source) in
        [("sh", "dash", "."), ("csh", "tcsh", "source"), ("fish", "fish", "source")]
    {
        world.write("setup", world.run(&format!("env top --shell {dialect}")).ok().stdout);
        let script = format!("{source} ./setup\nwho; printenv AWKWARD; printenv PLUGINS");
        let mut shell = world.program(shell);
        assert_eq!(
            Ran::of(shell.args(["-c", &script])).ok().stdout,
            format!("top\n{AWKWARD}\n{plugins}\n")
        );
        Ran::of(shell.env("PLUGINS", "/my own:/more"))
            .ok()
            .prints(&format!("{plugins}:/my own:/more\n"));
    }
}

#[test]
fn run_gives_the_environment_and_the_exit_status() {
    let world = installed();
    assert_eq!(world.run("run base -- who").ok().stdout, "base\n");
    assert_eq!(world.run("run -- printenv AWKWARD").ok().stdout, format!("{AWKWARD}\n"));
    world.run("run -- sh -c 'exit 7'").exits(7);
    world.run("run -- no-such-program").exits(127).says("no-such-program");
    world.script("new", &[], "true");
    world.run("run new -- true").failed().says("gpudist build new");
}

#[test]
fn a_program_linked_under_run_finds_its_libraries_without_it() {
    let world = crate::sandbox::library_and_program();
    world.build("answer");
    world.write("mine.c", "int answer(void);\nint main(void) { return answer() != 42; }\n");
    world
        .sh("$GPUDIST run answer -- sh -c 'cc mine.c -L$ANSWER_ROOT/lib -lanswer'; env -i ./a.out");
}

#[test]
fn readers_write_nothing() {
    let world = World::new();
    world.script("base", &[], "true");
    world.script("top", &["base"], "true");
    for command in ["check", "plan", "why top", "fetch"] {
        world.run(command).ok();
    }
    world.run("graph").ok().prints("\"top\" -> \"base\";");
    assert!(!world.root.exists());
}

#[test]
fn the_stack_is_found_from_below() {
    let world = World::new();
    world.script("base", &[], "true");
    world.write("docs/deep/file", "");
    assert_eq!(
        world.sh("cd docs/deep; $GPUDIST check; cd ../../specs; $GPUDIST check"),
        "ok: 1 spec\nok: 1 spec"
    );
    Ran::of(world.command("check").current_dir("/")).refused().says("gpudist init");
}

#[test]
fn a_config_files_paths_are_relative_to_it() {
    let world = World::new();
    world.script("base", &[], "true");
    world.write("site/gpudist.toml", "root = \"installs\"\n");
    world.sh("unset GPUDIST_ROOT; $GPUDIST --config site/gpudist.toml build");
    assert!(world.path("site/installs/format").exists());
    world.config("[limits]\njbos = 2\n");
    world.run("plan").refused().says("config.toml:2").says("`jobs`");
}

#[test]
fn init_writes_the_shipped_stack_and_overwrites_nothing() {
    let world = World::new();
    world.run("init mine").ok();
    let hashes = |stack: &str| world.run(&format!("plan --json --stack {stack}")).ok().each("hash");
    assert_eq!(hashes("mine"), hashes(&format!("{CHECKOUT}/specs")));
    world.write("mine/specs/stack.toml", "edited");
    world.run("init --empty mine").refused().says("already there");
    assert_eq!(world.read("mine/specs/stack.toml"), "edited");
    world.run("init --empty bare").ok();
    let tools = |stack: &str| hashes(&format!("{stack} gcc cmake ninja"));
    assert_eq!(tools("bare"), tools(&format!("{CHECKOUT}/specs")));
}

#[test]
fn bash_completes_a_command() {
    let script = "source <($GPUDIST completions bash); COMP_WORDS=(gpudist bui); COMP_CWORD=1
                  _gpudist gpudist bui gpudist; echo ${COMPREPLY[@]}";
    assert_eq!(World::new().sh(script), "build");
}
