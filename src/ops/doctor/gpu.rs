//! Whether the stack's device code suits the GPUs, and its CUDA the driver.

use super::check::{Check, CheckStatus};
use crate::{
    config::RuleSettings,
    model::{Arch, Version},
    plan::{
        Plan,
        compat::driver::{Coverage, DriverFloors, archs_of_cudnn, coverage, first_cuda_for},
    },
};

pub struct GpuChecker<'a> {
    pub plan: &'a Plan,
    pub cuda: &'a Version,
    pub rules: &'a RuleSettings,
}

impl GpuChecker<'_> {
    pub fn cudnn(&self, gpu: Arch) -> Option<Check> {
        let cudnn = &self.plan.get("cudnn")?.recipe.version;
        let (oldest, newest) = archs_of_cudnn(cudnn, self.rules)?;
        if gpu.number < oldest {
            let text = format!("sm_{gpu} is too old for cudnn {cudnn}, which needs sm_{oldest}");
            return Some(CheckStatus::Problem.on("gpu", text).help("use an earlier cuDNN"));
        }
        let newest = newest.filter(|&newest| gpu.number > newest)?;
        let text =
            format!("cudnn {cudnn} lists nothing past sm_{newest}, and may not run on sm_{gpu}");
        Some(CheckStatus::Warning.on("gpu", text).help("use a later cuDNN"))
    }

    fn how_to_cover(&self, gpu: Arch) -> String {
        let first = first_cuda_for(gpu, self.rules).filter(|first| self.cuda < first);
        let with = first.map(|first| format!(", with CUDA {first} or later")).unwrap_or_default();
        format!("add \"{gpu}\" to [gpu] archs{with}")
    }

    pub fn gpu(&self, gpu: Arch) -> Check {
        let Some(archs) = &self.plan.archs else {
            return CheckStatus::Warning
                .on(
                    "gpu",
                    format!("the stack lists no archs, so nothing says that sm_{gpu} is covered"),
                )
                .help(format!("write archs = [\"{gpu}\"] under [gpu] in stack.toml"));
        };
        let add = self.how_to_cover(gpu);
        match coverage(archs, gpu) {
            Coverage::DeviceCode(arch) => {
                CheckStatus::Ok.on("gpu", format!("sm_{gpu} runs the device code for sm_{arch}"))
            }
            Coverage::Ptx(arch) => CheckStatus::Warning
                .on("gpu", format!("only the PTX for sm_{arch} covers sm_{gpu}: the driver compiles it on first use"))
                .help(add),
            Coverage::None => {
                let list: Vec<_> = archs.list.iter().map(Arch::to_string).collect();
                let text = format!("no device code or PTX runs on sm_{gpu}: the archs are {}", list.join(", "));
                CheckStatus::Problem.on("gpu", text).help(add)
            }
        }
    }

    /// No driver is likely to know a GPU before the first CUDA that compiles for it.
    pub fn driver_knows(&self, driver: &Version, gpu: Arch) -> Option<Check> {
        let first = first_cuda_for(gpu, self.rules)?;
        let branch = DriverFloors::of(&first, self.rules).for_ptx?.major();
        let text = format!(
            "{driver} may not know sm_{gpu}, which came with CUDA {first} and driver {branch}"
        );
        (driver.major() < branch)
            .then(|| CheckStatus::Warning.on("driver", text).help("update the driver"))
    }

    pub fn driver(&self, driver: &Version, gpus: &[Arch]) -> Check {
        let cuda = self.cuda;
        let floors = DriverFloors::of(cuda, self.rules);
        let is_by_ptx = |gpu: &&Arch| {
            self.plan
                .archs
                .as_ref()
                .is_some_and(|it| matches!(coverage(it, **gpu), Coverage::Ptx(_)))
        };
        let by_ptx = gpus.iter().find(is_by_ptx);
        let of_major = (floors.for_device_code, format!("CUDA {}", cuda.major()), String::new());
        let of_toolkit = by_ptx.map(|gpu| {
            let or = format!("; or {}", self.how_to_cover(*gpu));
            (floors.for_ptx, format!("the PTX of CUDA {cuda}"), or)
        });
        let mut met = String::new();
        for (floor, what, or) in std::iter::once(of_major).chain(of_toolkit) {
            let Some(floor) = floor else {
                return CheckStatus::Warning
                    .on("driver", format!("the table does not say which driver {what} needs"))
                    .help("add it under [rules] in the site's settings");
            };
            // A driver given as `550` stands for the whole branch.
            if floor.compare_to_bound(driver).is_gt() {
                return CheckStatus::Problem
                    .on("driver", format!("{driver} is too old: {what} needs {floor} or later"))
                    .help(format!("update the driver, or use an earlier CUDA{or}"));
            }
            met = format!("{driver} is enough: {what} needs {floor} or later");
        }
        CheckStatus::Ok.on("driver", met)
    }
}
