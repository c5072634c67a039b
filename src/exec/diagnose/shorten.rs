//! Makes log text fit a screen.

use crate::model::placeholder::abbreviate;

const MAX_WIDTH: usize = 240;
const MAX_COMMAND: usize = 120;
const MAX_PARAGRAPH: usize = 7;

/// Cuts the middle, since a compiler puts the place first and the point last.
pub fn line(text: &str) -> String {
    let text = abbreviate(text.trim_end());
    let chars: Vec<_> = text.chars().filter(|&c| c == '\t' || !c.is_control()).collect();
    if chars.len() <= MAX_WIDTH {
        return chars.into_iter().collect();
    }
    let (head, tail) = (&chars[..MAX_WIDTH * 3 / 4], &chars[chars.len() - MAX_WIDTH / 4..]);
    format!("{} [...] {}", String::from_iter(head), String::from_iter(tail))
}

pub fn lines(text: &[&str]) -> String {
    text.iter().map(|text| line(text)).collect::<Vec<_>>().join("\n")
}

/// `lines` as one text for patterns to search. Only the two ends of a very long line are in it,
/// since those patterns are many and slow.
pub fn for_matching<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    const END: usize = 1000;
    let ends = |line: &str| match line.len() > 2 * END {
        true => {
            let (head, tail) =
                (line.floor_char_boundary(END), line.ceil_char_boundary(line.len() - END));
            format!("{} {}", &line[..head], &line[tail..])
        }
        false => line.into(),
    };
    lines.into_iter().map(ends).collect::<Vec<_>>().join("\n")
}

pub fn paragraph(text: &str) -> String {
    text.trim().lines().take(MAX_PARAGRAPH).collect::<Vec<_>>().join("\n")
}

/// A long command keeps its program, its files and the flags that choose a language or an arch.
pub fn command(text: &str) -> String {
    let text = abbreviate(text.trim().trim_start_matches(": && ").trim_end_matches(" && :"));
    if text.len() <= MAX_COMMAND {
        return line(&text);
    }
    let (mut kept, mut dropped) = (Vec::new(), 0);
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        let takes_value =
            ["-isystem", "-MT", "-MF", "-Xcompiler", "-Xcudafe", "-include"].contains(&word);
        let tells = ["-c", "-o", "-x", "-shared"].contains(&word)
            || word.starts_with("-std")
            || word.starts_with("-arch");
        let is_extra_object = word.ends_with(".o") && kept.len() > 6 && kept.last() != Some(&"-o");
        if word.trim_start_matches('"').starts_with('-') && !tells || is_extra_object {
            dropped += 1 + usize::from(takes_value && words.next().is_some());
        } else {
            kept.push(word);
        }
    }
    let kept = line(&kept.join(" "));
    if dropped == 0 { kept } else { format!("{kept} (and {dropped} more arguments)") }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_command_keeps_what_tells_it_from_others() {
        let includes = "-isystem /some/where -DX=1 ".repeat(40);
        assert_eq!(
            super::command(&format!("c++ {includes}-std=c++17 -MD -MF a.d -o a.o -c a.cc")),
            "c++ -std=c++17 -o a.o -c a.cc (and 123 more arguments)"
        );
    }
}
