//! Makes one change to a list or a script that differs from the one that the change was made to.

use std::{collections::HashSet, hash::Hash, ops::Range};

use similar::{Algorithm, DiffTag, capture_diff_slices};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SequenceKind {
    /// Items that mean the same wherever they stand, such as flags.
    List,
    /// Lines, which mean something only among their neighbours.
    Lines,
}

/// Where an item of the result comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplicedItem {
    Ours(usize),
    Theirs(usize),
}

/// The change from `base` to `theirs`, to be made to `ours`.
pub struct Splice<'a, T> {
    pub kind: SequenceKind,
    pub ours: &'a [T],
    pub base: &'a [T],
    pub theirs: &'a [T],
    /// The items that their side had before the change, and after it. Any other is our own.
    pub earlier: HashSet<&'a T>,
    pub later: HashSet<&'a T>,
}

/// A range of the old sequence, and the range of the new one that takes its place.
type Hunk = (Range<usize>, Range<usize>);

fn hunks<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let ops = capture_diff_slices(Algorithm::RawMyers, old, new).into_iter();
    let changes = ops.filter(|op| op.tag() != DiffTag::Equal);
    changes.map(|op| (op.old_range(), op.new_range())).collect()
}

/// How many items must be removed and added to make one of the other.
fn distance<T: Eq + Hash>(a: &[T], b: &[T]) -> usize {
    hunks(a, b).iter().map(|(old, new)| old.len() + new.len()).sum()
}

fn count<T: Eq>(items: &[T], item: &T) -> usize {
    items.iter().filter(|other| *other == item).count()
}

/// Whether `ours` differs from `base` only in items that one of `others` adds or removes too.
pub fn is_made_of<T: Eq + Hash>(ours: &[T], base: &[T], others: &[Vec<T>]) -> bool {
    hunks(base, ours).into_iter().all(|(removed, added)| {
        let is_removed = |item| others.iter().any(|other| count(other, item) < count(base, item));
        let is_added = |item| others.iter().any(|other| count(other, item) > count(base, item));
        base[removed].iter().all(is_removed) && ours[added].iter().all(is_added)
    })
}

impl<T: Eq + Hash> Splice<'_, T> {
    /// `None` where the change touches something that is different in `ours`.
    pub fn apply(&self) -> Option<Vec<SplicedItem>> {
        let mut in_ours = vec![None; self.base.len()];
        for op in capture_diff_slices(Algorithm::RawMyers, self.base, self.ours) {
            if op.tag() == DiffTag::Equal {
                op.old_range().zip(op.new_range()).for_each(|(at, ours)| in_ours[at] = Some(ours));
            }
        }
        let (mut result, mut next) = (Vec::new(), 0);
        for (removed, added) in hunks(self.base, self.theirs) {
            let (place, added) = match self.locate(&in_ours, &removed, &added)? {
                HunkPlace::AlreadyMade => continue,
                HunkPlace::Replaces(place) => (place, added),
            };
            if place.start < next {
                return None;
            }
            result.extend((next..place.start).map(SplicedItem::Ours));
            result.extend(added.map(SplicedItem::Theirs));
            next = place.end;
        }
        result.extend((next..self.ours.len()).map(SplicedItem::Ours));
        Some(result)
    }

    pub fn item(&self, item: SplicedItem) -> &T {
        match item {
            SplicedItem::Ours(at) => &self.ours[at],
            SplicedItem::Theirs(at) => &self.theirs[at],
        }
    }

    /// `in_ours` has, for each item of the base that we share, its index here.
    fn locate(
        &self,
        in_ours: &[Option<usize>],
        removed: &Range<usize>,
        added: &Range<usize>,
    ) -> Option<HunkPlace> {
        let Self { ours, base, theirs, .. } = *self;
        let is_list = self.kind == SequenceKind::List;
        // The hunk lies in a gap between two items that we share. This is that gap on both sides.
        let before = in_ours[..removed.start].iter().rposition(Option::is_some);
        let after = (removed.end..base.len()).find(|&at| in_ours[at].is_some());
        let base_gap = before.map_or(0, |at| at + 1)..after.unwrap_or(base.len());
        let our_gap = before.and_then(|at| in_ours[at]).map_or(0, |at| at + 1)
            ..after.and_then(|at| in_ours[at]).unwrap_or(ours.len());

        // A hunk that we have brings the base nearer to us by its whole size, and one that we
        // lack moves it away by as much.
        let changed = base[..removed.start].iter().chain(&theirs[added.clone()]);
        let changed: Vec<_> = changed.chain(&base[removed.end..]).collect();
        let (from_base, size) = (distance(ours, base), removed.len() + added.len());
        let from_changed = distance(&ours.iter().collect::<Vec<_>>(), &changed);
        if from_changed + size == from_base {
            let may_have_older_lines = added.is_empty() && our_gap.len() >= base_gap.len();
            return (is_list || !may_have_older_lines).then_some(HunkPlace::AlreadyMade);
        }
        let is_elsewhere = |item| count(base, item) < count(ours, item).min(count(theirs, item));
        if is_list && removed.is_empty() && theirs[added.clone()].iter().all(is_elsewhere) {
            return Some(HunkPlace::AlreadyMade);
        }
        let is_earlier = |item: &T| self.earlier.contains(item);
        if from_changed != from_base + size {
            let replaces_older_items = is_list
                && *removed == base_gap
                && our_gap.len() == removed.len()
                && from_changed + removed.len() == from_base + added.len()
                && ours[our_gap.clone()].iter().all(is_earlier);
            return replaces_older_items.then_some(HunkPlace::Replaces(our_gap));
        }
        if !removed.is_empty() {
            let start = in_ours[removed.start]?;
            let place = start..start + removed.len();
            let is_whole = ours.get(place.clone()) == Some(&base[removed.clone()]);
            return is_whole.then_some(HunkPlace::Replaces(place));
        }
        let ours_there = &ours[our_gap.clone()];
        let at = match (base_gap.start == removed.start, base_gap.end == removed.end) {
            (true, false) => our_gap.start,
            (false, true) => our_gap.end,
            (false, false) => is_list.then_some(our_gap.end)?,
            (true, true)
                if ours_there.iter().all(|it| is_earlier(it) || self.later.contains(it)) =>
            {
                our_gap.start + ours_there.iter().take_while(|item| is_earlier(item)).count()
            }
            (true, true) => return None,
        };
        Some(HunkPlace::Replaces(at..at))
    }
}

