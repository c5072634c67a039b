//! An option's value: the spec's default, then the stack's `[options.PACKAGE]`, then `--set`.

use std::collections::BTreeMap;

use super::PlanFindings;
use crate::{
    model::{Diagnostic, OptionValue},
    spec::{Spec, Stack},
};

pub type PackageOptions = BTreeMap<String, OptionValue>;

/// The values that `--set` gives, by package.
pub fn parse_sets<'a>(
    stack: &Stack,
    sets: &'a [String],
    findings: &mut PlanFindings,
) -> BTreeMap<&'a str, PackageOptions> {
    let mut values = BTreeMap::<_, PackageOptions>::new();
    for set in sets {
        match parse_set(stack, set) {
            Ok((package, name, value)) => {
                _ = values.entry(package).or_default().insert(name.into(), value)
            }
            Err(problem) => findings
                .report(problem.note("given as", format!("--set {}", stack.public_set(set)))),
        }
    }
    values
}

fn parse_set<'a>(
    stack: &Stack,
    set: &'a str,
) -> Result<(&'a str, &'a str, OptionValue), Diagnostic> {
    let parts = set.split_once('=').and_then(|(key, text)| Some((key.rsplit_once('.')?, text)));
    let ((package, name), text) = parts.filter(|_| !set.contains('\0')).ok_or_else(|| {
        Diagnostic::error("`--set` takes PACKAGE.OPTION=VALUE")
            .help("for example: --set onnxruntime.cuda=false")
    })?;
    let spec = stack.spec(package).ok_or_else(|| stack.unknown_package(package))?;
    let default = spec.written.options.get(name).ok_or_else(|| unknown_option(spec, name))?;
    let value = match default {
        OptionValue::Bool(_) => text.parse().ok().map(OptionValue::Bool),
        OptionValue::Integer(_) => text.parse().ok().map(OptionValue::Integer),
        OptionValue::String(_) => Some(OptionValue::String(text.into())),
    };
    Ok((package, name, value.ok_or_else(|| wrong_type(spec, name, default))?))
}

/// Faulty overrides are left out here, and reported by [`check_overrides`].
pub fn resolve(stack: &Stack, spec: &Spec, sets: Option<&PackageOptions>) -> PackageOptions {
    let mut options = spec.written.options.clone();
    let overrides =
        stack.settings.options.get(&spec.name).into_iter().flat_map(|table| &table.value);
    let overrides = overrides.map(|(name, placed)| (name, &placed.value));
    for (name, value) in overrides.chain(sets.into_iter().flatten()) {
        if let Some(current) = options.get_mut(name).filter(|current| same_type(current, value)) {
            *current = value.clone();
        }
    }
    options
}

/// The values of one package's options under `sets`, secret ones included.
pub fn option_values(stack: &Stack, spec: &Spec, sets: &[String]) -> PackageOptions {
    let sets = parse_sets(stack, sets, &mut PlanFindings::default());
    resolve(stack, spec, sets.get(spec.name.as_str()))
}

/// `options` as a recipe may hold them, since it is stored and published.
pub fn public(spec: &Spec, options: &PackageOptions) -> PackageOptions {
    let public = |(name, value): (&String, &OptionValue)| match value {
        OptionValue::String(text) => {
            (name.clone(), OptionValue::String(spec.public_option(name, text)))
        }
        _ => (name.clone(), value.clone()),
    };
    options.iter().map(public).collect()
}

pub fn check_overrides(stack: &Stack, spec: &Spec, findings: &mut PlanFindings) {
    for (name, placed) in
        stack.settings.options.get(&spec.name).iter().flat_map(|table| &table.value)
    {
        if let Some(problem) = misuse(spec, name, &placed.value) {
            findings.report(problem.at(placed.place.clone()));
        }
    }
}

/// What is wrong with `value` for the option `name` of `spec`.
pub fn misuse(spec: &Spec, name: &str, value: &OptionValue) -> Option<Diagnostic> {
    match spec.written.options.get(name) {
        None if spec.incomplete => None,
        None => Some(unknown_option(spec, name)),
        Some(default) => (!same_type(default, value)).then(|| wrong_type(spec, name, default)),
    }
}

pub fn unknown_option(spec: &Spec, name: &str) -> Diagnostic {
    let known: Vec<_> = spec.written.options.keys().map(String::as_str).collect();
    let otherwise = match known.is_empty() {
        true => format!("declare it under [options] in {}", spec.file.path),
        false => format!("its options are {}", known.join(", ")),
    };
    Diagnostic::error(format!("{} has no option `{name}`", spec.name))
        .suggest(name, known, otherwise)
}

fn same_type(a: &OptionValue, b: &OptionValue) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

fn wrong_type(spec: &Spec, name: &str, default: &OptionValue) -> Diagnostic {
    let (kind, help) = match default {
        OptionValue::Bool(_) => ("a boolean", "write true or false".into()),
        OptionValue::Integer(default) => ("an integer", format!("write one such as {default}")),
        OptionValue::String(default) => ("a string", format!("write one such as {default:?}")),
    };
    Diagnostic::error(format!("the option `{name}` of {} is {kind}", spec.name)).help(help)
}
