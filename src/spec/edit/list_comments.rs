//! Comments inside a list, when another list takes its place.

use toml_edit::{Array, RawString, Value};

use crate::spec::meaning;

/// Gives `new` the comments of `old` that it lacks, each beside the item that it was about.
pub(super) fn carry(old: &Array, new: &mut Array) {
    let (mut gaps, written) = (gaps_of(new), new.to_string());
    let (before, end) = (gaps.clone(), new.len());
    let position =
        |at: usize| new.iter().position(|it| old.get(at).is_some_and(|old| is_same(old, it)));
    for (at, gap) in gaps_of(old).iter().enumerate() {
        for (line, comment) in gap.split('\n').map(str::trim).enumerate() {
            if comment.is_empty() || written.contains(comment) {
                continue;
            }
            // A comment on an item's own line stands in the gap after it.
            let after = || at.checked_sub(1).map_or(Some(0), |item| Some(position(item)? + 1));
            let target = if line == 0 { after() } else { position(at) };
            let gap = &mut gaps[target.unwrap_or(end)];
            let (first, rest) = gap.split_once('\n').unwrap_or(("", ""));
            let (lines, indent) = rest.split_at(rest.rfind('\n').map_or(0, |at| at + 1));
            *gap = match line == 0 && target.is_some() && first.trim().is_empty() {
                true => format!(" {comment}\n{rest}"),
                false if indent.is_empty() => format!("{first}\n{lines}  {comment}\n"),
                false => format!("{first}\n{lines}{indent}{comment}\n{indent}"),
            };
        }
    }
    if gaps != before {
        for (item, gap) in new.iter_mut().zip(&gaps) {
            item.decor_mut().set_prefix(gap);
        }
        if !new.trailing_comma() {
            new.iter_mut().last().into_iter().for_each(|last| last.decor_mut().set_suffix(""));
        }
        new.set_trailing_comma(true);
        new.set_trailing(&gaps[end]);
    }
}

/// A list laid out like `model`, of these items of other lists, each with its comments.
pub fn compose_list(model: &Array, items: &[(&Array, usize)]) -> Array {
    let model_gaps = gaps_of(model);
    let indent = model_gaps[0].rsplit_once('\n').filter(|_| !model.is_empty());
    let indent = indent.map_or("  ", |(_, indent)| indent);
    let beside = |gap: &str| match gap.split('\n').next().filter(|line| line.contains('#')) {
        Some(comment) => format!("{comment}\n"),
        None => "\n".into(),
    };
    let above = |gap: &str| -> String {
        let comments = gap.split('\n').skip(1).map(str::trim).filter(|line| !line.is_empty());
        comments.map(|comment| format!("{indent}{comment}\n")).collect()
    };
    let mut list = Array::new();
    let mut next_gap = beside(&model_gaps[0]);
    for &(from, index) in items {
        let (gaps, Some(item)) = (gaps_of(from), from.get(index)) else { continue };
        let gap = format!("{next_gap}{}{indent}", above(&gaps[index]));
        list.push_formatted(item.clone().decorated(gap, ""));
        next_gap = beside(&gaps[index + 1]);
    }
    list.set_trailing(next_gap + &above(&model_gaps[model.len()]));
    list.set_trailing_comma(true);
    if !model_gaps.concat().contains('\n') && !gaps_of(&list).concat().contains('#') {
        list.fmt();
    }
    list
}

/// The text before each item, and then that before the closing bracket.
fn gaps_of(list: &Array) -> Vec<String> {
    let text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or("").to_owned();
    let last = list.iter().last().filter(|_| !list.trailing_comma());
    let closing = text(last.and_then(|it| it.decor().suffix())) + &text(Some(list.trailing()));
    list.iter().map(|item| text(item.decor().prefix())).chain([closing]).collect()
}

fn is_same(a: &Value, b: &Value) -> bool {
    let [a, b] = [a, b].map(|value| meaning::of(&value.clone().into(), "entry"));
    a == b
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn list(text: &str) -> Array {
        text.parse::<Value>().unwrap().as_array().unwrap().clone()
    }

    #[test]
    fn a_comment_stays_with_its_item() {
        let mut new = list("[\n  0,\n  1,\n  2,\n  3,\n]");
        carry(&list("[\n  # above\n  1,\n  2 # beside\n]"), &mut new);
        assert_eq!(new.to_string(), "[\n  0,\n  # above\n  1,\n  2, # beside\n  3,\n]");
    }

    #[test]
    fn a_composed_list_has_only_the_comments_of_its_items() {
        let ours = list("[\n    1, # one\n]");
        let theirs = list("[\n  1,\n  2, # two\n  # above\n  3, # three\n]");
        assert_eq!(
            compose_list(&ours, &[(&ours, 0), (&theirs, 2)]).to_string(),
            "[\n    1, # one\n    # above\n    3, # three\n]"
        );
        let plain = list("[1]");
        assert_eq!(compose_list(&plain, &[(&plain, 0), (&theirs, 0)]).to_string(), "[1, 1]");
    }

    const LIST: &str = r"\[(( #[a-z]{5})?\n( #[a-z]{5}\n)? [0-3],){0,3}( [4-5])?( #[a-z]{5}\n)?\]";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn no_comment_is_lost_and_the_items_are_the_new_ones(old in LIST, new in LIST) {
            let mut merged = list(&new);
            carry(&list(&old), &mut merged);
            let merged = merged.to_string();
            let items = |text: &str| Vec::from_iter(list(text).iter().map(Value::as_integer));
            prop_assert_eq!(items(&merged), items(&new));
            for comment in [&old, &new].into_iter().flat_map(|text| text.split('#').skip(1)) {
                prop_assert!(merged.contains(&comment[..5]), "{}", merged);
            }
        }
    }
}
