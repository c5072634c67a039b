//! Which of a commit's added files are its removed ones under new names.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

/// Past this many pairs, only files with equal bytes are matched.
const MAX_COMPARISONS: usize = 10_000;

type Files = Vec<(PathBuf, Vec<u8>)>;

/// The old and the new path of each rename. As in git, the two share at least half of their lines.
pub fn pair(removed: Files, added: Files) -> Vec<(PathBuf, PathBuf)> {
    let mut by_content = HashMap::<_, Vec<_>>::new();
    for (path, bytes) in removed.iter().rev() {
        by_content.entry(bytes).or_default().push(path);
    }
    let (mut pairs, mut unmatched) = (Vec::new(), Vec::new());
    for (new, bytes) in &added {
        match by_content.get_mut(bytes).and_then(Vec::pop) {
            Some(old) => pairs.push((old.clone(), new.clone())),
            None => unmatched.push((new, lines_of(bytes))),
        }
    }
    let left = removed.iter().filter(|(path, bytes)| by_content[bytes].contains(&path));
    let mut left: Vec<_> = left.map(|(path, bytes)| (path, lines_of(bytes))).collect();
    if left.len() * unmatched.len() > MAX_COMPARISONS {
        return pairs;
    }
    for (new, lines) in unmatched {
        let percent_shared = |old: &HashSet<&[u8]>| {
            100 * old.intersection(&lines).count() / old.len().max(lines.len()).max(1)
        };
        let scores = left.iter().map(|(_, old)| percent_shared(old)).enumerate();
        if let Some((index, 50..)) = scores.max_by_key(|&(_, percent)| percent) {
            pairs.push((left.remove(index).0.clone(), new.clone()));
        }
    }
    pairs
}

fn lines_of(bytes: &[u8]) -> HashSet<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}
