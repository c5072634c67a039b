//! `--executor slurm`, on a real cluster of two nodes.

mod cluster;
mod limits;

use rustix::process::Signal;

use self::cluster::Cluster;
use crate::{
    release::packs,
    support::{World, wait_until},
};

const ALL_GET_JOBS: &str = "local-seconds = 0\nfirst-cores = 1\n";

#[test]
fn jobs_make_the_trees_of_a_local_build_and_are_sized_by_history() {
    let mut world = World::new();
    world.root = world.path("a root with %j");
    // A user's own filter must not hide our jobs.
    world.env.push(("SQUEUE_PARTITION".into(), "gpu".into()));
    let cluster = Cluster::start(world, "first-minutes = 77\naccount = \"stack\"");
    let world = &cluster.world;
    let jobs = |format: &str| world.sh(&format!("squeue -h -t all -S i -p build -o '{format}'"));
    let make = "all:\n\t$(CC) -shared -fPIC a.c -o liba.so\ninstall:\n\
                \tmkdir $(PREFIX)/lib; cp liba.so $(PREFIX)/lib; ln -s liba.so $(PREFIX)/lib/alias\n";
    world.project("a", "make", &[], &[("Makefile", make), ("a.c", "int a(void) { return 1; }\n")]);
    let patch = "--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-int a(void) { return 1; }\n+int a(void) { return 7; }\n";
    world.write("patches/a/seven.patch", patch);
    world.append("specs/a.toml", "\n[[patch]]\nfile = \"seven.patch\"\nreason = \"seven\"\n");
    let link = "mkdir $PREFIX/bin; echo 'int a(void); int main(void) { return a(); }' > b.c\n\
                $CC b.c -la -o $PREFIX/bin/b; echo linked b";
    world.script("b", &["a"], link);
    world.spec("all", "[package]\nversion = \"1\"\n[dependencies]\nb = \"*\"\n");

    let local = world.build("--root local --no-compile-cache");
    let built = world.build("--executor slurm").says("b: started as job").says("b: script");
    assert_eq!(built.each("tree"), local.each("tree"));
    assert_eq!(built.compiles(), local.compiles());
    assert_eq!(jobs("%C %m %l %a"), "2 4G 1:17:00 stack\n2 4G 1:17:00 stack");
    world.run("run b -- b").exits(7);
    world.run("log b").ok().prints("linked b");
    world.run("verify").ok();
    world.run("report --output report.html").ok();
    assert!(world.read("report.html").contains("b.c"));
    assert!(!world.root.join("slurm").exists());
    wait_until("scratch is empty", || world.sh("ls scratch").is_empty());

    cluster.configure("local-seconds = 3600");
    world.replace("specs/b.toml", "linked b", "cp b.c $PREFIX");
    world.build("--executor slurm").omits("job");
    cluster.configure("local-seconds = 0");
    world.replace("specs/b.toml", "cp b.c $PREFIX", "cp b.c $PREFIX/c");
    world.build("--executor slurm").says("b: submitted with 1 core, 1.");
    assert_eq!(jobs("%i").lines().count(), 3);
}

#[test]
fn a_true_failure_is_diagnosed_kept_and_not_submitted_again() {
    let cluster = Cluster::start(World::new(), "");
    let world = &cluster.world;
    world.script("a", &[], "echo 'int a = nothing;' > $BUILD/a.c; $CC -c $BUILD/a.c");
    for submitted in [1, 2] {
        // The first, quick failure must not make the package look trivial.
        let ran = world.run("build --executor slurm").failed().says("'nothing' undeclared");
        ran.says("ran as: job").omits("scratch");
        assert_eq!(cluster.jobs("%i").len(), submitted);
    }
    world.run("shell a -- cat ../build/a.c").ok().prints("int a = nothing;");

    world.config("[slurm]\npoll-seconds = 1\nscratch = \"/no/such/disk\"");
    world
        .run("build --executor slurm")
        .failed()
        .says("ended without an answer")
        .says("/no/such/disk");
    cluster.configure("partition = \"biuld\"");
    world.run("build --executor slurm").refused().says("did you mean `build`?");
    cluster.configure("constraint = \"quantum\"");
    world.run("build --executor slurm").refused().says("Invalid feature");
    assert_eq!(cluster.jobs("%i").len(), 3);
}

