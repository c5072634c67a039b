//! The specs of what a wheel or a Python project says that it needs.

use std::path::Path;

use super::project::Project;
use crate::{
    model::{
        Host, Name, Registry, System,
        python::{PythonTarget, Requirement},
    },
    plan::{self, Providers},
    source::python_project::PythonProject,
    spec::Stack,
    workspace::Context,
};

/// For a project of either Python system, whose files are in `src`.
pub fn add_needs(project: &mut Project, src: &Path, own: &Name, stack: &Stack, context: &Context) {
    let doubts = &mut project.settings.doubts;
    let read = match project.system {
        System::Wheel => PythonProject::of_wheel(src),
        _ => PythonProject::as_far_as_written(&src.join(&project.subdir)),
    };
    let package = match read {
        Ok(package) => package,
        Err(cause) => return doubts.push(format!("cannot read the project's metadata: {cause}")),
    };
    if package.hides_requirements {
        doubts.push("the project's code decides what it needs: list that in [dependencies]".into());
    }

    let plan = plan::resolve_stack(stack, &context.request(&[], true), &[]).plan;
    let Some(version) = plan.python_version(&context.machine) else { return };
    let target = PythonTarget { version, cpu: context.machine.cpu().into() };
    let (providers, mut lacking) = (Providers::new(stack, &plan), Vec::new());
    let to_run = package.metadata.all("Requires-Dist").map(String::from).collect();
    for (requirements, specs) in [
        (to_run, &mut project.dependencies),
        (package.build_requirements, &mut project.build_dependencies),
    ] {
        let parsed = requirements.iter().filter_map(|text| Requirement::lenient(text).ok());
        for requirement in parsed.filter(|it| it.applies(&target, "") == Ok(true)) {
            let name = Registry::Pypi.normalize(&requirement.name);
            match providers.get(Registry::Pypi, &name) {
                Some(provider) => specs.extend(Some(provider.spec.clone()).filter(|it| it != own)),
                None => lacking.push(name),
            }
        }
    }
    project.build_dependencies.retain(|name| !project.dependencies.contains(name));
    if !lacking.is_empty() {
        doubts.push(format!(
            "the project needs {}, which the stack lacks: `gpudist add pypi:NAME` adds one, for you to list in the spec",
            lacking.join(", ")
        ));
    }
}
