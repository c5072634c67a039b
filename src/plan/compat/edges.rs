//! What must agree between two packages, although no spec says so.

use std::collections::{BTreeSet, HashMap};

use super::{
    flags::{ABI_MACRO, cxx11_abi, prebuilt_major},
    judge::CUDA,
};
use crate::{
    model::{Diagnostic, Name, OptionValue, Recipe},
    plan::ResolvedPackages,
};

/// A incompatibility of `rule` by two packages.
pub struct AbiMismatch {
    pub rule: &'static str,
    pub packages: [Name; 2],
    pub diagnostic: Diagnostic,
}

/// A choice that changes how compiled code is called. Mixing links, or not, and then crashes.
struct AbiTrait {
    rule: &'static str,
    /// The names that its option goes by.
    options: &'static [&'static str],
    title: &'static str,
    /// For off, and for on.
    values: [&'static str; 2],
}

const TRAITS: [AbiTrait; 2] = [
    AbiTrait {
        rule: "ilp64",
        options: &["ilp64"],
        title: "BLAS integer width",
        values: ["32-bit integers (no ilp64)", "64-bit integers (ilp64)"],
    },
    AbiTrait {
        rule: "cxx-abi",
        options: &["cxx11-abi", "cxx11_abi"],
        title: "C++ ABI",
        values: ["the old C++ string ABI", "the new C++ string ABI"],
    },
];

/// A package's choice, and the word that states it in its spec.
type AbiChoice = (bool, &'static str);

impl AbiTrait {
    /// A package with no choice of its own gets the compiler's, and may use no C++ at all.
    fn disagreement(
        &self,
        resolved: &ResolvedPackages<'_>,
        (name, own): (&Name, Option<AbiChoice>),
        (other, (value, their_word)): (&Name, AbiChoice),
    ) -> AbiMismatch {
        let [ours, theirs] = [!value, value].map(|value| self.values[usize::from(value)]);
        let message =
            format!("{name} is built with {ours}, and its dependency {other} with {theirs}");
        let mut diagnostic = match own {
            Some(_) => Diagnostic::error(message).help(format!("give both the same {}", self.title)),
            None => Diagnostic::warning(message).help(format!(
                "add -D{ABI_MACRO}=0 to the cxxflags of {name}; if it calls no C++ of {other}, that is harmless"
            )),
        };
        let own_word = own.map_or(other.as_str(), |(_, word)| word);
        for (package, word, value) in [(name, own_word, ours), (other, their_word, theirs)] {
            if let Some(place) = resolved.place_of(package, &[word]) {
                diagnostic = diagnostic.label(place, value);
            }
        }
        AbiMismatch { rule: self.rule, packages: [name.clone(), other.clone()], diagnostic }
    }

    fn of(&self, recipe: &Recipe) -> Option<AbiChoice> {
        let by_option =
            self.options.iter().find_map(|&option| match recipe.options.get(option)? {
                OptionValue::Bool(value) => Some((*value, option)),
                OptionValue::Integer(value) => Some((*value != 0, option)),
                OptionValue::String(_) => None,
            });
        let by_flag = || Some((cxx11_abi(recipe)?, &ABI_MACRO[1..]));
        by_option.or_else(|| (self.rule == "cxx-abi").then(by_flag)?)
    }
}

pub fn traits(resolved: &ResolvedPackages<'_>) -> Vec<AbiMismatch> {
    let mut found = Vec::new();
    for kind in &TRAITS {
        let recipes = resolved.plan.packages().iter().map(|planned| &*planned.recipe);
        let choices: HashMap<_, _> =
            recipes.clone().filter_map(|it| Some((&it.name, kind.of(it)?))).collect();
        for recipe in recipes.filter(|_| !choices.is_empty()) {
            let own = choices.get(&recipe.name).copied();
            let is_by_default = kind.rule == "cxx-abi" && recipe.compiler.is_some();
            let Some(value) = own.map(|it| it.0).or(is_by_default.then_some(true)) else {
                continue;
            };
            for other in linked_by(resolved, recipe) {
                let Some(&theirs) = choices.get(other).filter(|it| it.0 != value) else { continue };
                if !is_tied(resolved, &recipe.name, other, kind) {
                    found.push(kind.disagreement(resolved, (&recipe.name, own), (other, theirs)));
                }
            }
        }
    }
    found
}

/// The run dependencies, and what meta packages among them stand for.
fn linked_by<'a>(resolved: &'a ResolvedPackages<'_>, recipe: &'a Recipe) -> BTreeSet<&'a Name> {
    let (mut linked, mut pending) = (BTreeSet::new(), Vec::from_iter(&recipe.dependencies));
    while let Some(name) = pending.pop() {
        let meta = resolved.plan.get(name.as_str()).filter(|it| it.recipe.system.is_none());
        if linked.insert(name) {
            pending.extend(meta.into_iter().flat_map(|it| &it.recipe.dependencies));
        }
    }
    linked
}

/// A spec that states what it needs of the dependency's option is judged by that alone.
fn is_tied(resolved: &ResolvedPackages<'_>, name: &Name, other: &Name, kind: &AbiTrait) -> bool {
    let declared =
        resolved.stack.spec(name.as_str()).into_iter().flat_map(|spec| &spec.written.dependencies);
    let mut tied = declared
        .filter(|(key, _)| key.get() == other)
        .flat_map(|(_, entry)| entry.0.options.keys());
    tied.any(|option| kind.options.contains(&option.as_str()))
}

pub fn prebuilts(resolved: &ResolvedPackages<'_>, cuda: &Recipe) -> Vec<AbiMismatch> {
    let judge = |recipe: &Recipe| {
        let name = &recipe.name;
        let (major, file) =
            prebuilt_major(recipe).filter(|(major, _)| *major != cuda.version.major())?;
        if *name == cuda.name || !resolved.is_built_with(name.as_str(), CUDA) {
            return None;
        }
        let message = format!(
            "{name} {} is a build for CUDA {major}, and the stack has cuda {}",
            recipe.version, cuda.version
        );
        let tags = ["cuda", "cuda-", "cu"].map(|tag| format!("{tag}{major}"));
        let diagnostic = Diagnostic::error(message)
            .label(
                resolved.place_of(name, &tags.each_ref().map(String::as_str))?,
                format!("the file is {file}"),
            )
            .label(resolved.version_place(CUDA)?, format!("cuda {}", cuda.version))
            .help(format!(
                "take {name}'s build for CUDA {}, or use CUDA {major}",
                cuda.version.major()
            ));
        Some(AbiMismatch {
            rule: "prebuilt-cuda",
            packages: [name.clone(), cuda.name.clone()],
            diagnostic,
        })
    };
    resolved.plan.packages().iter().filter_map(|planned| judge(&planned.recipe)).collect()
}
