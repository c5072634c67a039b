//! What this machine offers beside its GPU.

use std::path::Path;

use super::check::{Check, Verdict};
use crate::{
    model::{ByteSize, Host},
    plan::Plan,
    sys::{gpu, sandbox},
    workspace::Context,
};

/// The shipped toolchain and CUDA, with their sources, take about as much.
const LOW_DISK: ByteSize = ByteSize::gib(10);

pub fn platform(plan: &Plan, host: &dyn Host) -> Check {
    let platform = &plan.platform;
    if let Some(cpu) = platform.cpu().filter(|cpu| *cpu != host.cpu()) {
        return Verdict::Problem.on(
            "platform",
            format!("{platform} is for {cpu}, and this machine is {}", host.cpu()),
        );
    }
    match (&plan.glibc, host.glibc()) {
        (Some(needed), Some(here)) if here.compare_to_bound(needed).is_lt() => Verdict::Problem
            .on("platform", format!("{platform} needs glibc {needed}, and this machine has {here}"))
            .help("use a toolchain with an older sysroot, or a container"),
        (_, Some(here)) => Verdict::Ok
            .on("platform", format!("{platform} runs on {} with glibc {here}", host.cpu())),
        (_, None) => Verdict::Problem
            .on("platform", format!("{platform} needs glibc, and this machine has none")),
    }
}

pub fn gdrdrv(plan: &Plan) -> Check {
    match (gpu::gdrdrv_is_loaded(), plan.get("gdrcopy")) {
        (true, _) => Verdict::Ok.on("gdrdrv", "loaded"),
        (false, None) => Verdict::Note.on("gdrdrv", "not loaded; only gdrcopy needs it"),
        (false, Some(_)) => Verdict::Warning
            .on("gdrdrv", "not loaded: there is no /dev/gdrdrv, so gdrcopy cannot map GPU memory")
            .help("an administrator loads the kernel module; a container must be given the device"),
    }
}

pub fn namespaces() -> Check {
    let denial = || sandbox::denial(&tempfile::tempdir()?.path().canonicalize()?);
    match denial().unwrap_or_else(|error| Some(format!("{error:#}"))) {
        None => Verdict::Ok.on("namespaces", "allowed, so builds can be sandboxed"),
        Some(why) => Verdict::Warning
            .on("namespaces", format!("denied ({why})"))
            .help("builds still work, but their results are marked `unsandboxed`"),
    }
}

pub fn limits(context: &Context) -> Check {
    Verdict::Note.on("limits", context.budget().explain())
}

pub fn disk(root: &Path) -> Check {
    let Some(found) = root.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok()) else {
        return Verdict::Note
            .on("disk", format!("cannot tell the free space at {}", root.display()));
    };
    let free = ByteSize(found.f_bavail.saturating_mul(found.f_frsize));
    let text = format!("{free} free at {}", root.display());
    if free < LOW_DISK {
        return Verdict::Warning
            .on("disk", text)
            .help("run `gpudist gc`, or build in another --root");
    }
    Verdict::Ok.on("disk", text)
}
