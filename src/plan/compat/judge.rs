//! The rules, as a function of versions alone, so that other versions can be tried in their place.

use std::collections::BTreeMap;

use super::facts::CompatFacts;
use crate::{
    config::{CudaFacts, KnownConflict},
    model::{Arch, Name, Range, Severity, Version},
};

pub const CUDA: &str = "cuda";
pub const CUDNN: &str = "cudnn";
pub const GLIBC: &str = "glibc";
pub const COMPILERS: [&str; 2] = ["gcc", "clang"];

/// All that the rules look at.
#[derive(Clone, Debug, Default)]
pub struct CudaSetup<'a> {
    /// Packages by name, the compiler by its family, and glibc.
    pub versions: BTreeMap<&'a str, Version>,
    pub cpu: &'a str,
    pub archs: Vec<Arch>,
    pub dialects: Vec<CxxDialect>,
    /// The packages whose specs have patches.
    pub patched: Vec<&'a str>,
}

/// The C++ dialect that a package asks of nvcc.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CxxDialect {
    pub package: Name,
    pub year: u64,
    /// Whether it defines the macro that lets CCCL take an old dialect.
    pub excuses_cccl: bool,
}

/// One of the things that clash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Culprit<'a> {
    Version(&'a str),
    Arch(Arch),
    Cpu,
    Dialect(CxxDialect),
}

#[derive(Clone, Debug)]
pub struct Incompatibility<'a> {
    pub rule: &'a str,
    pub severity: Severity,
    pub message: String,
    /// The first is the main place.
    pub culprits: Vec<Culprit<'a>>,
    pub link: Option<&'a str>,
    /// A remedy other than changing a version.
    pub other_remedy: Option<String>,
}

impl<'a> Incompatibility<'a> {
    fn new(rule: &'a str, message: String, culprits: impl Into<Vec<Culprit<'a>>>) -> Self {
        Self {
            rule,
            severity: Severity::Error,
            message,
            culprits: culprits.into(),
            link: None,
            other_remedy: None,
        }
    }

    fn warn_if(self, is_unsure: bool) -> Self {
        if is_unsure { Self { severity: Severity::Warning, ..self } } else { self }
    }

    fn or(self, other_remedy: String) -> Self {
        Self { other_remedy: Some(other_remedy), ..self }
    }
}

/// `GCC 13.2.0`, `cuda 12.1.1`.
pub fn titled(name: &str, version: impl std::fmt::Display) -> String {
    let title =
        [("gcc", "GCC"), ("clang", "Clang")].into_iter().find(|(family, _)| *family == name);
    format!("{} {version}", title.map_or(name, |(_, title)| title))
}

pub fn judge<'a>(facts: CompatFacts<'a>, setup: &CudaSetup<'a>) -> Vec<Incompatibility<'a>> {
    let mut found = Vec::new();
    if let Some(cuda) = setup.versions.get(CUDA) {
        found.extend(setup.archs.iter().filter_map(|&arch| cuda_arch(facts, cuda, arch)));
        match facts.cuda(cuda) {
            Some(row) => {
                found.extend(cuda_compiler(row, cuda, setup));
                found.extend(
                    setup.dialects.iter().filter_map(|dialect| cuda_dialect(row, cuda, dialect)),
                );
            }
            None => found.push(unknown(CUDA, cuda)),
        }
    }
    if let Some(cudnn) = setup.versions.get(CUDNN) {
        found.extend(judge_cudnn(facts, cudnn, setup));
    }
    // Nothing is sure of a CUDA that came out after the table was written.
    let is_newer =
        |cuda: &Version| facts.cudas().all(|row| cuda.compare_to_bound(&row.version).is_gt());
    if setup.versions.get(CUDA).is_some_and(is_newer) {
        for incompatibility in found
            .iter_mut()
            .filter(|incompatibility| incompatibility.culprits.contains(&Culprit::Version(CUDA)))
        {
            incompatibility.severity = Severity::Warning;
        }
    }
    found.extend(facts.conflicts().filter_map(|row| conflict(row, setup)));
    found
}

