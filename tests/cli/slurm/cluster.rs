//! A real Slurm cluster that one test starts, and that ends with it.

use std::{
    fs,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Stdio},
};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use crate::support::{Ran, World, wait_until, with_default_sigint};

pub struct Cluster {
    pub world: World,
    daemons: Vec<Child>,
}

/// A gpudist in the background.
pub struct Coordinator {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Cluster {
    /// `settings` follow those that keep tests quick under `[slurm]`.
    pub fn start(world: World, settings: &str) -> Self {
        Self::start_with(world, settings, include_str!("slurm.conf"))
    }

    pub fn start_with(mut world: World, settings: &str, conf: &str) -> Self {
        crate::support::needs(&["slurm"]);
        let dir = world.path("slurm");
        for name in ["state", "n1", "n2", "../scratch"] {
            fs::create_dir_all(dir.join(name)).unwrap();
        }
        let mut conf =
            conf.replace("@DIR@", dir.to_str().unwrap()).replace("@USER@", &world.sh("id -un"));
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        for (number, listener) in listeners.into_iter().enumerate() {
            let port = listener.local_addr().unwrap().port();
            conf = conf.replace(&format!("@PORT{number}@"), &port.to_string());
        }
        let conf = world.write("slurm/slurm.conf", conf);
        world.write("slurm/gres.conf", "NodeName=n2 Name=gpu File=/dev/null\n");
        // slurmd always loads a cgroup plugin. This one does nothing until a plugin asks it to.
        let unused = format!("CgroupPlugin=cgroup/v1\nCgroupMountpoint={}/none\n", dir.display());
        world.write("slurm/cgroup.conf", unused);
        world.env.push(("SLURM_CONF".into(), conf.to_str().unwrap().into()));

        let start = |(program, arguments): (&str, &[&str])| {
            let mut daemon = world.program(program);
            daemon.args(arguments).stdout(Stdio::null()).stderr(Stdio::null());
            // SAFETY: the closure makes one system call.
            unsafe { daemon.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
            daemon
                .spawn()
                .unwrap_or_else(|error| panic!("{program}: {error}: run `cargo xtask setup`"))
        };
        let mut daemons = vec![start(("/usr/sbin/slurmctld", &["-D"]))];
        wait_until("the controller answers", || world.sh("scontrol ping || true").contains("UP"));
        daemons.extend(["n1", "n2"].map(|node| start(("/usr/sbin/slurmd", &["-D", "-N", node]))));
        let cluster = Self { world, daemons };
        wait_until("both nodes are idle", || {
            cluster.world.sh("sinfo -hN -p build -o %t") == "idle\nidle"
        });
        cluster.configure(settings);
        cluster
    }

    pub fn configure(&self, settings: &str) {
        let scratch = self.world.path("scratch");
        self.world.config(&format!("[slurm]\npoll-seconds = 1\nscratch = {scratch:?}\n{settings}"));
    }

    /// Every job so far in the order of submission, in squeue's `format`.
    pub fn jobs(&self, format: &str) -> Vec<String> {
        let listed = self.world.sh(&format!("squeue -h -t all -S i -o '{format}'"));
        listed.lines().map(String::from).collect()
    }

    /// A package whose build waits for [`Self::release`].
    pub fn gated(&self, name: &str, before: &str) {
        let wait = "touch $BUILD/waiting; until [ -e $BUILD/go ]; do sleep 0.2; done";
        self.world.script(name, &[], &format!("{before}\n{wait}\necho {name} > $PREFIX/name"));
    }

    fn gates(&self, name: &str) -> Vec<PathBuf> {
        let jobs = fs::read_dir(self.world.path("scratch")).unwrap().flatten();
        let dirs = jobs.map(|job| job.path().join(format!("root/work/{name}/build")));
        dirs.filter(|dir| dir.join("waiting").exists()).collect()
    }

    /// Waits until a job is at the package's gate, and takes away its mark.
    pub fn await_gate(&self, name: &str) -> PathBuf {
        wait_until(&format!("{name} waits at its gate"), || !self.gates(name).is_empty());
        let dir = self.gates(name).remove(0);
        fs::remove_file(dir.join("waiting")).unwrap();
        dir
    }

    pub fn release(gate: PathBuf) {
        fs::write(gate.join("go"), "").unwrap();
    }

    pub fn coordinator(&self, arguments: &str) -> Coordinator {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.world.path(name));
        let mut command = self.world.command(&format!("build --json --executor slurm {arguments}"));
        with_default_sigint(&mut command)
            .stdout(fs::File::create(&stdout).unwrap())
            .stderr(fs::File::create(&stderr).unwrap());
        Coordinator { child: command.spawn().unwrap(), stdout, stderr }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.world.sh("tail -n 12 stderr slurm/*.log 2>&1 || true");
            eprintln!("{logs}");
        }
        // A job outlives its node's daemon.
        self.world.sh("timeout 20 sh -c 'scancel --me; while squeue -h | grep -q .; do sleep 0.2; done' || true");
        for daemon in &mut self.daemons {
            _ = daemon.kill();
            _ = daemon.wait();
        }
    }
}

impl Coordinator {
    pub fn await_words(&self, words: &str) {
        wait_until(words, || fs::read_to_string(&self.stderr).unwrap().contains(words));
    }

    pub fn signal(self, signal: Signal) -> Ran {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Ran {
        wait_until("gpudist ends", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] =
            [&self.stdout, &self.stderr].map(|it| fs::read_to_string(it).unwrap());
        Ran { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
