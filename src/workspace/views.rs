//! The environment of packages as people use it: through a view, where they are many or have
//! Python modules.

use std::path::Path;

use anyhow::Result;

use super::{context::Context, selection::Selection};
use crate::{
    model::{Diagnostic, Events, Name, Severity, System, TreeDigest},
    store::{
        RootWriter,
        environment::Environment,
        merge::{FileConflict, Merge, ViewLayer},
        view::{View, ViewRecord},
    },
    sys::files,
};

const SHOWN_CONFLICTS: usize = 8;
const SHOWN_PACKAGES: usize = 3;

impl Selection {
    /// What a view of `names` holds, dependents first. A site package stays in its own directory.
    fn layers(&self, names: &[Name]) -> Vec<(ViewLayer, TreeDigest)> {
        let packages = self.plan.run_closure(names).into_iter().rev();
        let layer = |name: &Name| {
            let installed = self.installed(name.as_str())?;
            let (path, dir) = (installed.prefix.clone(), installed.dir.clone());
            Some((ViewLayer { package: name.clone(), path, dir }, installed.tree))
        };
        packages
            .filter(|it| it.recipe.site.is_none())
            .filter_map(|it| layer(&it.recipe.name))
            .collect()
    }

    /// The view that `names` need, if any. `environment` is theirs.
    pub fn view(
        &self,
        environment: &mut Environment,
        names: &[Name],
        may_use_host: bool,
    ) -> Option<View> {
        let python = self.python_view(environment, names, may_use_host);
        if python.is_none() {
            environment.list_sites_in_pythonpath();
        }
        View::of(environment, self.layers(names), python)
    }

    /// Whether the targets have wheels, and the root lacks the view that a venv should name.
    pub fn lacks_python_view(&self) -> bool {
        let mut systems = self.plan.packages().iter().filter_map(|it| it.recipe.system);
        systems.any(System::is_python)
            && matches!(self.with_view(&self.plan.targets), Ok((_, Some(view))) if self.root.find_view(&view).is_none())
    }

    /// The variables of `names`, and the view that they need, if any.
    fn with_view(&self, names: &[Name]) -> Result<(Environment, Option<View>)> {
        let mut environment = self.environment(names)?;
        let view = self.view(&mut environment, names, true);
        Ok((environment, view))
    }

    /// Gives the root the view of the targets, if they are installed and need one.
    pub fn write_view(&self, writer: &RootWriter, events: &Events) {
        let Ok((_, Some(view))) = self.with_view(&self.plan.targets) else { return };
        if self.root.find_view(&view).is_none() {
            match writer.add_view(&view) {
                Ok(record) => report_conflicts(&record.conflicts, events),
                Err(error) => events.warn(&error),
            }
        }
    }

    /// The targets' variables through a view in the root, which a file can name for good. `None` if
    /// they need no view, or if the root is read-only and lacks it.
    pub fn lasting_environment(&self, events: &Events) -> Result<Option<Environment>> {
        let (mut environment, Some(view)) = self.with_view(&self.plan.targets)? else {
            return Ok(None);
        };
        if self.root.find_view(&view).is_none() && !self.root.is_read_only() {
            self.root.lock(events)?.add_view(&view)?;
        }
        let Some((dir, record)) = self.root.find_view(&view) else { return Ok(None) };
        report_conflicts(&record.conflicts, events);
        view.shorten(&mut environment, &dir);
        Ok(Some(environment))
    }

    /// The programs of `names` that `PATH` hides.
    pub fn hidden_programs(&self, names: &[Name]) -> Result<Vec<FileConflict>> {
        let bins: Vec<_> = self.layers(names).iter().map(|(layer, _)| layer.join("bin")).collect();
        let mut merge = Merge::default();
        merge.add(Path::new("bin"), &bins)?;
        Ok(merge.conflicts)
    }
}

impl Context {
    /// Spells `environment`, which is that of `names`, through their view if they need one. A view
    /// that the root lacks is kept in the user's cache, so nothing is written in the root.
    pub fn shorten_by_view(
        &self,
        environment: &mut Environment,
        selection: &Selection,
        names: &[Name],
    ) -> Result<Option<ViewRecord>> {
        selection.shut_out_other_pythons(environment, names);
        let Some(view) = selection.view(environment, names, true) else { return Ok(None) };
        let found = selection.root.find_view(&view);
        let mut views = self.cache_dir.join("views");
        // Batch jobs and containers often have no home that they can write.
        if found.is_none() && view.find(&views.join(view.name())).is_none() && !is_writable(&views)
        {
            views =
                files::private_dir_in(&std::env::temp_dir()).map_or(views, |it| it.join("views"));
        }
        let cached = views.join(view.name());
        let (dir, record) = match found.or_else(|| Some((cached.clone(), view.find(&cached)?))) {
            Some(found) => found,
            None => {
                remove_stale(&views);
                match view.write(&cached, &cached, &views) {
                    Ok(record) => (cached, record),
                    Err(error) => {
                        let severity =
                            if view.is_whole { Severity::Error } else { Severity::Warning };
                        let message = format!("cannot write a view of these packages: {error:#}");
                        let problem = Diagnostic::new(severity, message)
                            .help("set XDG_CACHE_HOME to a directory that you can write");
                        anyhow::ensure!(!view.is_whole, problem);
                        self.events.report(problem);
                        environment.list_sites_in_pythonpath();
                        return Ok(None);
                    }
                }
            }
        };
        view.shorten(environment, &dir);
        Ok(Some(record))
    }
}

fn is_writable(dir: &Path) -> bool {
    std::fs::create_dir_all(dir).is_ok()
        && rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Removes the views that have lost a package. What cannot be removed does no harm.
fn remove_stale(views: &Path) {
    for dir in std::fs::read_dir(views).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if ViewRecord::read(&dir).is_some_and(|view| view.lacks_a_prefix(|it| !it.exists())) {
            let _ = files::remove(&dir);
        }
    }
}

pub fn report_conflicts(conflicts: &[FileConflict], events: &Events) {
    if conflicts.is_empty() {
        return;
    }
    let line = |FileConflict { path, used, hidden }: &FileConflict| {
        let names: Vec<_> = hidden.iter().take(SHOWN_PACKAGES).map(Name::as_str).collect();
        match hidden.len() - names.len() {
            0 => format!("{path} of {used} hides that of {}", names.join(", ")),
            more => format!("{path} of {used} hides that of {} and {more} more", names.join(", ")),
        }
    };
    let mut lines: Vec<_> = conflicts.iter().take(SHOWN_CONFLICTS).map(line).collect();
    if conflicts.len() > lines.len() {
        lines.push(format!("and {} more, which `env --json` lists", conflicts.len() - lines.len()));
    }
    events.report(
        Diagnostic::warning("packages have different files at the same path")
            .note("files", lines.join("\n"))
            .note(
                "order",
                "a package wins over its dependencies, and over those before it in `gpudist plan`",
            ),
    );
}
