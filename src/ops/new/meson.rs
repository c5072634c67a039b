//! A Meson project's options, languages and dependencies.

use super::{
    files::ProjectFiles,
    settings::{ProjectSettings, regex, wanted_value},
};

/// What every build has.
const BUILT_IN_DEPENDENCIES: [&str; 5] = ["threads", "openmp", "dl", "iconv", "intl"];

pub fn read(files: &ProjectFiles) -> ProjectSettings {
    let mut settings = ProjectSettings::default();
    let comments = regex(r"(?m)^\s*#.*");
    let options = files.read("meson.options") + &files.read("meson_options.txt");
    let (name, key) = (regex(r"^\s*'([\w-]+)'"), regex(r"\b(type|value)\s*:\s*'?(\w+)"));
    for call in regex(r"(?m)^\s*option\s*\(").split(&comments.replace_all(&options, "")) {
        let Some(name) = name.captures(call) else { continue };
        let Some(wanted) = wanted_value(&name[1]) else { continue };
        let given =
            |wanted| key.captures_iter(call).find(|it| &it[1] == wanted).map(|it| it[2].to_owned());
        let value: toml_edit::Value = match given("type").as_deref() {
            Some("boolean") => wanted.into(),
            Some("feature") => if wanted { "enabled" } else { "disabled" }.into(),
            _ => continue,
        };
        if given("value").is_none_or(|default| default != value.to_string().trim_matches('"')) {
            settings.defines.insert(name[1].into(), value);
        }
    }

    let code = files.read_all(|name| name == "meson.build");
    let code = comments.replace_all(&code, "");
    if regex(r"default_library'?\s*[=:]\s*'?static").is_match(&code) {
        settings.defines.insert("default_library".into(), "shared".into());
    }
    if regex(r"werror'?\s*[=:]\s*true").is_match(&code) {
        settings.defines.insert("werror".into(), false.into());
    }
    let calls = regex(r"(?m)^([ \t]*).*?\b(project|add_languages|dependency)\s*\(([^)]*)\)");
    for call in calls.captures_iter(&code) {
        let arguments = call[3].to_lowercase();
        let mut strings = arguments.split('\'').skip(1).step_by(2);
        let is_required =
            regex(r"required\s*:\s*(\w+)").captures(&arguments).is_none_or(|it| &it[1] == "true");
        // An indented call is under some condition.
        let needs = if call[1].is_empty() { &mut settings.needs } else { &mut settings.may_need };
        match &call[2] {
            _ if !is_required => {}
            "dependency" => {
                let is_package =
                    |name: &&str| !name.is_empty() && !BUILT_IN_DEPENDENCIES.contains(name);
                needs.extend(strings.next().filter(is_package).map(String::from));
            }
            _ => needs.extend(strings.filter_map(|language| match language {
                "fortran" => Some("gfortran".into()),
                "cuda" => Some("cuda".into()),
                _ => None,
            })),
        }
    }
    settings
}
