//! Turns a launcher's request into what the policy needs to know.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
};

use super::command_names;
use crate::{
    launcher::{
        gate::{CommandRequest, CommandRole},
        invocation::{InvocationKind, Language},
        protocol::GrantRequest,
    },
    model::{Resources, path::normalize},
    schedule::{Demand, Estimate, JobKind, Millis, history::PackageHistory},
};

/// What the estimates and priorities of one package's jobs come from, beside history.
pub(super) struct Estimator {
    pub src: PathBuf,
    pub build: PathBuf,
    pub resources: Resources,
    pub time_after: TimeAfter,
}

/// The least time from the end of a file's job to the end of the whole build, counting a job that
/// it keeps out of the queue.
#[derive(Default)]
pub(super) struct TimeAfter {
    pub by_file: HashMap<String, Millis>,
    pub otherwise: Millis,
}

impl Estimator {
    /// A name for the job that holds no root, hash or version.
    pub fn file(&self, request: &GrantRequest) -> String {
        let path = normalize(Path::new(&request.file));
        let mut name = match (path.strip_prefix(&self.build), path.strip_prefix(&self.src)) {
            (Ok(generated), _) if self.build != self.src => Path::new("<build>").join(generated),
            (_, Ok(source)) => source.into(),
            _ => path,
        }
        .to_string_lossy()
        .into_owned();
        if request.kind == InvocationKind::Link
            && let Some(suffix) = name.rfind(".so.")
        {
            name.truncate(suffix + ".so".len());
        }
        name
    }

    pub fn demand(
        &self,
        package: usize,
        request: &GrantRequest,
        file: &str,
        history: Option<&PackageHistory>,
    ) -> Demand {
        let kind = kind(request);
        let known = history.and_then(|history| history.files.get(file));
        let known = known.filter(|known| known.kind == kind).map(|it| it.for_archs(request.archs));
        let time = known.map(|known| known.time);
        let after = self.time_after.by_file.get(file).unwrap_or(&self.time_after.otherwise);
        Demand {
            package,
            kind,
            memory: match known {
                Some(known) => Estimate::measured(known.memory),
                None => kind.first_estimate(&self.resources),
            },
            time,
            // A probe is short, and its whole package waits for it.
            priority: if kind == JobKind::Probe { Millis::MAX } else { after + time.unwrap_or(0) },
            max_threads: if request.is_nvcc && kind == JobKind::Cuda {
                request.archs.max(1)
            } else {
                1
            },
            parent: None,
            program: None,
        }
    }

    /// The command's name in the history, and its demand. The policy ranks commands itself.
    pub fn command_demand(
        &self,
        package: usize,
        request: &CommandRequest,
        history: Option<&PackageHistory>,
    ) -> (String, Demand) {
        let is_step = matches!(request.role, CommandRole::Step | CommandRole::ScriptStep);
        let kind = if is_step { JobKind::Step } else { JobKind::Command };
        let own_dir = self.build.parent().unwrap_or(&self.build).to_string_lossy();
        let name = command_names::in_history(&request.text, &own_dir);
        let known = history.and_then(|history| history.files.get(&name)).filter(|_| !is_step);
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let demand = Demand {
            package,
            kind,
            memory: match known {
                Some(known) => Estimate::measured(known.memory),
                None => kind.first_estimate(&self.resources),
            },
            time: known.map(|known| known.time),
            priority: 0,
            max_threads: 1,
            parent: None,
            program: (!is_step).then(|| hasher.hash_one(command_names::programs(&request.text))),
        };
        (name, demand)
    }
}

fn kind(request: &GrantRequest) -> JobKind {
    match request.language {
        _ if request.is_probe => JobKind::Probe,
        None if request.kind == InvocationKind::Link => JobKind::Link,
        Some(Language::C) => JobKind::C,
        Some(Language::Fortran) => JobKind::Fortran,
        Some(Language::Cxx) | None => JobKind::Cxx,
        Some(Language::Cuda) => JobKind::Cuda,
    }
}
