//! Takes out of a compiler's command what would make its result depend on the machine or the moment.

use std::{ffi::OsString, io::Write, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{arguments, invocation::Invocation};
use crate::model::{ContentDigest, CpuLevel, Encoder, placeholder};

/// In the support directory: each `native` flag that was replaced, one to a line.
pub const REPLACED_FLAGS: &str = "native";

const NATIVE_CPU: [&str; 3] = ["-march=native", "-mcpu=native", "-mtune=native"];
const GPU_ARCH: [&str; 2] = ["-arch", "--gpu-architecture"];
/// With any of these, GCC writes a random number or the time into the object.
const NEED_SEED: [&str; 7] = [
    "-flto",
    "--coverage",
    "-coverage",
    "-fprofile-arcs",
    "-ftest-coverage",
    "-fprofile-generate",
    "-fcondition-coverage",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Portability {
    pub package: String,
    pub cpu_level: Option<CpuLevel>,
    /// The `-gencode` flags that stand for nvcc's arch `native`.
    pub gpu_archs: Vec<String>,
    /// The support directory, as the build sees it.
    pub support: String,
}

impl Portability {
    /// `command[0]` is the compiler.
    pub fn apply(&self, command: &mut Vec<OsString>, invocation: &Invocation) -> Result<()> {
        let given = arguments::expand(&command[1..]);
        let needs_seed = !invocation.is_nvcc && needs_seed(&given, invocation);
        if given.iter().any(|argument| argument.to_string_lossy().contains("native")) {
            let (kept, replaced) = self.without_native(given, invocation.is_nvcc);
            if !replaced.is_empty() {
                command.splice(1.., kept);
                self.report(&replaced, invocation)?;
            }
        }
        if needs_seed {
            let seed = self.seed(&std::env::current_dir()?, invocation);
            command.push(format!("-frandom-seed={seed}").into());
        }
        if let Some(level) = self.cpu_level {
            // First, so that a file which is chosen at run time can still name its own CPU.
            let forward = if invocation.is_nvcc { "-Xcompiler=" } else { "" };
            command.insert(1, format!("{forward}-march={level}").into());
        }
        Ok(())
    }

    /// The arguments to run with, and the `native` flags that were among those `given`.
    fn without_native(&self, given: Vec<OsString>, is_nvcc: bool) -> (Vec<OsString>, Vec<&str>) {
        let (mut kept, mut replaced, mut wants_archs) = (Vec::new(), Vec::new(), false);
        let mut rest = given.into_iter().peekable();
        while let Some(argument) = rest.next() {
            let text = argument.to_string_lossy().into_owned();
            if !is_nvcc {
                match NATIVE_CPU.into_iter().find(|flag| text.starts_with(flag)) {
                    Some(flag) => replaced.push(flag),
                    None => kept.push(argument),
                }
            } else if GPU_ARCH.iter().any(|option| text.strip_prefix(option) == Some("=native"))
                || GPU_ARCH.contains(&&*text) && rest.next_if(|it| it == "native").is_some()
            {
                wants_archs = true;
            } else {
                // nvcc hands these to the host compiler's shim, which drops them.
                replaced.extend(NATIVE_CPU.into_iter().filter(|flag| text.contains(flag)));
                kept.push(argument);
            }
        }
        if wants_archs {
            replaced.push("-arch=native");
            let archs = self.gpu_archs.iter().map(OsString::from);
            kept.extend(archs.filter(|flag| !kept.contains(flag)).collect::<Vec<_>>());
        }
        (kept, replaced)
    }

    /// A project that only tries the flag while it configures has not used it.
    fn report(&self, replaced: &[&str], invocation: &Invocation) -> Result<()> {
        if invocation.is_probe(&std::env::current_dir()?) {
            return Ok(());
        }
        let path = Path::new(&self.support).join(REPLACED_FLAGS);
        let mut file = fs_err::OpenOptions::new().create(true).append(true).open(path)?;
        Ok(file.write_all((replaced.join("\n") + "\n").as_bytes())?)
    }

    /// Objects that are linked together must have different seeds.
    fn seed(&self, dir: &Path, invocation: &Invocation) -> String {
        let mut encoder = Encoder::new("random seed");
        encoder.add(&self.package);
        for path in invocation.output.iter().chain(&invocation.sources) {
            encoder.add(dir.join(path).to_string_lossy().replace(&self.support, placeholder::BASE));
        }
        format!("0x{}", ContentDigest::from(encoder).short())
    }
}

/// Of links, only a partial one writes LTO sections.
fn needs_seed(given: &[OsString], invocation: &Invocation) -> bool {
    let has =
        |start: &str| given.iter().any(|it| it.as_encoded_bytes().starts_with(start.as_bytes()));
    NEED_SEED.into_iter().any(has)
        && !has("-frandom-seed=")
        && (!invocation.sources.is_empty() || given.iter().any(|argument| argument == "-r"))
}
