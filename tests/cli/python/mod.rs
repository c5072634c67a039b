//! Python packages: wheels, source distributions, and the environments that they are used in.

mod environments;
mod sdists;
mod wheels;

use std::io::Write;

use zip::{ZipWriter, write::SimpleFileOptions};

use crate::support::World;

const SITE: &str = "lib/python3.11/site-packages";

/// A stack whose Python is the host's, which has pip and setuptools.
fn on_host_python() -> World {
    World::new().with_tool("python/bin/python3")
}

/// The spec `name`, of a wheel with these tags. `INFO` and `DATA` stand for its two special directories.
fn tagged_wheel(world: &World, name: &str, tags: &str, needs: &[&str], files: &[(&str, &[u8])]) {
    let file = format!("{name}-1.0-{tags}.whl");
    let path = world.write(format!("specs/{file}"), "");
    let mut zip = ZipWriter::new(std::fs::File::create(path).unwrap());
    let requires: String = needs.iter().map(|it| format!("Requires-Dist: {it}\n")).collect();
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requires}");
    let wheel = format!("Wheel-Version: 1.0\nTag: {tags}\n");
    let own = [("INFO/METADATA", metadata.as_bytes()), ("INFO/WHEEL", wheel.as_bytes())];
    let real = |path: &str| {
        let path = path.replace("INFO", &format!("{name}-1.0.dist-info"));
        path.replace("DATA/", &format!("{name}-1.0.data/"))
    };
    let record: String = files.iter().map(|(path, _)| real(path) + ",,\n").collect();
    for (path, bytes) in files.iter().chain(&own).chain(&[("INFO/RECORD", record.as_bytes())]) {
        zip.start_file(real(path), SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap();
    let needs: String = needs.iter().map(|name| format!("{name} = \"*\"\n")).collect();
    let rest = format!("[[source]]\npath = \"{file}\"\n\n[build]\nsystem = \"wheel\"\n");
    world.spec(name, &format!("[package]\nversion = \"1.0\"\n\n[dependencies]\n{needs}\n{rest}"));
}

fn wheel(world: &World, name: &str, needs: &[&str], files: &[(&str, &str)]) {
    let files: Vec<_> = files.iter().map(|(path, text)| (*path, text.as_bytes())).collect();
    tagged_wheel(world, name, "py3-none-any", needs, &files);
}

/// `app`, whose commands print [`APP_SAYS`], and `base`, which has a .pth file and a data file. Each
/// has a half of two namespaces.
fn app_and_base(world: &World) {
    wheel(
        world,
        "base",
        &[],
        &[
            ("base.py", "WHO = 'base'\n"),
            ("base.pth", "import os; os.environ['FROM_PTH'] = 'pth'\n"),
            ("implicit/one.py", ""),
            ("regular/__init__.py", ""),
            ("DATA/purelib/regular/one.py", ""),
            ("DATA/data/share/app/from-base", ""),
            ("DATA/headers/base.h", ""),
        ],
    );
    let app = "import os, subprocess, sys
import base, implicit.one, implicit.two, regular.one, regular.two
class Tool:
    def main():
        subprocess.run([sys.executable, '-c', 'import base'], check=True)
        print(base.WHO, os.environ['FROM_PTH'], *sorted(os.listdir(sys.prefix + '/share/app')))
";
    let entry_points = "[console_scripts]\r\napp = app:Tool.main [extra]\r\n\r\n\
                        [gui_scripts]\r\napp-gui=app:Tool.main\r\n[other]\r\nplugin = app\r\n";
    wheel(
        world,
        "app",
        &["base"],
        &[
            ("app/__init__.py", app),
            ("app/template.py", "{{ not python"),
            ("implicit/two.py", ""),
            ("regular/__init__.py", ""),
            ("regular/two.py", ""),
            ("INFO/entry_points.txt", entry_points),
            ("DATA/scripts/app-script", "#!python\nimport app\napp.Tool.main()\n"),
            ("DATA/data/share/app/from-app", ""),
        ],
    );
}

const APP_SAYS: &str = "base pth from-app from-base";
const CALL_APP: &str = "-c 'import app; app.Tool.main()'";
