//! A root on disk: trees, prefixes and their relocation.
//!
//! | Path | Holds |
//! |---|---|
//! | `PLATFORM/external/NAME/VERSION-HASH/` | a prefix, with `.gpudist/record.json` |
//! | `trees/DIGEST/`, `trees/DIGEST.json` | a canonical result, and the list of its files |
//! | `actions/KEY` | a link to the tree that this action made |
//! | `stacks/` | the hashes that each stack last built |
//! | `logs/NAME/HASH.log`, `work/NAME/` | logs, and kept build directories |
//! | `dev/`, `state/` | `dev` work trees' builds; the scheduler's history |
//! | `releases/NAME/`, `downloads/` | installed releases' manifests; archives still to be completed |
//! | `slurm/` | a directory for each Slurm job that has not been collected |
//! | `destination` | the path that its prefixes name: its own, unless it is staged or was moved |
//! | `staging/` | what is not whole yet; each writer empties it |

mod dev;
pub mod environment;
pub mod gc;
mod install;
pub mod relocate;
mod root;
mod stacks;
pub mod tree;
pub mod verify;
mod writer;

pub use dev::DevTree;
pub use root::{Installed, Root};
pub use stacks::KnownStack;
pub use writer::RootWriter;