fn unknown<'a>(name: &'a str, version: &Version) -> Incompatibility<'a> {
    let message =
        format!("{name} {version} is not in the compatibility table, so little is checked");
    let other_remedy = format!("add a [[rules.{name}]] row to the site's settings");
    Incompatibility::new("unknown-version", message, [Culprit::Version(name)])
        .warn_if(true)
        .or(other_remedy)
}

fn cuda_compiler<'a>(
    row: &CudaFacts,
    cuda: &Version,
    setup: &CudaSetup<'a>,
) -> Option<Incompatibility<'a>> {
    let (family, version) = COMPILERS.iter().find_map(|&it| Some((it, setup.versions.get(it)?)))?;
    let [oldest, newest] = if family == "gcc" { row.gcc } else { row.clang? };
    let limit = match version.major() {
        major if major > newest => format!("supports {} at most", titled(family, newest)),
        major if major < oldest => format!("needs {} at least", titled(family, oldest)),
        _ => return None,
    };
    let message = format!("cuda {cuda} {limit}, and the toolchain is {}", titled(family, version));
    let incompatibility = Incompatibility::new(
        "cuda-compiler",
        message,
        [Culprit::Version(family), Culprit::Version(CUDA)],
    );
    Some(incompatibility.warn_if(row.unverified.iter().any(|key| key == family)))
}

fn cuda_dialect<'a>(
    row: &CudaFacts,
    cuda: &Version,
    dialect: &CxxDialect,
) -> Option<Incompatibility<'a>> {
    let CxxDialect { package, year, excuses_cccl } = dialect;
    let culprits = [Culprit::Dialect(dialect.clone()), Culprit::Version(CUDA)];
    let asks = format!("{package} asks nvcc for C++{year:02}");
    if *year > row.cxx {
        let message = format!("cuda {cuda} compiles C++{} at most, and {asks}", row.cxx);
        let incompatibility = Incompatibility::new("cuda-dialect", message, culprits)
            .or(format!("ask for C++{}", row.cxx));
        return Some(incompatibility.warn_if(row.unverified.iter().any(|key| key == "cxx")));
    }
    let floor = row.cccl_cxx.filter(|floor| year < floor && !excuses_cccl)?;
    let message = format!("the Thrust, CUB and libcu++ of cuda {cuda} need C++{floor}, and {asks}");
    let other_remedy = format!(
        "ask for C++{floor}; if {package} uses none of them, say so with \
         -DCCCL_IGNORE_DEPRECATED_CPP_DIALECT in its cudaflags"
    );
    let incompatibility = Incompatibility::new("cuda-dialect", message, culprits).or(other_remedy);
    Some(incompatibility.warn_if(row.unverified.iter().any(|key| key == "cccl-cxx")))
}

fn cuda_arch<'a>(
    facts: CompatFacts<'a>,
    cuda: &Version,
    arch: Arch,
) -> Option<Incompatibility<'a>> {
    let incompatibility = |message| {
        Incompatibility::new("cuda-arch", message, [Culprit::Arch(arch), Culprit::Version(CUDA)])
    };
    let drop = format!("drop {arch} from the archs");
    let Some(row) = facts.arch(arch) else {
        let is_newer = facts.archs().all(|row| arch.number > row.arch.number);
        if is_newer || facts.cuda(cuda).is_none() {
            let message =
                format!("sm_{arch} is not in the compatibility table, and cuda {cuda} may lack it");
            return Some(
                incompatibility(message)
                    .warn_if(true)
                    .or("add a [[rules.arch]] row to the site's settings".into()),
            );
        }
        let known = facts.archs().map(|row| row.arch).filter(|known| known.suffix.is_none());
        let nearest = known.min_by_key(|known| known.number.abs_diff(arch.number))?;
        return Some(
            incompatibility(format!("cuda {cuda} has no sm_{arch}"))
                .or(format!("{drop}; the nearest is {nearest}")),
        );
    };
    let is_unsure = |key: &str| row.unverified.iter().any(|unverified| unverified == key);
    if let Some(first) = row.first.as_ref().filter(|first| cuda.compare_to_bound(first).is_lt()) {
        let message = format!("sm_{arch} is too new for cuda {cuda}: it starts at CUDA {first}");
        return Some(incompatibility(message).warn_if(is_unsure("first")).or(drop));
    }
    let last = row.last.as_ref().filter(|last| cuda.compare_to_bound(last).is_gt())?;
    let incompatibility = match row.renamed {
        Some(new) => incompatibility(format!(
            "sm_{arch} was renamed sm_{new} after CUDA {last}, and the stack has cuda {cuda}"
        ))
        .or(format!("write {new} for {arch}")),
        None => incompatibility(format!(
            "sm_{arch} was removed after CUDA {last}, and the stack has cuda {cuda}"
        ))
        .or(drop),
    };
    Some(incompatibility.warn_if(is_unsure("last")))
}

