//! Modulefiles: Lua for Lmod, and Tcl for Environment Modules.

use std::{fmt::Write, path::Path};

use crate::store::environment::Environment;

const CREDIT: &str = "Written by gpudist.";
/// Tcl goes through the whole environment for each variable that it sets, so 7,000 take a minute.
const FEW_ROOTS: usize = 1000;
/// Sets `roots` by writing to the shell itself, if that is one of sh's family.
const SET_ROOTS: &str = r#"set direct [expr {[module-info shelltype] eq "sh"}]
foreach {name value} $roots {
  if {$direct && [module-info mode load]} {
    puts stdout "export $name='[string map {' {'"'"'}} $value]';"
  } elseif {$direct && [module-info mode remove]} {
    puts stdout "unset $name;"
  } else {
    setenv $name $value
  }
}
"#;

/// Whether something other than one of our modulefiles is at `path`.
pub fn is_foreign(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
        && !std::fs::read_to_string(path).is_ok_and(|text| text.contains(CREDIT))
}

/// What loading one module does.
pub struct Module {
    /// `NAME/VERSION`.
    pub name: String,
    pub description: String,
    /// The modules that it loads first.
    pub needs: Vec<String>,
    pub environment: Environment,
}

impl Module {
    pub fn lua(&self) -> String {
        let mut file = format!("-- {CREDIT}\nwhatis({})\n", lua_string(&self.description));
        for module in &self.needs {
            let _ = writeln!(file, "depends_on({})", lua_string(module));
        }
        for (function, variable, value) in self.changes("setenv", "prepend_path") {
            let _ = writeln!(file, "{function}({}, {})", lua_string(variable), lua_string(value));
        }
        file
    }

    pub fn tcl(&self) -> String {
        let mut file =
            format!("#%Module\n# {CREDIT}\nmodule-whatis {}\n", tcl_string(&self.description));
        for module in &self.needs {
            let _ = writeln!(file, "module load {}", tcl_string(module));
        }
        let is_root = |command, variable: &str| {
            let is_name = variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && !variable.starts_with(|first: char| first.is_ascii_digit());
            command == "setenv" && is_name && variable.ends_with("_ROOT")
        };
        let changes = || self.changes("setenv", "prepend-path");
        let has_many = changes().filter(|it| is_root(it.0, it.1)).count() > FEW_ROOTS;
        if has_many {
            file += "set roots {}\n";
        }
        for (command, variable, value) in changes() {
            let command =
                if has_many && is_root(command, variable) { "lappend roots" } else { command };
            let _ = writeln!(file, "{command} {} {}", tcl_string(variable), tcl_string(value));
        }
        if has_many {
            file += SET_ROOTS;
        }
        file
    }

    fn changes<'a>(
        &'a self,
        set: &'a str,
        prepend: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        let sets =
            self.environment.set.iter().map(move |(variable, value)| (set, &**variable, &**value));
        sets.chain(self.environment.prepend.iter().flat_map(move |(variable, entries)| {
            entries.iter().rev().map(move |entry| (prepend, &**variable, &**entry))
        }))
    }
}

fn lua_string(text: &str) -> String {
    super::quote::double_quoted(text, "\"\\", |control| format!("\\{control:03}"))
}

fn tcl_string(text: &str) -> String {
    if text.is_ascii() {
        return super::quote::double_quoted(text, "\"\\$[]{}", |control| {
            format!("\\{control:03o}")
        });
    }
    // Environment Modules writes in the locale's encoding. This gives a path its bytes in any.
    format!("[encoding convertfrom [encoding system] [binary format H* {}]]", hex::encode(text))
}
