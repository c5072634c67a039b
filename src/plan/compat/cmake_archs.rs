//! CMake checks the spelling of each arch, and learnt the suffix `f` late.

use crate::{
    model::{Diagnostic, Name, System},
    plan::ResolvedPackages,
};

/// The first package whose CMake would refuse the stack's archs.
pub fn refusal(resolved: &ResolvedPackages<'_>) -> Option<(Name, Diagnostic)> {
    let arch = resolved.plan.archs.as_ref()?.list.iter().find(|arch| arch.suffix == Some('f'))?;
    let recipes = resolved.plan.packages().iter().map(|planned| &*planned.recipe);
    recipes.filter(|it| it.system == Some(System::Cmake) && it.archs.is_some()).find_map(|recipe| {
        // A project that is given its own list never shows CMake the stack's.
        let given =
            recipe.steps.iter().find_map(|step| step.defines.get("CMAKE_CUDA_ARCHITECTURES"));
        given.filter(|list| list.encoded().contains('f'))?;
        let cmake =
            resolved.graph.version_seen(resolved.graph.id(recipe.name.as_str()), "cmake")?;
        let numbers: Vec<_> = cmake.numbers().chain([0, 0]).take(3).collect();
        let first = if cmake.major() < 4 { [3, 31, 8] } else { [4, 0, 2] };
        let mut error = Diagnostic::error(format!(
            "CMake {cmake} refuses the arch {arch}, and builds {}",
            recipe.name
        ));
        error = resolved.archs_place().into_iter().fold(error, Diagnostic::at);
        let help =
            format!("use CMake 3.31.8, or 4.0.2 or later, or write the arch as {}", arch.number);
        (numbers[..] < first[..]).then(|| (recipe.name.clone(), error.help(help)))
    })
}