fn judge_cudnn<'a>(
    facts: CompatFacts<'a>,
    cudnn: &Version,
    setup: &CudaSetup<'a>,
) -> Vec<Incompatibility<'a>> {
    let Some(row) = facts.cudnn(cudnn) else { return vec![unknown(CUDNN, cudnn)] };
    let is_unsure = |key: &str| row.unverified.iter().any(|unverified| unverified == key);
    let mut found = Vec::new();
    if let Some(cuda) = setup.versions.get(CUDA).filter(|it| !row.cuda_majors.contains(&it.major()))
    {
        let majors: Vec<_> = row.cuda_majors.iter().map(u64::to_string).collect();
        let majors = majors.join(" and ");
        let message =
            format!("cudnn {cudnn} is built for CUDA {majors} only, and the stack has cuda {cuda}");
        let incompatibility = Incompatibility::new(
            "cudnn-cuda",
            message,
            [Culprit::Version(CUDNN), Culprit::Version(CUDA)],
        );
        found.push(incompatibility.warn_if(is_unsure("cuda-majors")));
    }
    for &arch in &setup.archs {
        let (limit, is_unsure) = match row.newest_arch {
            _ if arch.number < row.oldest_arch => {
                (format!("needs sm_{} at least", row.oldest_arch), is_unsure("oldest-arch"))
            }
            Some(newest) if arch.number > newest => {
                (format!("lists nothing past sm_{newest}"), true)
            }
            _ => continue,
        };
        let message = format!("cudnn {cudnn} {limit}, and the archs hold sm_{arch}");
        let incompatibility = Incompatibility::new(
            "cudnn-arch",
            message,
            [Culprit::Arch(arch), Culprit::Version(CUDNN)],
        );
        found.push(incompatibility.warn_if(is_unsure).or(format!("drop {arch} from the archs")));
    }
    found
}

fn conflict<'a>(row: &'a KnownConflict, setup: &CudaSetup<'a>) -> Option<Incompatibility<'a>> {
    let holds =
        |range: &Range, number: u64| number.to_string().parse().is_ok_and(|it| range.contains(&it));
    let (mut culprits, mut subjects) = (Vec::new(), Vec::new());
    for (name, range) in &row.when.versions {
        let version =
            setup.versions.get(name.as_str()).filter(|version| range.contains(version))?;
        culprits.push(Culprit::Version(name));
        subjects.push(titled(name, version));
    }
    if let Some(cpu) = &row.when.cpu {
        culprits.push((cpu == setup.cpu).then_some(Culprit::Cpu)?);
        subjects.push(cpu.clone());
    }
    if let Some(range) = &row.when.archs {
        let arch = setup.archs.iter().find(|arch| holds(range, arch.number.into()))?;
        culprits.push(Culprit::Arch(*arch));
        subjects.push(format!("sm_{arch}"));
    }
    if let Some(range) = &row.when.cxx {
        let dialect = setup.dialects.iter().find(|dialect| holds(range, dialect.year))?;
        culprits.push(Culprit::Dialect(dialect.clone()));
        subjects.push(format!("C++{:02} in {}", dialect.year, dialect.package));
    }
    if row.unless_patched.as_deref().is_some_and(|package| setup.patched.contains(&package)) {
        return None;
    }
    Some(Incompatibility {
        rule: row.rule.as_deref().unwrap_or("site"),
        severity: row.severity,
        message: format!("{}: {}", subjects.join(" with "), row.reason),
        culprits,
        link: row.link.as_deref(),
        other_remedy: row
            .unless_patched
            .as_ref()
            .map(|package| format!("mend it with a [[patch]] of {package}")),
    })
}
