//! A container as Kubernetes sets it up. Its cgroup is a directory of plain files, which gpudist is
//! shown in a mount namespace, and the build itself says when memory is nearly gone.

use super::*;

/// A limit of 2 GiB, at which the kernel would kill every process.
fn in_container(world: &World, arguments: &str) -> Ran {
    // The mounts over /proc keep a sandbox from mounting its own.
    world.config("sandbox = \"off\"\n");
    world.write("cgroup/memory.oom.group", "1\n");
    world.write("cgroup/memory.max", format!("{}\n", 2u64 << 30));
    world.write("cgroup/memory.current", "0\n");
    world.write("membership", "0::/\n");
    let mount =
        format!("30 23 0:26 / {} rw - cgroup2 cgroup2 rw\n", world.path("cgroup").display());
    world.write("mounts", mount);
    let script = format!(
        "mount --bind membership /proc/$$/cgroup; mount --bind mounts /proc/$$/mountinfo
         exec {} {arguments}",
        crate::support::GPUDIST
    );
    Ran::of(world.program("unshare").args(["--map-root-user", "--mount", "bash", "-ec", &script]))
}

/// Commands that hold 60 MiB, say that the cgroup is full, and wait to be killed.
fn fill_memory(world: &World) -> String {
    let current = world.path("cgroup/memory.current").display().to_string();
    format!(
        "exec 3< <(exec dd if=/dev/zero bs=60M count=1 2>/dev/null); hog=$!; read -r -t 100 -d '' -u 3
         echo 2140000000 > {current}; wait $hog || status=$?; echo 0 > {current}"
    )
}

#[test]
fn a_lone_compile_is_killed_before_the_kernel_kills_everything() {
    let world = World::new();
    let stage = format!("if [[ $name == cc1 ]]; then\n{}\nkill -9 $$\nfi", fill_memory(&world));
    scripted(&world, &stage, "$CC $CFLAGS -c a.c -o \"$PREFIX/a.o\"");
    in_container(&world, "build --memory 64GiB --no-compile-cache")
        .failed()
        .says("and 1.8 GiB (the cgroup limit ")
        .says("; at 2 GiB the kernel would kill the whole build (")
        .says("warning: killed dd, which held 6")
        .says("the compiler was killed on a.c, and again when it ran alone");
}

#[test]
fn so_is_a_process_that_is_no_compiler() {
    let world = World::new();
    world.script("app", &[], &format!("{}\nexit $status", fill_memory(&world)));
    in_container(&world, "build")
        .failed()
        .says("since the cgroup had nearly reached its limit of 2 GiB")
        .says("app 1.0 failed in its script step, with exit status 137");
}
