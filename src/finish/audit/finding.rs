//! What the audit can find, and how findings are waived and told.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::model::{
    Diagnostic, FindingKind, Recipe, Source, System,
    libraries::{is_left_to_host_by_conda, is_of_manylinux},
    placeholder::abbreviate,
};

const MAX_DIAGNOSTICS: usize = 6;
const MAX_FILES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuditFinding {
    pub kind: FindingKind,
    /// The library, path, symbol version or arch, as a waiver names it.
    pub subject: String,
    /// Continues a sentence that starts with the file's name.
    pub predicate: String,
    pub help: String,
}

/// Each finding, with the files that it is about.
pub struct AuditFindings<'a> {
    recipe: &'a Recipe,
    files: BTreeMap<AuditFinding, BTreeSet<PathBuf>>,
    /// Whether one of its programs or libraries has all that it needs.
    has_loadable: bool,
}

impl<'a> AuditFindings<'a> {
    pub fn new(recipe: &'a Recipe) -> Self {
        Self { recipe, files: BTreeMap::new(), has_loadable: false }
    }

    pub fn add_of_binary(&mut self, file: &Path, findings: Vec<AuditFinding>) {
        let stops_it = |finding: &AuditFinding| {
            matches!(finding.kind, FindingKind::MissingLibrary | FindingKind::Glibc)
                && !is_of_manylinux(&finding.subject)
        };
        self.has_loadable |= !findings.iter().any(stops_it);
        self.add(file, findings);
    }

    pub fn add(&mut self, file: &Path, findings: impl IntoIterator<Item = AuditFinding>) {
        for mut finding in findings {
            finding.subject = abbreviate(&finding.subject);
            if !self.recipe.waivers.iter().any(|waiver| {
                waiver.covers(finding.kind, &file.to_string_lossy(), &finding.subject)
            }) {
                self.files.entry(finding).or_default().insert(file.into());
            }
        }
    }

    /// Takes out what a wheel or a conda package may do, as one warning. Many hold helpers and
    /// plug-ins that load on only some machines. So in a wheel that is an error only if
    /// nothing can load, and in a conda package only for a file directly in `bin` or `lib`.
    fn excuse_prebuilt(&mut self) -> Option<Diagnostic> {
        let (system, has_loadable) = (self.recipe.system?, self.has_loadable);
        // A wheel for every platform works without its binaries.
        let is_pure =
            |source: &Source| source.file_name().is_some_and(|it| it.ends_with("-any.whl"));
        let is_usable = has_loadable || self.recipe.sources.iter().all(is_pure);
        let is_main =
            |file: &PathBuf| file.parent().is_some_and(|dir| dir == "bin" || dir == "lib");
        let is_excused =
            |finding: &AuditFinding, files: &mut BTreeSet<PathBuf>| match (system, finding.kind) {
                (System::Wheel | System::Conda, FindingKind::HostPath) => true,
                (System::Wheel, FindingKind::MissingLibrary | FindingKind::Glibc) => is_usable,
                (System::Conda, FindingKind::MissingLibrary | FindingKind::Glibc) => {
                    is_left_to_host_by_conda(&finding.subject)
                        || has_loadable && !files.iter().any(is_main)
                }
                _ => false,
            };
        let excused: Vec<_> = self.files.extract_if(.., is_excused).collect();
        let line = |(finding, files): &(AuditFinding, BTreeSet<PathBuf>)| {
            let file = files.first().and_then(|file| file.file_name()).unwrap_or_default();
            abbreviate(&format!("{} {}", file.display(), finding.predicate))
        };
        let mut lines: Vec<_> = excused.iter().take(MAX_DIAGNOSTICS).map(line).collect();
        if excused.len() > lines.len() {
            lines.push(format!("and {} more", excused.len() - lines.len()));
        }
        let message = format!("parts of {} depend on the machine that runs them", self.recipe.name);
        let help =
            "if you use those, put what they need in [dependencies]; a [[waive]] ends this warning";
        let warning = Diagnostic::warning(message).note("files", lines.join("\n")).help(help);
        (!excused.is_empty()).then_some(warning)
    }

    pub fn into_diagnostics(mut self) -> Vec<Diagnostic> {
        let warning = self.excuse_prebuilt();
        // One of each kind comes first, so that a flood of one hides no other.
        let mut seen = BTreeSet::new();
        let (mut ordered, repeats): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|(finding, _)| seen.insert(finding.kind));
        ordered.extend(repeats);
        let rest = ordered.split_off(ordered.len().min(MAX_DIAGNOSTICS));
        let name = &self.recipe.name;
        let mut told = Vec::from_iter(warning);
        told.extend(ordered.into_iter().map(|(finding, files)| self.tell(finding, files)));
        if !rest.is_empty() {
            let subjects =
                rest.iter().map(|(found, _)| format!("{} {}", found.kind, found.subject));
            let more = Diagnostic::error(format!("{name} has {} more audit findings", rest.len()));
            told.push(more.note("among them", subjects.take(12).collect::<Vec<_>>().join("\n")));
        }
        told
    }

    fn tell(&self, finding: &AuditFinding, files: &BTreeSet<PathBuf>) -> Diagnostic {
        let AuditFinding { kind, subject, predicate, help } = finding;
        let mut names = files.iter().map(|file| file.display().to_string());
        let first = names.next().unwrap_or_default();
        let message = format!("{} fails the audit: {first} {predicate}", self.recipe.name);
        let mut diagnostic = Diagnostic::error(abbreviate(&message));
        if files.len() > 1 {
            let mut others = names.take(MAX_FILES).collect::<Vec<_>>().join(", ");
            if files.len() > MAX_FILES + 1 {
                others += &format!(" and {} more", files.len() - MAX_FILES - 1);
            }
            diagnostic = diagnostic.note("also in", others);
        }
        let waiver = format!("finding = \"{kind}\", subject = {subject:?} and a reason");
        diagnostic
            .help(abbreviate(help))
            .note("if it is meant", format!("add a [[waive]] with {waiver}"))
    }
}
