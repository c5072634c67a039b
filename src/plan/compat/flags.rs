//! What a recipe's flags and file names say about it.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::judge::CxxDialect;
use crate::model::{Arch, Recipe, SourceFormat, SourceOrigin, System, Version};

/// The values of the variables whose names `is_wanted`, then `KEY=VALUE` of such defines, in the
/// order in which they take effect.
fn settings(recipe: &Recipe, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let defines = recipe.steps.iter().flat_map(|step| &step.defines);
    let pairs =
        recipe.build_env.iter().chain(defines).map(|(key, value)| (key.as_str(), value.encoded()));
    let arguments = recipe.steps.iter().flat_map(|step| &step.command);
    let given = arguments
        .filter_map(|argument| argument.encoded().trim_start_matches("-D").split_once('='));
    let wanted =
        pairs.chain(given).map(|(key, value)| (key.split(':').next().unwrap_or(key), value));
    wanted
        .filter(|(key, _)| !key.contains(' ') && is_wanted(key))
        .map(|(key, value)| format!("{key}={value}"))
        .collect()
}

fn is_for_nvcc(key: &str) -> bool {
    key.contains("CUDA") || key.contains("NVCC")
}

/// The archs that the package's flags and defines name. A script may choose its own as it runs.
pub fn archs(recipe: &Recipe) -> Vec<Arch> {
    let mut archs = Vec::new();
    for setting in settings(recipe, is_for_nvcc) {
        let is_list = setting.starts_with("CMAKE_CUDA_ARCHITECTURES=");
        let words = setting.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let named = words.filter_map(|word| {
            let number = word.strip_prefix("sm_").or(word.strip_prefix("compute_"));
            number.or(is_list.then_some(word))?.parse::<Arch>().ok()
        });
        archs.extend(named);
    }
    archs
}

/// The dialect of the package's CUDA code, where its spec states one. That of its C++ may differ.
pub fn cuda_dialect(recipe: &Recipe) -> Option<CxxDialect> {
    static STANDARD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:CUDA_STANDARD=|-std[= ](?:c|gnu)\+\+)(\d\d)").expect("the pattern is valid")
    });
    let mut stated = settings(recipe, is_for_nvcc);
    let script_lines =
        recipe.steps.iter().flat_map(|step| &step.command).flat_map(|it| it.encoded().lines());
    let code = script_lines.filter(|line| !line.trim_start().starts_with('#'));
    let commands = code.flat_map(|line| line.split([';', '&', '|']));
    let runs_nvcc = |command: &&str| command.contains("nvcc ") || command.contains("$NVCC");
    stated.extend(commands.filter(runs_nvcc).map(String::from));
    let stated = stated.join(" ");
    let year = STANDARD.captures_iter(&stated).last()?[1].parse::<u64>().ok()?;
    Some(CxxDialect {
        package: recipe.name.clone(),
        year: if year == 98 { 3 } else { year },
        excuses_cccl: stated.contains("_IGNORE_DEPRECATED_CPP_"),
    })
}

pub const ABI_MACRO: &str = "_GLIBCXX_USE_CXX11_ABI";

/// Whether the package's flags choose libstdc++'s new string ABI, if they choose.
pub fn cxx11_abi(recipe: &Recipe) -> Option<bool> {
    let stated =
        settings(recipe, |key| key.contains("FLAGS") || key.contains(&ABI_MACRO[1..])).join(" ");
    let (_, value) = stated.rsplit_once(&format!("{}=", &ABI_MACRO[1..]))?;
    Some(value.starts_with('1') || value.starts_with("ON"))
}

/// The CUDA major that a prebuilt's file is named for, and that name.
pub fn prebuilt_major(recipe: &Recipe) -> Option<(u64, &str)> {
    recipe.sources.iter().find_map(|source| {
        let SourceOrigin::Download(download) = &source.origin else { return None };
        let is_prebuilt = recipe.system.is_some_and(System::is_prebuilt)
            || download.format() == Some(SourceFormat::Wheel);
        let name = download.file_name();
        Some((major_in_name(name).filter(|_| is_prebuilt)?, name))
    })
}

/// As makers spell it: `_cuda12-archive`, `.cuda-12.6.`, `+cu118-`, `_cu12-`, `cuda120_`.
fn major_in_name(name: &str) -> Option<u64> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:[-_.+]|%2B)(?:cu|cuda|cuda-)(1\d)(?:\d|\.\d)?(?:\.\D|[-_xh]|py|$)|^cudnn-(1\d)\.\d-linux")
            .expect("the pattern is valid")
    });
    TAG.captures(name)?.iter().flatten().nth(1)?.as_str().parse().ok()
}

/// nvcc before 13 gives its front end GCC's full version, and that knows GCC 12's builtins only up
/// to exactly 12.3.0: with 12.3.1 it rejects <immintrin.h>. This flag has the last word.
pub fn front_end_flag(cuda: &Version, gcc: &Version) -> Option<&'static str> {
    let numbers: Vec<_> = gcc.numbers().chain([0, 0]).take(3).collect();
    (cuda.major() < 13 && gcc.major() == 12 && numbers[1..] > [3, 0][..])
        .then_some("-Xcudafe --gnu_version=120300")
}

#[cfg(test)]
mod tests {
    #[test]
    fn makers_name_the_cuda_major_in_many_ways() {
        for (name, major) in [
            ("cudnn-linux-x86_64-8.9.7.29_cuda11-archive.tar.xz", Some(11)),
            ("TensorRT-10.6.0.26.Linux.x86_64-gnu.cuda-12.6.tar.gz", Some(12)),
            ("torch-2.6.0+cu118-cp39-cp39-linux_x86_64.whl", Some(11)),
            ("torch-2.6.0%2Bcu124-cp39-cp39-linux_x86_64.whl", Some(12)),
            ("nvidia_cudnn_cu13-9.12.0.46-py3-none-any.whl", Some(13)),
            ("cupy_cuda12x-13.0.0-cp39-none-any.whl", Some(12)),
            ("libtorch-2.4.1-cuda120_h1d34654_302.conda", Some(12)),
            ("onnxruntime-linux-x64-gpu-cuda12-1.17.1.tgz", Some(12)),
            ("pytorch-2.1.0-cuda118py311h1_0.conda", Some(11)),
            ("cudnn-11.3-linux-x64-v8.2.1.32.tgz", Some(11)),
            ("cuda-cudart-12.4.127-hd3aeb46_0.conda", None),
            ("libcu11y-1.0.tar.gz", None),
            ("tool-cuda-11.2.3.tar.gz", None),
        ] {
            assert_eq!(super::major_in_name(name), major, "{name}");
        }
    }
}
