use super::{
    added,
    index::{on_index, sdist, wheel, wheel_in},
    not_added,
};
use crate::support::World;

/// Python that leaves a trace where no sandbox would let it.
fn leave_trace(world: &World) -> String {
    format!("import os\nos.system('touch {}')\n", world.path("ran").display())
}

#[test]
fn adding_and_fetching_run_none_of_its_code() {
    let (world, _server) = on_index();
    let trace = leave_trace(&world);
    for name in ["setuptools-80.0", "first-1.0", "second-1.0", "third-1.0", "generator-1.0"] {
        wheel(&world, name, &[]);
    }
    let requires = "first>=1\n\n[:python_version < '3']\nabsent\n\n[tests]\nabsent\n";
    sdist(&world, "packed", &[("setup.py", &trace), ("packed.egg-info/requires.txt", requires)]);
    let literal =
        "setup(install_requires=[\n 'second', # it's needed\n], setup_requires=(\"generator\",))";
    sdist(&world, "literal", &[("setup.py", &format!("{trace}{literal}"))]);
    let own_backend =
        "[build-system]\nrequires = []\nbuild-backend = \"own\"\nbackend-path = [\".\"]\n";
    let config =
        "[metadata]\nname = configured\n[options]\ninstall_requires =\n    third\nzip_safe = no\n";
    sdist(
        &world,
        "configured",
        &[("pyproject.toml", own_backend), ("own.py", &trace), ("setup.cfg", config)],
    );
    sdist(&world, "computed", &[("setup.py", &format!("{trace}setup(install_requires=read())"))]);

    assert_eq!(
        added(&world, "pypi:packed pypi:literal pypi:configured"),
        "configured first generator literal packed second setuptools third"
    );
    let tables = "[dependencies]\nsecond = \"*\"\n\n[build-dependencies]\ngenerator = \"*\"\nsetuptools = \">=40.8.0\"\n";
    assert!(
        world.read("specs/literal.toml").contains(tables),
        "{}",
        world.read("specs/literal.toml")
    );
    not_added(&world, "pypi:computed", 2)
        .says("only running the project's code would tell its dependencies");

    world.sh("rm -r home/.cache/gpudist/sources");
    world.run("fetch packed configured").ok();
    world.run("new computed pypi:computed-1.0.tar.gz").ok();
    assert!(!world.path("ran").exists());
}

#[test]
fn one_is_built_with_the_backend_that_was_added_for_it() {
    let (world, _server) = on_index();
    let backend = b"import zipfile
def build_wheel(directory, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(directory + '/made-1.0-py3-none-any.whl', 'w') as wheel:
        wheel.write('made.py')
        wheel.write('PKG-INFO', 'made-1.0.dist-info/METADATA')
        wheel.writestr('made-1.0.dist-info/WHEEL', 'Wheel-Version: 1.0\\n')
        wheel.writestr('made-1.0.dist-info/RECORD', '')
    return 'made-1.0-py3-none-any.whl'
";
    wheel_in(&world, "www", "backend-1.0", &[], &[("backend_api.py", backend)]);
    wheel(&world, "backend-2.0", &[]);
    let project = "[build-system]\nrequires = [\"backend<2\"]\nbuild-backend = \"backend_api\"\n";
    sdist(&world, "made", &[("pyproject.toml", project), ("made.py", "print('imported')")]);
    not_added(&world, "pypi:made pypi:backend==2.0", 2).says("backend<2, to build made");
    assert_eq!(added(&world, "pypi:made"), "backend made");
    world.build("made");
    world.run("run made -- python3 -c 'import made'").ok().prints("imported");
}
