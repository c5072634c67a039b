//! Turns a launcher's request into what the policy needs to know.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use crate::{
    launcher::{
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
        }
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
