use super::*;

const GIB: u64 = 1 << 30;

const V2_MOUNT: &str = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n";
const V1_MOUNTS: &str = "\
37 36 0:33 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
38 36 0:34 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
40 36 0:36 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
";

/// The budget of an idle machine of 96 cores and 500 GiB, with `files` written over it.
fn detect_with(files: &[(&str, &str)], env: &[(&str, &str)], settings: &LimitSettings) -> Budget {
    let root = tempfile::tempdir().unwrap();
    let base = [
        ("sys/devices/system/cpu/online", "0-95\n"),
        ("proc/self/status", "Name:\tgpudist\nCpus_allowed_list:\t0-95\n"),
        ("proc/meminfo", "MemTotal: 524288000 kB\nMemFree: 1 kB\nMemAvailable: 524288000 kB\n"),
    ];
    for (path, text) in base.iter().chain(files) {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let variable =
        |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    LimitSources { root: root.path(), variable: &variable }.budget(settings)
}

fn detect(files: &[(&str, &str)], env: &[(&str, &str)]) -> Budget {
    detect_with(files, env, &LimitSettings::default())
}

#[test]
fn a_whole_machine_keeps_a_margin_and_what_others_use() {
    let meminfo = "MemTotal: 524288000 kB\nMemAvailable: 419430400 kB\n";
    assert_eq!(
        detect(&[("proc/meminfo", meminfo)], &[]).explain(),
        "96 cores (the machine) and 360 GiB \
         (the machine: 500 GiB, less 100 GiB in use and a margin of 40 GiB)"
    );
}

#[test]
fn the_affinity_mask_binds() {
    let budget = detect(&[("proc/self/status", "Cpus_allowed_list:\t0-3,8,48-50\n")], &[]);
    assert_eq!((budget.cores, budget.cores_from), (8, LimitOrigin::Affinity));
}

#[test]
fn any_v2_ancestor_binds_and_page_cache_is_not_in_use() {
    let budget = detect(
        &[
            ("proc/self/cgroup", "0::/pods/a:b/build\n"),
            ("proc/self/mountinfo", V2_MOUNT),
            ("sys/fs/cgroup/pods/a:b/build/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pods/a:b/build/memory.max", "max\n"),
            ("sys/fs/cgroup/pods/a:b/cpu.max", "1200000 100000\n"),
            ("sys/fs/cgroup/pods/a:b/memory.max", &(60 * GIB).to_string()),
            ("sys/fs/cgroup/pods/cpu.max", "750000 100000\n"),
            ("sys/fs/cgroup/pods/memory.max", &(80 * GIB).to_string()),
            ("sys/fs/cgroup/pods/memory.high", &(64 * GIB).to_string()),
            ("sys/fs/cgroup/pods/memory.current", &(54 * GIB).to_string()),
            (
                "sys/fs/cgroup/pods/memory.stat",
                &format!("anon 1\ninactive_file {}\nactive_file {}\n", 25 * GIB, 5 * GIB),
            ),
        ],
        &[],
    );
    assert_eq!(
        budget.explain(),
        "8 cores (the cgroup limit /sys/fs/cgroup/pods/cpu.max) and 36 GiB (the cgroup limit \
         /sys/fs/cgroup/pods/memory.high: 64 GiB, less 24 GiB in use and a margin of 4 GiB)"
    );
}

#[test]
fn any_v1_ancestor_binds_and_unlimited_does_not() {
    let budget = detect(
        &[
            ("proc/self/cgroup", "5:cpuset:/\n4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/\n"),
            ("proc/self/mountinfo", V1_MOUNTS),
            ("sys/fs/cgroup/cpu,cpuacct/job/step/cpu.cfs_quota_us", "-1\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/step/cpu.cfs_period_us", "100000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "50000\n"),
            ("sys/fs/cgroup/memory/job/step/memory.limit_in_bytes", "9223372036854771712\n"),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", &(12 * GIB).to_string()),
            ("sys/fs/cgroup/memory/job/memory.usage_in_bytes", &(5 * GIB).to_string()),
            ("sys/fs/cgroup/memory/job/memory.stat", &format!("total_inactive_file {}", 3 * GIB)),
        ],
        &[],
    );
    assert_eq!((budget.cores, budget.memory), (4, ByteSize::gib(9)));
}

#[test]
fn a_container_finds_its_group_at_the_mount_point() {
    let mount = "9 8 0:36 /docker/ab12 /my\\040cgroups/memory ro - cgroup cgroup rw,memory\n";
    let limit = "my cgroups/memory/memory.limit_in_bytes";
    for (file, text) in [
        (limit, (10 * GIB).to_string()),
        ("my cgroups/memory/memory.stat", format!("hierarchical_memory_limit {}\n", 10 * GIB)),
    ] {
        let files = [
            ("proc/self/cgroup", "4:memory:/docker/ab12\n"),
            ("proc/self/mountinfo", mount),
            (file, &text),
        ];
        assert_eq!(detect(&files, &[]).memory, ByteSize::gib(9), "{file}");
    }
}

#[test]
fn a_slurm_allocation_binds_without_any_cgroup() {
    let allocation = |env: &[(&str, &str)]| {
        let budget = detect(&[], env);
        (budget.cores, budget.memory_from.unwrap().total)
    };
    let (gib, node) = (ByteSize::gib, "SLURM_CPUS_ON_NODE");
    assert_eq!(allocation(&[(node, "8"), ("SLURM_MEM_PER_NODE", "20480")]), (8, gib(20)));
    assert_eq!(allocation(&[(node, "8"), ("SLURM_MEM_PER_CPU", "2048")]), (8, gib(16)));
    assert_eq!(allocation(&[(node, "8"), ("SLURM_CPUS_PER_TASK", "2")]), (2, gib(500)));
    assert_eq!(allocation(&[("SLURM_JOB_CPUS_PER_NODE", "72(x2),36")]), (72, gib(500)));
    assert_eq!(
        allocation(&[("SLURM_GPUS_ON_NODE", "2"), ("SLURM_MEM_PER_GPU", "4096")]),
        (96, gib(8))
    );
    assert_eq!(allocation(&[(node, "many"), ("SLURM_MEM_PER_NODE", "0")]), (96, gib(500)));
}

#[test]
fn a_full_cgroup_leaves_nothing_and_a_small_quota_one_core() {
    let budget = detect(
        &[
            ("proc/self/cgroup", "0::/\n"),
            ("proc/self/mountinfo", V2_MOUNT),
            ("sys/fs/cgroup/cpu.max", "10000 100000\n"),
            ("sys/fs/cgroup/memory.high", "1000\n"),
            ("sys/fs/cgroup/memory.current", "2000\n"),
        ],
        &[],
    );
    assert_eq!((budget.cores, budget.memory), (1, ByteSize(0)));
}

#[test]
fn given_limits_are_taken_as_they_are() {
    let settings =
        LimitSettings { jobs: Some(200), memory: Some(ByteSize::gib(900)), ..Default::default() };
    assert_eq!(
        detect_with(&[], &[("SLURM_CPUS_ON_NODE", "8")], &settings).explain(),
        "200 cores (--jobs or limits.jobs) and 900 GiB (--memory or limits.memory)"
    );
}

#[test]
fn a_group_kill_takes_the_tightest_hard_limit_at_or_above_its_group() {
    let detect = |container: &str, given: u64| {
        let files = [
            ("proc/self/cgroup", "0::/pod/container/step\n"),
            ("proc/self/mountinfo", V2_MOUNT),
            ("sys/fs/cgroup/pod/container/memory.oom.group", container),
            ("sys/fs/cgroup/pod/container/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/container/step/memory.max", &(15 * GIB).to_string()),
            ("sys/fs/cgroup/pod/memory.max", &(20 * GIB).to_string()),
            ("sys/fs/cgroup/pod/memory.high", &(10 * GIB).to_string()),
        ];
        let settings = LimitSettings { memory: Some(ByteSize::gib(given)), ..Default::default() };
        detect_with(&files, &[], &settings)
    };
    let unset = detect("0\n", 64);
    assert_eq!((unset.memory, unset.group_kill), (ByteSize::gib(64), None));
    assert_eq!(detect("1\n", 64).memory, ByteSize::gib(9));
    assert_eq!(
        detect("1\n", 18).explain(),
        "96 cores (the machine) and 18 GiB (--memory or limits.memory); at 20 GiB the kernel would kill \
         the whole build (/sys/fs/cgroup/pod/container/memory.oom.group), so gpudist kills its \
         largest process first"
    );
}
