//! Whether the sources of a `wheel` spec are wheels, and fit the stack.

use super::{PlanFindings, ResolvedPackages, graph::NodeId};
use crate::model::{Diagnostic, System, WheelName, python::INTERPRETER_SPECS};

pub fn check(resolved: &ResolvedPackages<'_>, id: NodeId, findings: &mut PlanFindings) {
    let (graph, node) = (resolved.graph, &resolved.graph.nodes[id]);
    let is_wheel = node.system == Some(System::Wheel) && !node.spec.incomplete;
    let Some(package) = is_wheel.then(|| resolved.plan.get(node.name().as_str())).flatten() else {
        return;
    };
    let (name, sources) = (node.name(), &package.recipe.sources);
    let mut refuse = |words: &[&str], message: String, help: &str| {
        let error = Diagnostic::error(message).help(help);
        findings.report(resolved.place_of(name, words).into_iter().fold(error, Diagnostic::at));
    };
    if node.spec.written.source.is_empty() {
        refuse(&["\"wheel\""], format!("{name} has no wheel to install"), "add a [[source]]");
    }
    let python = match INTERPRETER_SPECS.iter().find_map(|spec| graph.version_seen(Some(id), spec))
    {
        Some(version) => Some(("stack's", version.clone())),
        None => graph.request.host.program("python3").and_then(|it| Some(("host's", it.version?))),
    };
    let glibc = resolved.plan.glibc.as_ref().or(graph.glibc());
    for (index, source) in sources.iter().enumerate() {
        let Some(file) = source.file_name() else { continue };
        let Some(wheel) = WheelName::parse(file) else {
            if index == 0 && source.format.is_none() {
                let help = "name a file NAME-VERSION-PYTHON-ABI-PLATFORM.whl; \
                            a source distribution has system = \"python\"";
                refuse(&[file, "\"wheel\""], format!("{file} is not a wheel"), help);
            }
            continue;
        };
        let other = format!("take another of its files, as `gpudist add pypi:{}` does", wheel.name);
        if !source.from.is_empty() || !source.into.is_empty() {
            let message = format!("the system `wheel` decides where the files of {file} go");
            refuse(&["into =", "from ="], message, "remove `into` and `from`");
        }
        if let Some((whose, version)) = python.as_ref().filter(|it| !wheel.fits_python(&it.1)) {
            let tags = format!("{}-{}", wheel.python, wheel.abi);
            let message = format!("{file} is for {tags}, and the {whose} Python is {version}");
            refuse(&[&tags], message, &other);
        } else if !wheel.fits_platform(graph.cpu, glibc) {
            let with = glibc.map(|glibc| format!(" with glibc {glibc}")).unwrap_or_default();
            let message = format!("{file} does not run on the stack's {} Linux{with}", graph.cpu);
            refuse(&[wheel.platform], message, &other);
        }
    }
}
