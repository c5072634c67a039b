//! What a command may choose about a build.

use super::needs::BinarySource;

#[derive(Clone, Copy, Default)]
pub struct BuildOptions<'a> {
    pub keep_going: bool,
    pub no_compile_cache: bool,
    /// Whether build directories stay after a success too.
    pub keep_build: bool,
    /// Whether a package that has not changed itself keeps its earlier files.
    pub keep_dependents: bool,
    pub binaries: Option<&'a dyn BinarySource>,
    /// Whether the packages that are worth it are built in Slurm jobs.
    pub on_slurm: bool,
}
