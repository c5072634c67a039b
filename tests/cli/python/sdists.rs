//! The system `python`. `cargo xtask bench python-sources` has the real Cython, meson-python and
//! scikit-build-core.

use super::*;

fn version_of(world: &World, name: &str) -> String {
    let code = format!("from importlib.metadata import version; print(version('{name}'))");
    world.sh(&format!("$GPUDIST run {name} -- python3 -c \"{code}\""))
}

#[test]
fn setuptools_builds_an_extension_and_its_command() {
    let world = on_host_python();
    wheel(&world, "base", &[], &[("base.py", "WHO = 'base'\n")]);
    let setup = "from setuptools import Extension, setup
setup(name='greet', py_modules=['greet'], ext_modules=[Extension('fast', ['fast.c'])],
      entry_points={'console_scripts': ['greet=greet:main']})";
    let fast = "#include <Python.h>
static PyModuleDef fast = {PyModuleDef_HEAD_INIT, \"fast\", \"compiled\"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&fast); }";
    let greet = "import base, fast\ndef main():\n    print(base.WHO, fast.__doc__)\n";
    let files = [("setup.py", setup), ("fast.c", fast), ("greet.py", greet)];
    world.project("greet", "python", &["base"], &files);
    // The host's Python links with a run path of its own, which is dropped.
    world.build("");
    assert_eq!(world.sh("env -i $($GPUDIST path greet)/bin/greet"), "base compiled");
    assert_eq!(version_of(&world, "greet"), "1.0");
}

const BACKEND: &str = r#"import os, zipfile
def build_wheel(directory, settings):
    if 'fail' in settings:
        raise LookupError('asked to ' + settings['fail'] + '\n\nand some advice')
    version = os.environ['SETUPTOOLS_SCM_PRETEND_VERSION']
    with zipfile.ZipFile(directory + '/a.whl', 'w') as wheel:
        wheel.writestr(f'a-{version}.dist-info/METADATA', f'Name: a\nVersion: {version}\n')
        wheel.writestr('a.py', f'print({settings}, {os.environ["FROM_PTH"]!r})')
    return 'a.whl'
"#;

#[test]
fn a_backend_comes_from_the_build_dependencies_and_gets_the_specs_version() {
    let world = on_host_python();
    let pth = "import os; os.environ['FROM_PTH'] = 'pth'\n";
    wheel(&world, "backend", &[], &[("backend.py", BACKEND), ("backend.pth", pth)]);
    let project = "[build-system]\nrequires = ['backend']\nbuild-backend = 'backend'\n";
    world.project("a", "python", &[], &[("pyproject.toml", project)]);
    world.append("specs/a.toml", "args = ['-Ckey=1', '--config-settings', 'key=2', '-v']\n");
    world.run("build a").failed().says("no dependency holds the Python module backend");

    world.append("specs/a.toml", "[build-dependencies]\nbackend = \"*\"\n");
    world.build("a");
    assert_eq!(world.sh("$GPUDIST run a -- python3 -m a"), "{'key': ['1', '2']} pth");
    assert_eq!(version_of(&world, "a"), "1.0");
    world.run("run a -- python3 -c 'import backend'").failed();

    world.replace("specs/a.toml", "'-v'", "'-Cfail=give up'");
    world.run("build a").failed().says("LookupError: asked to give up");
}

#[test]
fn cythons_error_is_shown_before_the_traceback() {
    let world = World::new();
    let said = "Error compiling Cython file:\n--------\n...\nx = y\n    ^\n--------\n\n\
                a.pyx:1:4: undeclared name not builtin: y\nTraceback (most recent call last):\n";
    world.script("a", &[], &format!("cat <<END\n{said}  File a\nCompileError: a.pyx\nEND\nexit 1"));
    world.run("build").failed().says("      x = y\n").says("      a.pyx:1:4: undeclared name");
}
