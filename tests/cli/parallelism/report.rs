use super::*;

#[test]
fn the_report_is_one_page_and_file_names_stay_text() {
    let world = World::new();
    world.run("report").refused().says("no recorded build");
    let script = "cp a.c '<script>&.c'\n$CC $CFLAGS -c '<script>&.c' -o \"$PREFIX/a.o\"";
    scripted(&world, KILL_EACH_COMPILE_ONCE, script);
    world.script("top", &["app"], "touch \"$PREFIX/file\"");
    world.build("");
    assert_eq!(report(&world)["critical_path"], serde_json::json!(["app", "top"]));

    let page = (world.run("report").ok().prints("<td>&lt;script&gt;&amp;.c</td>"))
        .prints("killed from outside")
        .omits("<script")
        .omits("http");
    assert_eq!(page.stdout.matches("<svg").count(), 3);
    world.run("report -o page.html").ok().prints("page.html");
    assert_eq!(world.read("page.html"), page.stdout);
    world.run("report --trace page.html").refused().says("page.html is damaged");
}

#[test]
fn simulate_replays_a_build_on_another_machine() {
    let world = World::new();
    let attempt = |n: u64| {
        serde_json::json!({
            "file": format!("{n}.cc"), "kind": "cxx", "outcome": "succeeded", "threads": 1,
            "asked": 5000, "start": 5000 + n * 10_000, "end": 15_000 + n * 10_000,
            "reserved": "1GiB", "peak": "1GiB",
        })
    };
    let trace = serde_json::json!({
        "format": 1, "started": 0, "capacity": {"cores": 1, "memory": "2GiB"}, "reason": "",
        "samples": [],
        "packages": [{
            "name": "app", "version": "1", "needs": [], "archs": 1, "start": 0, "end": 85_000,
            "phases": [], "attempts": (0..8).map(attempt).collect::<Vec<_>>(),
        }],
    });
    world.write("trace.json", trace.to_string());
    assert_eq!(
        world.run("simulate --trace trace.json --jobs 16 --memory 5GiB").ok().stdout,
        "recorded                  1 core, 2 GiB    1 min 25 s  peak 1 GiB\n\
         simulated                 16 cores, 5 GiB  25.0 s      peak 4 GiB\n\
         simulated, safe fixed -j  5 cores, 5 GiB   25.0 s      peak 5 GiB\n\
         lower bounds: work 5.0 s, memory-time 16.0 s, critical path 15.0 s\n"
    );
}
