//! The names by which a command is known, from the text that the gate sends.

use crate::model::ContentDigest;

/// Programs that say little of a command's needs, which depend on what they are told to run.
const RUNNERS: [&str; 14] = [
    "bash", "cmake", "env", "exec", "java", "nice", "node", "perl", "python", "ruby", "sh",
    "tclsh", "time", "timeout",
];
const MAX_PROGRAMS: usize = 8;

/// What a command runs, without its files: `python gen.py` for `cd a && python3 ../gen.py 7 > 7.c`.
/// Commands that agree in this are expected to take alike.
pub(super) fn programs(text: &str) -> String {
    let mut names = Vec::new();
    for simple in text.split(['&', '|', ';', '(', '`']) {
        let is_name = |word: &&str| !word.starts_with('-') && !word.contains(['=', '<', '>']);
        for word in simple.split_whitespace().filter(is_name) {
            let file = word.rsplit('/').next().unwrap_or(word);
            let name = file.replace(|it: char| it.is_ascii_digit() || "\"')".contains(it), "");
            let name = name.trim_end_matches('.').to_owned();
            let runs_next = name.is_empty() || RUNNERS.contains(&&*name);
            if !["", "cd", ":"].contains(&&*name) && !names.contains(&name) {
                names.push(name);
            }
            if !runs_next {
                break;
            }
        }
    }
    names.truncate(MAX_PROGRAMS);
    names.join(" ")
}

/// The command's name in the history. `own_dir` is the directory that differs between roots.
pub(super) fn in_history(text: &str, own_dir: &str) -> String {
    let digest = ContentDigest::of(text.replace(own_dir, "").as_bytes());
    format!("{} #{}", programs(text), digest.short())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_alike_whatever_files_they_make() {
        for (text, expected) in [
            ("cd /b/x && /usr/bin/python3.11 -B ../gen.py 7 > 7.c ", "python gen.py"),
            ("/c/bin/cmake -E env A=b /p/bin/protoc --cpp_out=. a.proto ", "cmake env protoc"),
            (
                ": && cmake -E rm -f liba.a && ar qc liba.a a.o && ranlib liba.a && : ",
                "cmake rm ar ranlib",
            ),
            ("./gen12 a 2>&1 | gzip > a.gz ", "gen gzip"),
            ("", ""),
        ] {
            assert_eq!(programs(text), expected);
        }
        assert_eq!(in_history("/one/gen a", "/one"), in_history("/two/gen a", "/two"));
        assert_ne!(in_history("/one/gen a", "/one"), in_history("/one/gen b", "/one"));
    }
}
