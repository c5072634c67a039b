//! The switches of a configure script, or of the one that configure.ac will make.

use std::collections::BTreeSet;

use super::{
    files::{FORTRAN_ENDINGS, ProjectFiles},
    settings::{ProjectSettings, regex, wanted_value},
};

pub fn read(files: &ProjectFiles) -> ProjectSettings {
    let mut settings = ProjectSettings::default();
    let input = files.read("configure.ac") + &files.read("configure.in");
    let input = regex(r"(?m)^\s*(?:#|dnl\b).*").replace_all(&input, "");
    let script = files.read("configure");
    let switches: BTreeSet<_> = if script.is_empty() {
        let macros = format!("{input}{}", files.read_all(|name| name.ends_with(".m4")));
        let pattern = regex(r"AC_ARG_ENABLE\(\s*\[?([\w-]+)");
        let mut declared: BTreeSet<_> =
            pattern.captures_iter(&macros).map(|it| it[1].replace('_', "-")).collect();
        if regex(r"LT_INIT|_PROG_LIBTOOL").is_match(&input) {
            declared.extend(["shared", "static"].map(String::from));
        }
        // Translations are compiled as a release is packed, by tools that builds lack.
        settings.args.extend(input.contains("AM_GNU_GETTEXT").then(|| "--disable-nls".into()));
        declared
    } else {
        let in_help = script.lines().filter_map(|line| {
            let option = line.trim_start().strip_prefix("--")?;
            let name = option.strip_prefix("enable-").or(option.strip_prefix("disable-"))?;
            name.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next()
        });
        in_help.map(String::from).collect()
    };
    for switch in &switches {
        let is_redundant = switch == "static" && switches.contains("shared");
        if let Some(wanted) = wanted_value(switch).or(is_redundant.then_some(false)) {
            settings.args.push(format!("--{}-{switch}", if wanted { "enable" } else { "disable" }));
        }
    }

    // Libtool's macros name every compiler, so only the project's own sources count.
    let asks_for_fortran =
        input.is_empty() || regex(r"AC_PROG_F(?:C|77)|AC_LANG\(\[?Fortran").is_match(&input);
    if asks_for_fortran && files.has_ending(FORTRAN_ENDINGS) {
        settings.needs.insert("gfortran".into());
    }
    settings.needs.extend(files.has_ending(&["cu"]).then(|| "cuda".into()));
    let modules = regex(r"(?m)^PKG_CHECK_MODULES\(\s*\[?\w+\]?\s*,\s*\[?([\w.+-]+)[^,)]*\)");
    settings.needs.extend(modules.captures_iter(&input).map(|it| it[1].to_lowercase()));
    settings
}
