//! `[site]`: a directory that the site owns, resolved to its path and its content.

use std::path::{Component, Path, PathBuf};

use super::render::Renderer;
use crate::model::{Severity, SiteDirectory, UnmetNeed, placeholder};

/// A sandbox has directories of its own at these paths.
const TAKEN: [&str; 13] = [
    "/",
    "/bin",
    "/etc",
    "/lib",
    "/lib64",
    "/sbin",
    "/tmp",
    "/usr",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/sbin",
    "/var",
];
/// And nothing else may be under these.
const RESERVED: [&str; 3] = [placeholder::BASE, "/dev", "/proc"];

impl Renderer<'_> {
    pub fn site(&mut self) -> Option<SiteDirectory> {
        let spec = &self.node.spec.written;
        let written = &spec.site.as_ref()?.path;
        if spec.build.is_some() || !spec.source.is_empty() || !spec.patch.is_empty() {
            let message = "a site package has no [build], [[source]] or [[patch]]";
            self.refuse(
                written,
                message,
                "remove those, or [site]: its directory is used as it is",
            );
        }
        let path: PathBuf = Path::new(&self.literal(written)).components().collect();
        let text = path.to_string_lossy().into_owned();
        let fault = if !path.is_absolute() || path.components().any(|it| it == Component::ParentDir)
        {
            Some(("is not a whole path", "start it with `/`, and write no `..`"))
        } else if text.contains(|c: char| ":;,$`\"\\".contains(c) || c.is_control()) {
            Some(("cannot stand in a run path", "name a link to it without : ; , $ ` \" and \\"))
        } else if TAKEN.contains(&&*text) || RESERVED.iter().any(|dir| path.starts_with(dir)) {
            Some(("is the system's", "name the directory of one package, such as /opt/vendor/mpi"))
        } else if text.len() > placeholder::LEN {
            Some(("is longer than a prefix may be", "name a shorter link to it"))
        } else {
            None
        };
        if let Some((fault, help)) = fault {
            self.refuse(written, format!("the site directory {text:?} {fault}"), help);
            return None;
        }
        let content = self.graph.request.host.directory(&text).inspect_err(|cause| {
            let (package, path, cause) = (self.node.name().clone(), text.clone(), cause.clone());
            let absent = UnmetNeed::SiteAbsent { package, path, cause };
            self.findings.report(absent.diagnostic(Severity::Warning).at(self.place(written)));
        });
        Some(SiteDirectory { content: content.ok().map(|found| found.digest), path: text })
    }
}