enum HunkPlace {
    AlreadyMade,
    /// This range of ours.
    Replaces(Range<usize>),
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{SequenceKind::*, *};

    /// Each letter is an item. Their side has had every capital.
    fn splice(kind: SequenceKind, ours: &str, base: &str, theirs: &str) -> Option<String> {
        let [ours, base, theirs] = [ours, base, theirs].map(str::as_bytes);
        let (earlier, later) = (ours.iter().filter(|it| it.is_ascii_uppercase()), HashSet::new());
        let splice = Splice { kind, ours, base, theirs, earlier: earlier.collect(), later };
        Some(splice.apply()?.into_iter().map(|item| char::from(*splice.item(item))).collect())
    }

    #[test]
    fn a_change_comes_without_its_neighbours() {
        for (kind, ours, base, theirs, result) in [
            (Lines, "A", "AU", "AUF", Some("AF")),
            (Lines, "AF", "AU", "AUF", Some("AF")),
            (Lines, "AOC", "AUC", "AUF", Some("AOF")),
            (Lines, "AO", "A", "AF", Some("AOF")),
            (Lines, "Ao", "A", "AF", None),
            (Lines, "A", "AUV", "AUFV", None),
            (List, "A", "AUV", "AUFV", Some("AF")),
            (Lines, "AOC", "AUC", "AFC", None),
            (List, "AOC", "AUC", "AFC", Some("AFC")),
            (List, "AoC", "AUC", "AFC", None),
            (Lines, "AOC", "AUC", "AC", None),
            (List, "FA", "A", "AF", Some("FA")),
            (List, "XAo", "XA", "AX", Some("AXo")),
            (List, "oXAB", "XAB", "ABX", Some("oABX")),
        ] {
            assert_eq!(
                splice(kind, ours, base, theirs).as_deref(),
                result,
                "{ours} {base} {theirs}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7346), ..Default::default() })]

        /// Each of 12 distinct items is in any of the three sequences, or not.
        #[test]
        fn only_the_change_is_made_and_only_once(
            members in prop::collection::vec(any::<[bool; 3]>(), 0..12),
            kind in prop::sample::select(vec![0, 1]).prop_map(|at| at == 0),
        ) {
            let kind = if kind { List } else { Lines };
            let of = |side: usize| -> String {
                ('A'..).zip(&members).filter(|(_, is_in)| is_in[side]).map(|(it, _)| it).collect()
            };
            let (ours, base, theirs) = (of(0), of(1), of(2));
            prop_assert_eq!(splice(kind, &base, &base, &theirs), Some(theirs.clone()));
            let Some(result) = splice(kind, &ours, &base, &theirs) else { return Ok(()) };
            for (item, [in_ours, in_base, in_theirs]) in ('A'..).zip(&members) {
                let is_wanted = if in_base == in_theirs { in_ours } else { in_theirs };
                // A list's item that only we have may be the older form of one that is replaced.
                let may_be_replaced = kind == List && *in_ours && !in_base && !in_theirs;
                let times = result.matches(item).count();
                prop_assert!(times == usize::from(*is_wanted) || may_be_replaced, "{result}");
            }
            let again = splice(kind, &result, &base, &theirs);
            prop_assert!(again.as_ref().is_none_or(|again| *again == result), "{result} {again:?}");
        }
    }
}
