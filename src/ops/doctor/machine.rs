//! What this machine offers beside its GPU.

use std::path::Path;

use super::check::{Check, CheckStatus};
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
        return CheckStatus::Problem.on(
            "platform",
            format!("{platform} is for {cpu}, and this machine is {}", host.cpu()),
        );
    }
    match (&plan.glibc, host.glibc()) {
        (Some(needed), Some(here)) if here.compare_to_bound(needed).is_lt() => CheckStatus::Problem
            .on("platform", format!("{platform} needs glibc {needed}, and this machine has {here}"))
            .help("use a toolchain with an older sysroot, or a container"),
        (_, Some(here)) => CheckStatus::Ok
            .on("platform", format!("{platform} runs on {} with glibc {here}", host.cpu())),
        (_, None) => CheckStatus::Problem
            .on("platform", format!("{platform} needs glibc, and this machine has none")),
    }
}

pub fn gdrdrv(plan: &Plan) -> Check {
    match (gpu::gdrdrv_is_loaded(), plan.get("gdrcopy")) {
        (true, _) => CheckStatus::Ok.on("gdrdrv", "loaded"),
        (false, None) => CheckStatus::Note.on("gdrdrv", "not loaded; only gdrcopy needs it"),
        (false, Some(_)) => CheckStatus::Warning
            .on("gdrdrv", "not loaded: there is no /dev/gdrdrv, so gdrcopy cannot map GPU memory")
            .help("an administrator loads the kernel module; a container must be given the device"),
    }
}

pub fn namespaces() -> Check {
    let denial = || sandbox::denial(&tempfile::tempdir()?.path().canonicalize()?);
    match denial().unwrap_or_else(|error| Some(format!("{error:#}"))) {
        None => CheckStatus::Ok.on("namespaces", "allowed, so builds can be sandboxed"),
        Some(why) => CheckStatus::Warning
            .on("namespaces", format!("denied ({why})"))
            .help("builds still work, but their results are marked `unsandboxed`"),
    }
}

pub fn limits(context: &Context) -> Check {
    CheckStatus::Note.on("limits", context.budget().explain())
}

pub fn disk(root: &Path) -> Check {
    let Some(found) = root.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok()) else {
        return CheckStatus::Note
            .on("disk", format!("cannot tell the free space at {}", root.display()));
    };
    let free = ByteSize(found.f_bavail.saturating_mul(found.f_frsize));
    let text = format!("{free} free at {}", root.display());
    if free < LOW_DISK {
        return CheckStatus::Warning
            .on("disk", text)
            .help("run `gpudist gc`, or build in another --root");
    }
    CheckStatus::Ok.on("disk", text)
}
