//! How gpudist 0.1.0 made a tree from a recipe. **Nothing here may change what it writes.**
//!
//! Signed releases name trees that only this code still makes, so it repeats on purpose what
//! `source`, `exec`, `launcher` and `finish` did then, and leaves those free to change. It needs no
//! audit, cache or scheduler, since the signed digest judges its result.
//!
//! It shares only what an outside format or a stored one fixes: fetching, reading archives, applying
//! patches, placeholders, and entering namespaces with the host's tools in reach. The fixtures in
//! `tests/fixtures` hold all of that to the released bytes.

mod elf;
mod environment;
mod finish;
mod layout;
mod package;
mod run_paths;
pub mod shim;
mod steps;
mod toolchain;
mod unpack;

pub use finish::finish;
pub use package::Format1Package;
pub use steps::{Compilers, StepRunner};
pub use unpack::unpack;
