//! An image of a CUDA program under the tools that sites use, its cost against `tar` and `gzip`, and
//! the size of a trimmed install.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::{Bench, Target, measure::medians};
use crate::{
    command::{checkout, output},
    tools::{self, BUBBLEWRAP, Registry, Tool, UMOCI},
};

const SKOPEO: Tool = Tool {
    name: "skopeo",
    from: Registry::Debian { packages: &["skopeo"], file: "/usr/bin/skopeo" },
};
const APPTAINER: Tool = Tool { name: "apptainer", from: Registry::Conda(&["apptainer"]) };

const TWICE: &str = r#"#include <iostream>
__global__ void twice(int* x) { x[threadIdx.x] *= 2; }
int main() {
  int* x;
  if (cudaMallocManaged(&x, sizeof(int)) != cudaSuccess) {
    std::cout << "twice: no GPU\n";
    return 0;
  }
  *x = 21;
  twice<<<1, 1>>>(x);
  cudaDeviceSynchronize();
  std::cout << "twice: " << *x << "\n";
  return *x != 42;
}
"#;
const MATCH: &str =
    "#include <re2/re2.h>\nint main() { return !RE2::FullMatch(\"aa\", \"a+\"); }\n";

/// Writes and builds an overlay on the shipped stack, with one program that is compiled by `command`.
fn build(
    bench: &Bench,
    dependency: &str,
    (file, source): (&str, &str),
    command: &str,
) -> Result<()> {
    let shipped = tools::shipped(&bench.gpudist, &[dependency])?;
    let (specs, base) = (bench.dir.join("specs"), checkout().join("specs"));
    fs_err::create_dir_all(specs.join("program"))?;
    fs_err::write(specs.join("program").join(file), source)?;
    fs_err::write(specs.join("stack.toml"), format!("[stack]\nextends = {base:?}\n"))?;
    let spec = format!(
        "[package]\nversion = '1'\n[dependencies]\n{dependency} = '*'\n[[source]]\npath = 'program'\n\
         [build]\nsystem = 'script'\ndebug = true\n\
         script = 'mkdir $PREFIX/bin; {command} -o $PREFIX/bin/program'\n"
    );
    fs_err::write(specs.join("program.toml"), spec)?;
    let sources = tools::dir().join("sources");
    let config = format!("upstream = {shipped:?}\n[sources]\ndir = {sources:?}\n");
    fs_err::write(bench.dir.join("site.toml"), config)?;
    output(&mut shell(bench, "$GPUDIST --config site.toml build program")).map(drop)
}

fn shell(bench: &Bench, script: &str) -> Command {
    let mut shell = Command::new("bash");
    shell.current_dir(&bench.dir).args(["-euo", "pipefail", "-c", script]);
    shell.env("GPUDIST", &bench.gpudist).env("GPUDIST_ROOT", bench.dir.join("root"));
    shell.env("XDG_CONFIG_HOME", &bench.dir).env_remove("GPUDIST_CONFIG");
    shell
}

struct LocalRegistry {
    child: Child,
    address: String,
}

impl LocalRegistry {
    fn start(bench: &Bench) -> Result<Self> {
        // Only unpacked, since installing it would start a service on every address.
        output(&mut shell(
            bench,
            "apt-get download docker-registry; dpkg -x docker-registry*.deb deb",
        ))?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let (file, dir) = (bench.dir.join("registry.yml"), bench.dir.join("registry"));
        let storage = format!("storage: {{filesystem: {{rootdirectory: {dir:?}}}}}");
        fs_err::write(&file, format!("version: 0.1\n{storage}\nhttp: {{addr: {address:?}}}\n"))?;
        let mut serve = Command::new(bench.dir.join("deb/usr/bin/docker-registry"));
        serve.arg("serve").arg(file).stdout(Stdio::null()).stderr(Stdio::null());
        let registry = Self { child: serve.spawn()?, address };
        let listens = |_: &u32| {
            std::thread::sleep(Duration::from_millis(100));
            TcpStream::connect(&registry.address).is_ok()
        };
        (0..600).find(listens).context("the registry does not start")?;
        Ok(registry)
    }
}

impl Drop for LocalRegistry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn run(bench: &mut Bench) -> Result<()> {
    [SKOPEO, UMOCI, BUBBLEWRAP].iter().try_for_each(|tool| tool.install().map(drop))?;
    let apptainer = APPTAINER.install()?;
    build(bench, "cuda", ("twice.cu", TWICE), "nvcc $CUDAFLAGS -cudart shared twice.cu")?;
    let export =
        "$GPUDIST --config site.toml --jobs 1 export oci program --allow non-redistributable";
    let written = output(&mut shell(bench, &format!("{export} -o image")))?;
    print!("  {}", written.replacen('\n', ", ", 1));

    let registry = LocalRegistry::start(bench)?;
    let remote = format!("docker://{}/test/image:v1", registry.address);
    let script = format!(
        "skopeo --insecure-policy copy -q --dest-tls-verify=false oci:image:latest {remote}
         skopeo --insecure-policy copy -q --src-tls-verify=false {remote} oci:pulled:v1
         umoci unpack --rootless --image pulled:v1 bundle
         cat pulled/index.json"
    );
    let digest = written.lines().last().unwrap_or("none");
    ensure!(output(&mut shell(bench, &script))?.contains(digest), "the pulled image is another");
    let runners = [
        "bwrap --unshare-user --ro-bind bundle/rootfs / --proc /proc --dev /dev --clearenv \
         /bin/sh -c 'exec /opt/gpudist/*/external/program/*/bin/program'"
            .into(),
        format!(
            "export PATH='{}':$PATH APPTAINER_CACHEDIR=$PWD/cache APPTAINER_TMPDIR=$PWD
             apptainer -q build --sandbox sandbox oci:$PWD/image
             apptainer -q exec --userns --no-home sandbox program",
            apptainer.display()
        ),
    ];
    for (name, script) in ["umoci and bubblewrap", "apptainer"].iter().zip(runners) {
        let said = output(&mut shell(bench, &script))?;
        ensure!(said.starts_with("twice: "), "under {name}, the program said {said:?}");
        print!("  under {name}: {said}");
    }

    let mut ours = shell(bench, &format!("rm -r image; {export} -o image"));
    let mut tar = shell(bench, "tar -C bundle/rootfs -czf files.tar.gz .");
    let [ours, tar] = medians(3, [&mut ours, &mut tar])?;
    println!("  export oci, on one core: {ours}\n  tar and gzip: {tar}");
    bench.judge("export oci over tar and gzip", ours.seconds / tar.seconds, Target::AtMost(1.3));
    Ok(())
}

pub fn trimmed_install(bench: &mut Bench) -> Result<()> {
    build(bench, "re2", ("match.cc", MATCH), "c++ match.cc -lre2")?;
    let script = "$GPUDIST keygen key >&2
        $GPUDIST --config site.toml release r program --allow uncommitted --to repo --key key >&2
        $GPUDIST --root fresh install r program --from repo --trust key.pub >&2
        $GPUDIST --root fresh --release r run -- program
        du -sm fresh | cut -f1";
    let size = output(&mut shell(bench, script))?.trim().parse()?;
    bench.judge("a program on re2, installed, MiB", size, Target::AtMost(100.0));
    Ok(())
}
