//! Which packages share a layer.

use std::cmp::Reverse;

use crate::model::ContentDigest;

/// The indexes of the packages of each of at most `limit` layers, given their names and sizes.
///
/// Where there are too many, the largest get half of the layers. The rest are placed by their names
/// alone, so that adding or changing one moves no other.
pub fn group(packages: &[(&str, u64)], limit: usize) -> Vec<Vec<usize>> {
    let mut by_size: Vec<_> = (0..packages.len()).collect();
    by_size.sort_by_key(|&at| (Reverse(packages[at].1), packages[at].0));
    let alone = if packages.len() <= limit { packages.len() } else { limit / 2 };
    let mut shared = vec![Vec::new(); limit - alone];
    for &at in &by_size[alone..] {
        let [high, low, ..] = ContentDigest::of(packages[at].0).0;
        shared[usize::from(u16::from_be_bytes([high, low])) % (limit - alone)].push(at);
    }
    let mut layers: Vec<_> = by_size[..alone].iter().map(|&at| vec![at]).chain(shared).collect();
    layers.retain(|layer| !layer.is_empty());
    layers.iter_mut().for_each(|layer| layer.sort_unstable());
    layers.sort();
    layers
}