#[test]
fn a_job_that_is_preempted_or_loses_its_node_is_submitted_again() {
    let cluster = Cluster::start(World::new(), ALL_GET_JOBS);
    cluster.gated("a", "");
    let coordinator = cluster.coordinator("");
    cluster.await_gate("a");
    let node = cluster.jobs("%N").remove(0);
    cluster.world.sh(&format!("sbatch -p urgent -w {node} -c 2 -o /dev/null --wrap true"));
    coordinator.await_words("was preempted; submitting it again");
    cluster.await_gate("a");
    let node = cluster.jobs("%N").pop().unwrap();
    cluster.world.sh(&format!("scontrol update nodename={node} state=down reason=test"));
    coordinator.await_words("lost its node; submitting it again");
    Cluster::release(cluster.await_gate("a"));
    assert_eq!(coordinator.finish().ok().each("result"), "a=built");
    assert_ne!(cluster.jobs("%N").pop().unwrap(), node);
}

#[test]
fn a_job_that_runs_out_of_memory_grows_and_the_size_is_remembered() {
    let settings = format!("{ALL_GET_JOBS}first-memory = \"400MiB\"\n");
    let cluster = Cluster::start(World::new(), &format!("{settings}max-memory = \"400MiB\""));
    let world = &cluster.world;
    cluster.gated("a", "{ head -c 420M /dev/zero; sleep 600; } | tail &");
    world.run("build --executor slurm").failed().says("ran out of memory, with the 400 MiB");

    cluster.configure(&settings);
    let coordinator = cluster.coordinator("");
    coordinator.await_words("ran out of memory; submitting it again with 1 core, 800 MiB");
    wait_until("it is built", || {
        world.sh("for dir in scratch/*/root/work/a/build; do touch $dir/go || true; done");
        world.root.join("state/slurm.json").exists()
    });
    coordinator.finish().ok();
    assert_eq!(cluster.jobs("%m"), ["400M", "400M", "800M"]);
    world.script("a", &[], "echo changed > $PREFIX/name");
    std::fs::remove_file(world.root.join("state/history.json")).unwrap();
    world.build("--executor slurm").says("submitted with 1 core, 800 MiB");
}

#[test]
fn a_job_that_runs_out_of_time_gets_more() {
    let cluster = Cluster::start(World::new(), &format!("{ALL_GET_JOBS}first-minutes = 5"));
    cluster.gated("a", "");
    let coordinator = cluster.coordinator("");
    cluster.await_gate("a");
    cluster.world.sh(&format!("scontrol update job={} timelimit=0", cluster.jobs("%i")[0]));
    coordinator.await_words("ran out of time; submitting it again");
    Cluster::release(cluster.await_gate("a"));
    coordinator.finish().ok();
    assert_eq!(cluster.jobs("%l")[1], "20:00");
}

#[test]
fn ctrl_c_cancels_our_jobs_and_no_others() {
    let cluster = Cluster::start(World::new(), "");
    let world = &cluster.world;
    world.sh("sbatch -J gpudist-a-another -c 2 --mem 100 -o /dev/null --wrap 'sleep 600'");
    wait_until("the other job runs", || cluster.jobs("%T") == ["RUNNING"]);
    cluster.gated("a", "");
    cluster.gated("b", "");
    let coordinator = cluster.coordinator("");
    coordinator.await_words(": script");
    coordinator.await_words(": queued as job");
    let ended = coordinator.signal(Signal::INT).says("cancelled 2 Slurm jobs");
    assert_eq!(ended.code, None);
    wait_until("ours are cancelled", || {
        cluster.jobs("%T") == ["RUNNING", "CANCELLED", "CANCELLED"]
    });
    wait_until("scratch is empty", || world.sh("ls scratch").is_empty());

    world.script("b", &[], "true");
    let coordinator = cluster.coordinator("a");
    cluster.await_gate("a");
    world.sh(&format!("scancel {}", cluster.jobs("%i")[3]));
    coordinator.finish().failed().says("was stopped from outside (CANCELLED)");
    assert_eq!(cluster.jobs("%i").len(), 4);
}

