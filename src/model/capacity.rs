//! Cores and memory, as one amount.

use serde::{Deserialize, Serialize};

use super::ByteSize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub cores: usize,
    pub memory: ByteSize,
}
