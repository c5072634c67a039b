use super::*;

#[test]
fn exactly_the_given_jobs_run_at_once_even_above_the_core_count() {
    let world = World::new();
    let stage = r#"if [[ $name == cc1 ]]; then
  for slot in 1 2 3 4 5 6 none; do once slot$slot && break; done
  [[ $slot == none ]] && exit 1
  [[ $slot == 6 ]] && once full
  until [[ -d $TMPDIR/once-full ]] || (( SECONDS > 100 )); do sleep 0.05; done
  sleep 0.2; rmdir "$TMPDIR/once-slot$slot"
fi"#;
    let script = "for n in {1..12}; do $CC $CFLAGS -c a.c -o $n.o & done\nwait\n\
        ls {1..12}.o \"$TMPDIR/once-full\"";
    scripted(&world, stage, script);
    assert_eq!(world.build("--jobs 6 --memory 4GiB --no-compile-cache").compiles().0, 12);
}

/// Each compile takes 100 MiB. With `MEET`, the first attempts hold it until one of them is dead.
const HEAVY: &str = r#"hold() { :; }
if [[ $name == cc1 && -n $MEET ]] && once "$file"; then
  ln -s /proc/$$/exe "$TMPDIR/$file.alive"
  until [[ -L $TMPDIR/a.c.alive && -L $TMPDIR/b.c.alive ]]; do sleep 0.05; done
  hold() { while [[ -e $TMPDIR/a.c.alive && -e $TMPDIR/b.c.alive ]] && (( SECONDS < 100 )); do sleep 0.05; done; }
fi
[[ $name == cc1 ]] && dd if=/dev/zero bs=100M count=1 2>/dev/null | hold"#;

#[test]
fn the_youngest_job_is_stopped_and_history_prevents_it_next_time() {
    let world = World::new();
    let compile = "$CC $CFLAGS -c a.c &\n$CC $CFLAGS -c b.c\nwait\ncp a.o b.o \"$PREFIX\"";
    scripted(&world, HEAVY, &format!("export MEET=yes\n{compile}"));
    world.append("specs/app.toml", "[resources]\nc-memory = \"1MiB\"\n");
    let budget = "--jobs 2 --memory 180MiB";
    world.run("plan").ok().omits("estimated");
    assert!(retried(&world.build(budget)) >= 1);
    assert_eq!(report(&world)["retries"][0]["outcome"], "stopped");

    world.replace("specs/app.toml", "export MEET=yes", "");
    world.replace("specs/app.toml", "\"1.0\"", "\"2.0\"");
    let is_learned = |arguments: &str| {
        let plan = world.run(&format!("plan --json {budget} {arguments}")).ok().json();
        assert!(
            (100 << 20..180 << 20).contains(&plan["estimate"]["peak_memory"].as_u64().unwrap())
        );
        assert_eq!(retried(&world.build(&format!("{budget} {arguments} --no-compile-cache"))), 0);
        let report = world.run(&format!("report --json {arguments}")).ok().json();
        assert!(report["heaviest"][1]["reserved"].as_u64().unwrap() >= 100 << 20);
    };
    is_learned("");
    world.sh("cp root/state/history.json home/shared.json");
    world.config("[limits]\nhistory = \"~/shared.json\"\n");
    is_learned("--root another");
}

#[test]
fn one_job_over_the_budget_finishes_with_a_warning() {
    let world = World::new();
    scripted(&world, HEAVY, "$CC $CFLAGS -c a.c -o \"$PREFIX/a.o\"");
    let build = world.build("--memory 50MiB").says("app: a.c alone took");
    assert_eq!(retried(&build), 0);
}

#[test]
fn plan_names_the_limit_that_decided() {
    let mut world = World::new();
    world.script("app", &[], "true");
    world.env.push(("SLURM_MEM_PER_NODE".into(), "100".into()));
    world.run("plan --jobs 300").ok().prints(
        "300 cores (--jobs or limits.jobs) and 75 MiB \
         (the Slurm allocation, SLURM_MEM_PER_NODE: 100 MiB, less a margin of 25 MiB)",
    );
}

#[test]
fn a_damaged_history_is_a_warning_and_a_newer_one_is_refused() {
    let world = World::new();
    world.script("app", &[], "touch \"$PREFIX/file\"");
    world.config("[limits]\nhistory = \"~/shared.json\"\n");
    world.write("home/shared.json", r#"{"format": 99}"#);
    world.run("build").refused().says("shared.json has format 99");
    world.write("home/shared.json", r#"{"format": 1, "packa"#);
    world.run("build").ok().says("shared.json is damaged");
}

#[test]
fn an_error_does_not_wait_for_the_queue() {
    let world = World::with_cmake();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n\
        foreach(n RANGE 5)\n  add_library(lib${n} main.c)\nendforeach()\n";
    // The first to run fails. The next hold the cores while ninja reports that.
    let stage = r#"if [[ $file == main.c ]]; then
  once first && { echo "main.c:1:1: error: the real one" >&2; exit 1; }
  sleep 3
fi"#;
    package(&world, "cmake", stage, &[("CMakeLists.txt", lists), ("main.c", MAIN)], "");
    let build = world.run("build --json --jobs 2").failed().says("the real one");
    assert!(build.compiles().0 < 6);
    let log = world.run("log app").ok().omits("not run").stdout;
    assert_eq!(log.matches("FAILED: ").count(), 1, "{log}");
}