#[test]
fn a_new_coordinator_adopts_running_jobs_and_finished_trees() {
    let cluster = Cluster::start(World::new(), ALL_GET_JOBS);
    let world = &cluster.world;
    let names = ["changed", "damaged", "finished", "running"];
    names.iter().for_each(|name| cluster.gated(name, ""));
    let first = cluster.coordinator("");
    let [_, damaged, finished, running] = names.map(|name| cluster.await_gate(name));
    first.signal(Signal::KILL);
    [damaged, finished].into_iter().for_each(Cluster::release);
    let completed = || cluster.jobs("%T").iter().filter(|state| *state == "COMPLETED").count();
    wait_until("two jobs are done", || completed() == 2);
    world.sh("f=$(echo root/slurm/gpudist-damaged-*/tree/name); rm -f $f; echo torn > $f");
    world.script("changed", &[], "echo new > $PREFIX/name");

    let second = cluster.coordinator("");
    second.await_words("running: adopting the job");
    second.await_words("left no whole result");
    [running, cluster.await_gate("damaged")].into_iter().for_each(Cluster::release);
    let built = second.finish().ok();
    assert_eq!(built.each("result"), names.map(|name| format!("{name}=built")).join(" "));
    assert_eq!(world.read(world.prefix("damaged").join("name")), "damaged\n");
    assert_eq!(cluster.jobs("%i").len(), 6);
    let is_cancelled = |job: &String| job.starts_with("CANCELLED gpudist-changed-");
    wait_until("the outdated job is cancelled", || cluster.jobs("%T %j").iter().any(is_cancelled));
}

#[test]
fn all_jobs_share_one_squeue_and_wait_out_a_busy_controller() {
    let cluster = Cluster::start(World::new(), ALL_GET_JOBS);
    let world = &cluster.world;
    world.config("[slurm]\npoll-seconds = 3600\nfirst-cores = 1");
    let counting = "#!/bin/sh\necho call >> calls\nexec /usr/bin/squeue \"$@\"\n";
    world.write_program("tools/bin/squeue", counting);
    ["a", "b", "c"].iter().for_each(|name| world.script(name, &[], "sleep 1"));
    world.build("--executor slurm");
    assert_eq!(world.read("calls"), "call\n");

    // The request arrives, and its reply is lost.
    let lossy =
        "#!/bin/sh\n/usr/bin/sbatch \"$@\"\necho 'Socket timed out on send/recv' >&2; exit 1\n";
    world.write_program("tools/bin/sbatch", lossy);
    cluster.configure(ALL_GET_JOBS);
    world.script("a", &[], "true");
    world.build("--executor slurm").says("waiting to submit");
    assert_eq!(cluster.jobs("%i").len(), 4);
}

#[test]
fn gpu_tests_go_to_gpu_nodes() {
    let cluster = Cluster::start(World::new(), "[slurm.gpu]\nmemory = \"1GiB\"");
    let world = &cluster.world;
    let test = |name: &str, run: &str, gpu: bool| {
        format!("[[test]]\nname = \"{name}\"\nrun = '{run}'\ngpu = {gpu}\n")
    };
    let tests = [
        test(
            "there",
            "echo on $SLURMD_NODENAME with $SLURM_GPUS_ON_NODE; echo rate=3 >> $METRICS",
            true,
        ),
        test("wrong", "echo no kernel image; exit 4", true),
        test("here", "test -z \"${SLURM_JOB_ID:-}\"", false),
    ];
    world.spec("a", &format!("[package]\nversion = \"1\"\n{}", tests.concat()));
    let report = world.run("test --json --executor slurm").failed().json();
    let field = |at: usize, name: &str| report["tests"][at][name].to_string();
    assert_eq!([0, 1, 2].map(|at| field(at, "result")), ["\"passed\"", "\"failed\"", "\"passed\""]);
    assert_eq!(field(0, "output"), "\"on n2 with 1\\n\"");
    assert_eq!(field(0, "metrics"), "{\"rate\":3.0}");
    assert_eq!(field(1, "reason"), "\"it exited with 4\"");
    assert_eq!(cluster.jobs("%N"), ["n2", "n2"]);

    cluster.configure("[slurm.gpu]\ngres = \"gpu:4\"");
    world.run("test --executor slurm").refused().says("--gres=gpu:4");
}

