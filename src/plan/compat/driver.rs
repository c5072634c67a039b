//! Whether code built for an arch list runs on a GPU, with a given driver.

use super::facts::CompatFacts;
use crate::{
    config::RuleSettings,
    model::{Arch, Archs, Version},
};

/// The code that the driver would pick for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    DeviceCode(Arch),
    /// The driver compiles it when the program starts.
    Ptx(Arch),
    None,
}

pub fn coverage(archs: &Archs, gpu: Arch) -> Coverage {
    let same_major = |arch: &Arch| arch.number / 10 == gpu.number / 10;
    let reaches = |arch: &&Arch| match arch.suffix {
        Some('a') => arch.number == gpu.number,
        Some(_) => arch.number <= gpu.number && same_major(arch),
        None => arch.number <= gpu.number,
    };
    let reaching = || archs.list.iter().rev().filter(reaches).copied();
    let device_code = reaching().find(same_major).map(Coverage::DeviceCode);
    let ptx = || reaching().find(|&arch| archs.has_ptx(arch)).map(Coverage::Ptx);
    device_code.or_else(ptx).unwrap_or(Coverage::None)
}

/// The drivers that a CUDA release needs, as far as the table knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverFloors {
    pub for_device_code: Option<Version>,
    pub for_ptx: Option<Version>,
}

impl DriverFloors {
    pub fn of(cuda: &Version, site: &RuleSettings) -> Self {
        let facts = CompatFacts::new(site);
        Self {
            for_device_code: facts.driver_floor(cuda).cloned(),
            for_ptx: facts.bundled_driver(cuda).cloned(),
        }
    }
}

/// The oldest arch that a cuDNN takes, and the newest that it lists.
pub fn archs_of_cudnn(cudnn: &Version, site: &RuleSettings) -> Option<(u16, Option<u16>)> {
    CompatFacts::new(site).cudnn(cudnn).map(|row| (row.oldest_arch, row.newest_arch))
}

pub fn first_cuda_for(arch: Arch, site: &RuleSettings) -> Option<Version> {
    CompatFacts::new(site).arch(arch)?.first.clone()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Ptx;

    #[test]
    fn device_code_runs_within_a_major_and_ptx_on_anything_newer() {
        let arch = |text: &str| text.parse::<Arch>().unwrap();
        for (list, ptx, gpu, expected) in [
            ("70 80", Ptx::Newest, "86", Coverage::DeviceCode(arch("80"))),
            ("70 86", Ptx::Newest, "80", Coverage::None),
            ("70 86", Ptx::All, "80", Coverage::Ptx(arch("70"))),
            ("89", Ptx::Newest, "90", Coverage::Ptx(arch("89"))),
            ("89", Ptx::None, "90", Coverage::None),
            ("90a", Ptx::Newest, "90", Coverage::DeviceCode(arch("90a"))),
            ("90a", Ptx::Newest, "100", Coverage::None),
            ("100a", Ptx::Newest, "103", Coverage::None),
            ("100f", Ptx::Newest, "103", Coverage::DeviceCode(arch("100f"))),
            ("100f", Ptx::Newest, "120", Coverage::None),
        ] {
            let archs = Archs { list: list.split(' ').map(arch).collect(), ptx };
            assert_eq!(coverage(&archs, arch(gpu)), expected, "{list} on {gpu}");
        }
    }
}
