//! `doctor`: will this stack run here, or with a given driver and GPU?

mod check;
mod gpu;
mod installed;
mod libcuda;
mod libraries;
mod machine;

use anyhow::Result;
use serde::Serialize;

pub use self::check::{Check, CheckStatus};
use self::{gpu::GpuChecker, installed::InstalledStack, libcuda::Libcuda};
use crate::{
    model::{Arch, Version},
    sys,
    workspace::{Context, Selection},
};

/// Another machine's driver and GPUs. What is not given is this machine's.
#[derive(Clone, Debug, Default)]
pub struct TargetMachine {
    pub driver: Option<Version>,
    pub gpus: Vec<Arch>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DoctorReport {
    pub runs: bool,
    pub checks: Vec<Check>,
}

pub fn doctor(
    context: &Context,
    selection: &Selection,
    elsewhere: &TargetMachine,
) -> Result<DoctorReport> {
    let plan = &selection.plan;
    let is_here = elsewhere.driver.is_none() && elsewhere.gpus.is_empty();
    let built = InstalledStack::of(selection)?;
    let mut checks = Vec::from_iter(is_here.then(|| machine::platform(plan, &context.machine)));
    if is_here {
        checks.extend(machine::cpu_level(plan, &context.machine));
        checks.extend(machine::site_packages(selection, &context.machine));
    }
    match plan.get("cuda") {
        Some(cuda) => {
            let checker =
                GpuChecker { plan, cuda: &cuda.recipe.version, rules: &context.site.rules };
            checks.extend(driver_and_gpus(&checker, &built, elsewhere, is_here));
            checks.extend(libraries::check(&built, &plan.tested, &context.site.doctor));
        }
        None => checks.push(
            CheckStatus::Ok.on("cuda", "nothing here uses it, so no driver or GPU is needed"),
        ),
    }
    checks.extend([
        machine::gdrdrv(plan),
        machine::namespaces(),
        machine::limits(context),
        machine::disk(selection.root.dir()),
    ]);
    Ok(DoctorReport {
        runs: checks.iter().all(|check| check.verdict != CheckStatus::Problem),
        checks,
    })
}

fn driver_and_gpus(
    checker: &GpuChecker<'_>,
    built: &InstalledStack<'_>,
    elsewhere: &TargetMachine,
    is_here: bool,
) -> Vec<Check> {
    let is_all_given = elsewhere.driver.is_some() && !elsewhere.gpus.is_empty();
    let here = if is_all_given { Default::default() } else { sys::gpu::detect() };
    let mut gpus = elsewhere.gpus.clone();
    if gpus.is_empty() {
        gpus.extend(here.gpus.iter().filter_map(|gpu| gpu.arch));
    }
    gpus.sort();
    gpus.dedup();
    let mut checks: Vec<_> = gpus.iter().map(|&gpu| checker.gpu(gpu)).collect();
    checks.extend(gpus.iter().filter_map(|&gpu| checker.cudnn(gpu)));
    match &here.absence {
        _ if !gpus.is_empty() => {}
        Some(why) if is_here => {
            let help = "for another machine, give its --driver and --gpu";
            checks.push(CheckStatus::Problem.on("gpu", format!("there is none: {why}")).help(help));
        }
        _ => checks
            .push(CheckStatus::Warning.on("gpu", "its arch is unknown").help("give it with --gpu")),
    }

    let kernel = elsewhere.driver.as_ref().or(here.driver.as_ref());
    let is_ours = elsewhere.driver.is_none() && (is_here || kernel.is_some());
    // This machine's own libcuda says nothing of another's.
    let libcuda = Libcuda::find(built).filter(|found| is_ours || !found.is_of_system());
    let (check, compat) = match libcuda {
        Some(found) => found.judge(kernel),
        None if is_ours => {
            let help = "install NVIDIA's driver; a container must be given its libraries";
            (
                CheckStatus::Problem.on("libcuda", "the loader finds no libcuda.so.1").help(help),
                None,
            )
        }
        None => (
            CheckStatus::Ok
                .on("libcuda", "system: the driver's own loads, because nothing goes before it"),
            None,
        ),
    };
    match compat.as_ref().or(kernel) {
        Some(driver) => checks.push(checker.driver(driver, &gpus)),
        None if is_here => {}
        None => checks.push(
            CheckStatus::Warning
                .on("driver", "its version is unknown")
                .help("give it with --driver"),
        ),
    }
    checks.extend(gpus.iter().filter_map(|&gpu| checker.driver_knows(kernel?, gpu)));
    checks.push(check);
    checks
}