#[test]
fn no_job_is_left_waiting_in_vain() {
    let held = format!("{ALL_GET_JOBS}args = [\"--hold\"]\n");
    let cluster = Cluster::start(World::new(), &held);
    let world = &cluster.world;
    world.script("a", &[], "exit 3");
    world.script("b", &[], "true");
    let coordinator = cluster.coordinator("");
    coordinator.await_words("a: queued");
    coordinator.await_words("b: queued");
    world.sh("scontrol release $(squeue -h -o '%i %j' | grep gpudist-a- | cut -d' ' -f1)");
    assert_eq!(coordinator.finish().failed().each("result"), "a=failed b=skipped");

    let coordinator = cluster.coordinator("b");
    coordinator.await_words("b: queued");
    coordinator.signal(Signal::KILL);
    cluster.configure(ALL_GET_JOBS);
    world.build("b --executor slurm").omits("adopting");

    world.script("b", &[], "echo changed");
    world.sh("scontrol update partition=build MaxMemPerNode=100");
    let ran = world.run("build b --executor slurm");
    assert_ne!(ran.code, Some(0));
    ran.says("max-memory");
    assert_eq!(world.sh("squeue -h -t pending"), "");

    cluster.configure("args = [\"--partition=gpu\"]");
    world.run("build b --executor slurm").refused().says("set `partition`");
}

#[test]
fn a_killed_step_is_taken_for_a_lack_of_memory() {
    let cluster = Cluster::start(World::new(), &format!("{ALL_GET_JOBS}retries = 1"));
    cluster.world.script("a", &[], "bash -c 'kill -9 $$'; true");
    cluster
        .world
        .run("build --executor slurm")
        .failed()
        .says("ran out of memory; submitting it again");
}

#[test]
fn no_memory_is_asked_of_nodes_that_declare_none() {
    let conf = include_str!("slurm.conf").replace(" RealMemory=8000", "");
    let conf =
        conf.replace("CR_Core_Memory", "CR_Core").replace("JobAcctGatherParams=OverMemoryKill", "");
    let cluster = Cluster::start_with(World::new(), "local-seconds = 0", &conf);
    let world = &cluster.world;
    world.script("a", &[], "echo 'int a;' > a.c; $CC -c a.c -o $PREFIX/a.o");
    world
        .build("--executor slurm")
        .says("a: submitted with 2 cores, 240 min")
        .omits("over the budget");
    world.replace("specs/a.toml", "int a;", "int b;");
    world.build("--executor slurm").says("a: submitted with 1 core, 11 min");
    assert_eq!(cluster.jobs("%m"), ["0", "0"]);
}

#[test]
fn a_job_gives_a_pack_and_uses_one() {
    let cluster = Cluster::start(World::new(), ALL_GET_JOBS);
    let world = &cluster.world;
    packs::add_sum(world);
    world.build("--executor slurm").says("sum: started as job");
    world.sh("$GPUDIST push --to repo --key key; rm -r home/.cache/gpudist/compiles");
    world.replace("specs/sum/a.c", "1", "10");
    let built = world.build(&format!("--executor slurm {}", packs::CACHE));
    assert_eq!(built.says("sum: started as job").compiles(), (1, 2));
}
