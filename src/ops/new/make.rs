//! Where a plain Makefile installs, and which compilers it runs.

use super::{
    files::{FORTRAN_ENDINGS, ProjectFiles},
    settings::{ProjectSettings, regex},
};

pub fn read(files: &ProjectFiles) -> ProjectSettings {
    let mut settings = ProjectSettings::default();
    let is_makefile = |name: &str| {
        let name = name.to_ascii_lowercase();
        name.starts_with("make") || name == "gnumakefile" || name.ends_with(".mk")
    };
    let text = files.read_all(is_makefile);
    let text = regex(r"(?m)^\s*#.*").replace_all(&text, "");
    // `PREFIX` and `prefix` are always given. Here are the other names for a place to install.
    let assignment = regex(
        r"(?m)^(\w+)[ \t]*[?:]?=[ \t]*/usr(?:/local)?((?:/(?:bin|lib|include|share|man)[\w/.-]*)?)/?[ \t]*$",
    );
    let is_destination = regex(r"(?i)prefix$|^inst|^(?:bin|lib|inc|include|man|data|doc)_?dir$");
    for found in assignment.captures_iter(&text).filter(|it| is_destination.is_match(&it[1])) {
        if !["PREFIX", "prefix"].contains(&&found[1]) && !found[1].eq_ignore_ascii_case("install") {
            settings.defines.insert(found[1].into(), format!("{{{{prefix}}}}{}", &found[2]).into());
        }
    }
    if !regex(r"(?m)^(?:[^\s:=]+ +)*install(?: [^:=]*)?:").is_match(&text) {
        settings.doubts.push(
            "the Makefile has no `install`: write `install-targets = []`, and copy the files in `post-install`".into(),
        );
    }
    settings.needs.extend(files.has_ending(FORTRAN_ENDINGS).then(|| "gfortran".into()));
    if files.has_ending(&["cu"]) && text.to_ascii_lowercase().contains("nvcc") {
        settings.needs.insert("cuda".into());
    }
    settings
}
