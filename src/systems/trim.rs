//! The steps for `drop` and `strip`, whose patterns name files of the prefix.

use super::commands::step;
use crate::model::{BuildStepKind, Step, Text, WorkDir};

/// Sets `paths` to what the arguments match. They are only ever expanded as globs.
const EXPAND: &str = r#"shopt -s globstar dotglob; IFS=; paths=()
for pattern; do
  found=($pattern)
  [[ -e $found || -L $found ]] || { echo "error: nothing in the prefix matches \`$pattern\`"; exit 1; }
  paths+=("${found[@]}")
done
"#;
const DROP: &str = r#"rm -rf -- "${paths[@]}""#;
/// Static libraries and objects keep the symbols that a link needs.
const STRIP: &str = r#"find "${paths[@]/#/./}" -type f -print0 | while read -r -d '' file; do
  read -r -d '' -n 7 magic < "$file" || continue
  case $magic:$file in
    '!<arch>:'*.a | $'\x7fELF'*.o) mode=--strip-debug ;;
    $'\x7fELF'*) mode=--strip-unneeded ;;
    *) continue ;;
  esac
  chmod u+w "$file"
  strip $mode "$file"
done"#;

pub fn steps<'a>(drop: &'a [String], strip: &'a [String]) -> impl Iterator<Item = Step> + 'a {
    let lists = [(BuildStepKind::Drop, DROP, drop), (BuildStepKind::Strip, STRIP, strip)];
    lists.into_iter().filter(|(.., patterns)| !patterns.is_empty()).map(
        |(kind, script, patterns)| {
            let command =
                ["bash", "-euo", "pipefail", "-c", &format!("{EXPAND}{script}"), kind.name()];
            step(kind, WorkDir::Prefix, &command, patterns.iter().map(|it| Text::from(it.as_str())))
        },
    )
}
