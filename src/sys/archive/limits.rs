//! Bounds on unpacking, so that a small archive cannot fill a disk.

use crate::model::ByteSize;

/// The most that one archive may unpack to.
#[derive(Clone, Copy, Debug)]
pub struct UnpackLimits {
    pub size: ByteSize,
    pub entries: u64,
    /// Components in one path.
    pub depth: usize,
}

impl Default for UnpackLimits {
    fn default() -> Self {
        Self { size: ByteSize::gib(128), entries: 2_000_000, depth: 128 }
    }
}
