//! A step that prints nothing.

use crate::support::{Ran, World};

#[test]
fn a_silent_step_is_named_and_then_stopped_at_the_sites_limit() {
    let world = World::new();
    world.config("[limits]\nmax-silent-seconds = 4\n");
    world.script("a", &[], "echo starting; printf 'Go on? '; sleep 600");
    let mut on_terminal = world.program("script");
    let build = format!("{} build --root other", crate::support::GPUDIST);
    let on_terminal = on_terminal.env("TERM", "xterm").args(["-qec", &build, "/dev/null"]);
    std::thread::scope(|scope| {
        scope
            .spawn(|| Ran::of(on_terminal).failed().prints("a: script has printed nothing for 2s"));
        world.run("build --jobs 1 --memory 1GiB").failed().stderr_is(snapbox::str![[r#"
1 core (--jobs or limits.jobs) and 1 GiB (--memory or limits.memory)
a: script
a: script has printed nothing for 2s (running: sleep)
error: a 1.0 was stopped in its script step, which printed nothing for 4s
  = running: sleep
  = the log ends with:
      starting
      Go on?
  = fix: if the step is only slow, raise `max-silent-seconds` under [limits] in the config
  = log: [DIR]/root/logs/a/[HASH].log
  = help: `gpudist shell a` enters the build; `gpudist build a` goes on after a fix

[1/1] failed a 1.0

"#]]);
    });
}

#[test]
fn a_step_that_keeps_printing_or_waits_for_memory_is_not_silent() {
    let world = World::new();
    world.config("[limits]\nmax-silent-seconds = 4\n");
    // Its one compile holds all the memory for longer than the limit, while the script prints.
    world.write_program("specs/slow/stage", "#!/bin/sh\nsleep 7\n");
    let compile = "$CC -wrapper ./stage -S a.c &\nwhile kill -0 $! 2>/dev/null; do echo busy; sleep 0.2; done";
    world.project("slow", "script", &[], &[("a.c", "")]);
    world.append(
        "specs/slow.toml",
        &format!("script = '''\n{compile}\n'''\n[resources]\nc-memory = \"1GiB\"\n"),
    );
    world.script("waits", &[], "sleep 1; echo 'int a;' > a.c; echo asking; $CC -c a.c");
    world.build("--jobs 2 --memory 1GiB --no-compile-cache");
}
