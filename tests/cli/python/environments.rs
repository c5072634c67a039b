//! What a stack's Python sees, and in which order.

use super::*;

const WHO: &str = "-c 'import base; print(base.WHO)'";

fn can_import(world: &World, python: &str, module: &str) -> bool {
    let find = format!("import importlib.util; print(bool(importlib.util.find_spec('{module}')))");
    world.sh(&format!("{python} -c \"{find}\"")) == "True"
}

fn assert_venvs_work(world: &World) {
    app_and_base(world);
    world.write(format!("home/.local/{SITE}/in_home.py"), "");
    world.build("app");
    let run = "$GPUDIST run app --";
    world.sh(&format!("{run} python3 -m venv --without-pip --system-site-packages open"));
    world.sh(&format!(
        "{run} python3 -m venv --without-pip closed; rm -rf home/.cache/gpudist/views"
    ));
    assert_eq!(world.sh(&format!("env -i open/bin/python {WHO}")), "base");
    assert!(!can_import(world, &format!("{run} closed/bin/python"), "base"));

    world.write(format!("open/{SITE}/base.py"), "WHO = 'mine'\n");
    for command in [
        "open/bin/python".into(),
        format!("{run} open/bin/python"),
        format!(". open/bin/activate; {run} python3"),
        ". open/bin/activate; eval \"$($GPUDIST env app)\"; python3".into(),
        "eval \"$($GPUDIST env app)\"; . open/bin/activate; $GPUDIST path app > /dev/null; python3"
            .into(),
    ] {
        assert_eq!(world.sh(&format!("{command} {WHO}")), "mine", "{command}");
        assert!(!can_import(world, &command, "in_home"), "{command}");
    }
    assert!(!can_import(world, &format!("{run} python3"), "in_home"));
    let listed = world.sh(&format!("{run} pip list --format freeze --exclude pip"));
    assert_eq!(listed, "app==1.0\nbase==1.0");
}

#[test]
fn a_venv_goes_before_the_stack_with_its_own_python() {
    let world = World::on_shipped_stack();
    assert_venvs_work(&world);
    let real = "$GPUDIST run app -- \"$($GPUDIST path python)/bin/python3\"";
    assert_eq!(world.sh(&format!("{real} {WHO}")), "base");
    assert!(!can_import(&world, real, "in_home"));
    world.run("run app -- pip uninstall --yes base").failed().says("gpudist manages");
}

#[test]
fn a_venv_goes_before_the_stack_with_the_distributions_python() {
    crate::support::needs(&["pip"]);
    assert_venvs_work(&World::new());
}

#[test]
fn the_variables_of_another_python_stay_out() {
    let mut world = on_host_python();
    app_and_base(&world);
    world.build("");
    world.write("other/site-packages/leak.py", "");
    world.write("mine/own.py", "");
    let path = format!("{0}/other/site-packages:{0}/mine", world.dir.display());
    world.env.extend([("PYTHONHOME".into(), "/other".into()), ("PYTHONPATH".into(), path)]);
    for python in ["$GPUDIST run -- python3", "eval \"$($GPUDIST env)\"; python3"] {
        let found = ["base", "own", "leak", "setuptools"].map(|it| can_import(&world, python, it));
        assert_eq!(found, [true, true, false, false], "{python}");
    }
}

#[test]
fn builds_tests_and_modulefiles_get_the_packages() {
    crate::support::needs(&["modules"]);
    let world = World::on_shipped_stack();
    app_and_base(&world);
    let script = "app > $PREFIX/said; python3 -c 'import base, os; os.environ[\"FROM_PTH\"]'
        python3 -m pip check; site=$PREFIX/lib64/python3.11/site-packages
        mkdir -p $site; touch $site/scripted.py";
    world.script("user", &["app"], script);
    let test = format!(
        "[[test]]\nname = 'a'\nrun = '''python3 {CALL_APP}; python3 -c 'import scripted' '''\n"
    );
    world.append("specs/user.toml", &test);
    world.build("user");
    assert_eq!(world.read(world.prefix("user").join("said")).trim(), APP_SAYS);
    world.run("test user").ok();
    world.sh("env -i root/views/*/bin/python3 -c 'import scripted'");

    world.run("export tcl user -o modules").ok();
    for module in ["gpu-stack", "user"] {
        let load = format!("eval \"$(MODULEPATH=$PWD/modules modulecmd bash load {module})\"");
        assert_eq!(world.sh(&format!("{load}; python3 {WHO}; app")), format!("base\n{APP_SAYS}"));
    }
}

#[test]
fn a_wheel_that_is_unpacked_on_pythonpath_still_imports() {
    let world = on_host_python();
    wheel(&world, "old", &[], &[("old.py", "")]);
    let env = format!("[env]\nprepend = {{ PYTHONPATH = [\"{{{{prefix}}}}/{SITE}\"] }}\n");
    let unpacked = format!("into = \"{SITE}\"\n[build]\nsystem = \"unpack\"\n{env}");
    world.replace("specs/old.toml", "\n[build]\nsystem = \"wheel\"\n", &unpacked);
    world.build("");
    assert!(can_import(&world, "$GPUDIST run -- /usr/bin/python3", "old"));
}
