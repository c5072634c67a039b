//! What this machine offers beside its GPU.

use std::path::Path;

use super::check::{Check, CheckStatus};
use crate::{
    model::{ByteSize, Host, Severity, UnmetNeed},
    plan::{Plan, Planned},
    sys::{gpu, sandbox},
    workspace::{Context, Selection},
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

fn unmet(topic: &'static str, need: &UnmetNeed) -> Check {
    let is_fatal = need.severity() == Severity::Error;
    let status = if is_fatal { CheckStatus::Problem } else { CheckStatus::Warning };
    status.on(topic, need.message()).help(need.help())
}

pub fn cpu_level(plan: &Plan, host: &dyn Host) -> Option<Check> {
    let needed = plan.packages().iter().filter_map(|it| it.recipe.cpu_level).max()?;
    Some(match host.cpu_level() {
        Some(present) if present >= needed => CheckStatus::Ok
            .on("cpu", format!("the stack needs {needed}, and this machine's is {present}")),
        present => unmet("cpu", &UnmetNeed::CpuLevel { needed, present }),
    })
}

pub fn site_packages(selection: &Selection, host: &dyn Host) -> Vec<Check> {
    let plan = &selection.plan;
    let check = |package: &Planned| {
        let (name, planned) = (&package.recipe.name, package.recipe.site.as_ref()?);
        // A plan of specs has the directory as it is now, and the last build has it as it was.
        let last_built = || {
            let last = selection.root.installs_of(&plan.platform, name).into_iter().next()?;
            last.record().ok()?.recipe.site.clone().filter(|site| site.path == planned.path)
        };
        let built = selection.installed(name.as_str()).is_none().then(last_built).flatten();
        Some(match UnmetNeed::of_site(name, built.as_ref().unwrap_or(planned), host) {
            Some(need) => unmet("site", &need),
            None => CheckStatus::Ok.on("site", format!("{name} is at {}", planned.path)),
        })
    };
    plan.run_closure(&plan.targets).into_iter().filter_map(check).collect()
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
    match denial() {
        Ok(None) => CheckStatus::Ok.on("namespaces", "allowed, so builds can be sandboxed"),
        Ok(Some(denial)) => CheckStatus::Warning
            .on("namespaces", format!("denied ({denial}), so results are marked `unsandboxed`"))
            .help(denial.cure),
        Err(error) => CheckStatus::Note.on("namespaces", format!("cannot try them: {error:#}")),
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
