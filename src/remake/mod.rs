//! Packages that may not be redistributed. A release leaves their files out, and whoever installs it
//! makes the signed tree again from the pinned sources.
//!
//! A release of format 1 says nothing of how, so `format1` does what the gpudist of that time did.
//! A later release holds an [`Assembly`], which spells the tree out in terms of what `format1` unpacks.

mod assembly;
mod delta;
mod format1;
mod remaker;

pub use assembly::Assembly;
pub use format1::{Format1Package, shim};
pub use remaker::Remaker;
