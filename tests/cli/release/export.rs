//! `export`, judged by the programs that read its files.

use serde_json::{Value, json};

use super::*;
use crate::{
    support::{CHECKOUT, tool},
    systems::cmake_pair,
};

const AWKWARD: &str = r#"a "b" 'c' $HOME [exit] {d} \e `f` ]] é"#;

#[test]
fn lmod_and_environment_modules_load_a_release() {
    crate::support::needs(&["modules"]);
    let world = publisher();
    world.append("specs/app.toml", &format!("[env]\nset = {{ AWKWARD = '''{AWKWARD}''' }}\n"));
    world.replace(
        "specs/app.toml",
        "[package]",
        &format!("[package]\ndescription = '''{AWKWARD}\n)'''"),
    );
    commit_and_build(&world);
    release(&world, "r1").ok();
    let mut user = user_of(&world);
    user.env.clear();
    user.root = user.path("a root");
    let base = install(&user, "r1").ok().field("base", "prefix");

    let lmod = tool("lmod/lmod/lmod/libexec/lmod").display().to_string();
    for (format, program) in
        [("lmod", lmod.as_str()), ("tcl", "modulecmd"), ("tcl", "LANG=C.UTF-8 modulecmd")]
    {
        user.run(&format!("--release r1 export {format} -o {format}"))
            .ok()
            .prints("module load test-stack/r1");
        let script = format!(
            r#"set +u; export MODULEPATH=$PWD/{format}; module() {{ eval "$({program} bash "$@")"; }}
               module load app; app; echo "$BASE_ROOT"; echo "$AWKWARD"; echo "${{OTHER_ROOT-none}}"
               module unload app; echo "${{BASE_ROOT-none}} $(command -v app || echo none)"
               module load test-stack/r1; app; wc -l < "$OTHER_ROOT/numbers""#
        );
        let expected =
            format!("hello, patched\n{base}\n{AWKWARD}\nnone\nnone none\nhello, patched\n1000");
        assert_eq!(user.sh(&script), expected, "{format} with {program}");
    }
}

#[test]
fn a_tcl_module_sets_and_unsets_over_a_thousand_roots() {
    crate::support::needs(&["modules"]);
    let world = World::new();
    world.script("many", &[], "true");
    let roots: String = (0..1001).map(|n| format!("P{n}_ROOT = '/{n}'\n")).collect();
    world.append("specs/many.toml", &format!("[env.set]\n{roots}AWKWARD_ROOT = '''{AWKWARD}'''\n"));
    world.build("");
    world.run("export tcl -o tcl").ok();
    let script = r#"set +u; export MODULEPATH=$PWD/tcl; module() { eval "$(modulecmd bash "$@")"; }
                    module load many; printenv P1000_ROOT AWKWARD_ROOT
                    module unload many; echo "${P0_ROOT-none}"; modulecmd csh load many | grep -c 'setenv P7_ROOT'"#;
    assert_eq!(world.sh(script), format!("/1000\n{AWKWARD}\nnone\n1"));
}

/// Whether the file is valid against the schema that CycloneDX's own library carries.
fn is_valid_bom(world: &World, bom: &Value) -> bool {
    let script = "import sys\n\
        from cyclonedx.schema import SchemaVersion\n\
        from cyclonedx.validation.json import JsonStrictValidator\n\
        error = JsonStrictValidator(SchemaVersion.V1_6).validate_str(open('bom.json').read())\n\
        print(error or 'valid')";
    world.write("bom.json", bom.to_string());
    let said =
        Ran::of(world.program(tool("cyclonedx/bin/python")).args(["-c", script])).ok().stdout;
    eprintln!("{said}");
    said == "valid\n"
}

#[test]
fn the_sbom_is_valid_and_names_licences_sources_and_patches() {
    let world = publisher();
    let (sum, commit) = ("ab".repeat(32), "cd".repeat(20));
    let sources = format!(
        "[package]\nversion = \"1+x\"\nlicense = \"Ask the authors, nicely\"\n\
         [[source]]\nurl = \"https://example.org/a b.tar.gz\"\nsha256 = \"{sum}\"\n\
         [[source]]\ngit = \"git@example.org:b.git\"\ncommit = \"{commit}\"\ninto = \"b\"\n\
         [build]\nsystem = \"unpack\"\n"
    );
    world.spec("far", &sources);
    world.replace("specs/base.toml", "[package]", "[package]\nlicense = \"MIT OR Apache-2.0\"");
    world.append("specs/base.toml", "reason = \"Be polite\"\n");
    let mut bom = world.run("export sbom").ok().json();
    assert!(is_valid_bom(&world, &bom));

    let find = |list: &str, key: &str, name: &str| {
        bom[list].as_array().unwrap().iter().find(|it| it[key] == name).unwrap().clone()
    };
    let (base, far) = (find("components", "name", "base"), find("components", "name", "far"));
    assert_eq!(base["licenses"], json!([{ "expression": "MIT OR Apache-2.0" }]));
    assert_eq!(far["licenses"], json!([{ "license": { "name": "Ask the authors, nicely" } }]));
    let patch = &base["pedigree"]["patches"][0];
    let patch_sum = world.sh("sha256sum < patches/base/greet.patch | cut -c-64");
    assert_eq!(patch["diff"]["url"], format!("greet.patch#sha256={patch_sum}"));
    assert_eq!(patch["resolves"][0]["description"], "Be polite");
    let references = json!([
        { "type": "source-distribution", "url": "https://example.org/a%20b.tar.gz",
          "hashes": [{ "alg": "SHA-256", "content": sum }] },
        { "type": "vcs", "url": "ssh://git@example.org/b.git", "comment": format!("commit {commit}") },
    ]);
    assert_eq!(far["externalReferences"], references);
    assert_eq!(find("dependencies", "ref", "app")["dependsOn"], json!(["base"]));

    assert!(is_valid_bom(
        &world,
        &world.run(&format!("export sbom --stack {CHECKOUT}/specs")).ok().json()
    ));
    bom["components"][0]["scope"] = "sometimes".into();
    assert!(!is_valid_bom(&world, &bom));
}

#[test]
fn the_sbom_has_a_package_url_for_each_file_of_a_registry() {
    let world = World::new();
    let sources = [
        (
            "conda",
            "linux-64/lib-ssl-3.6.5-h78_0.conda",
            "conda/lib-ssl@3.6.5?build=h78_0&channel=conda-forge&subdir=linux-64&type=conda",
        ),
        (
            "conda",
            "noarch/pip-26.2-py_0.tar.bz2",
            "conda/pip@26.2?build=py_0&channel=conda-forge&subdir=noarch&type=tar.bz2",
        ),
        (
            "debian",
            "trixie/abseil_2024.0-2.debian.tar.xz",
            "deb/debian/abseil@2024.0-2?arch=source&distro=trixie",
        ),
        (
            "debian",
            "trixie/libz1_1.3-1+b1_amd64.deb",
            "deb/debian/libz1@1.3-1%2Bb1?arch=amd64&distro=trixie",
        ),
        (
            "debian",
            "trixie/zlib_1.3.dfsg.orig.tar.gz",
            "deb/debian/zlib@1.3.dfsg?arch=source&distro=trixie",
        ),
        (
            "pypi",
            "python-dateutil-2.9.0.tar.gz",
            "pypi/python-dateutil@2.9.0?file_name=python-dateutil-2.9.0.tar.gz",
        ),
        (
            "pypi",
            "Typing_Ext-4.1-py3-none-any.whl",
            "pypi/typing-ext@4.1?file_name=Typing_Ext-4.1-py3-none-any.whl",
        ),
    ];
    let sum = "ab".repeat(32);
    let entries =
        sources.map(|(key, file, _)| format!("[[source]]\n{key} = '{file}'\nsha256 = '{sum}'\n"));
    for (name, license) in [("bundle", "Unicode-3.0 AND Vim"), ("twin", "BSD-like")] {
        let start = format!(
            "[package]\nversion = '1'\nlicense = '{license}'\n[build]\nsystem = 'unpack'\n"
        );
        world.spec(name, &(start + &entries.concat()));
    }
    let bom = world.run("export sbom").ok().json();
    let (packages, bundled) = bom["components"].as_array().unwrap().split_at(2);
    let purls = json!(sources.map(|(.., purl)| format!("pkg:{purl}")));
    assert_eq!(json!(Vec::from_iter(bundled.iter().map(|it| &it["purl"]))), purls);
    assert_eq!((&bundled[0]["name"], &bundled[0]["version"]), (&json!("lib-ssl"), &json!("3.6.5")));
    assert_eq!(bom["dependencies"][1]["dependsOn"], purls);
    assert_eq!(packages[0]["licenses"], json!([{ "expression": "Unicode-3.0 AND Vim" }]));
    assert_eq!(packages[1]["licenses"], json!([{ "license": { "name": "BSD-like" } }]));
}

fn build_outside(world: &World, export: &str, project: &str) {
    world.run(&format!("export cmake {export} -o stack.cmake")).ok();
    world.write(
        "outside/CMakeLists.txt",
        format!("cmake_minimum_required(VERSION 3.25)\n{project}\ninstall(TARGETS main)\n"),
    );
    world.sh("cmake -S outside -B out -G Ninja --toolchain $PWD/stack.cmake --install-prefix $PWD/done >&2\n\
              cmake --build out --target install >&2");
}

#[test]
fn an_outside_project_builds_against_a_root_with_a_space() {
    let mut world = World::with_cmake();
    world.root = world.path("a root");
    cmake_pair(&world);
    world.run("export cmake calc").failed().says("calc is not installed").says("--set, --archs");
    world.build("calc");
    world.write("outside/main.c", "#include <calc.h>\nint main(void) { return add(2, -2); }\n");
    let project = "project(outside C)\nfind_package(calc REQUIRED)\nadd_executable(main main.c)\n\
                   target_link_libraries(main calc)";
    build_outside(&world, "calc", project);
    world.sh("env -i done/bin/main");
}

#[test]
fn an_outside_project_gets_the_stacks_compilers_and_archs() {
    let world = World::on_shipped_stack().with_tool("cmake/bin/cmake").with_tool("cmake/bin/ninja");
    let source = "static_assert(__GNUC__ == 12 && __GNUC_MINOR__ == 3);\n__global__ void kernel() {}\nint main() {}\n";
    world.write("outside/main.cu", source);
    build_outside(&world, "cuda", "project(outside CUDA)\nadd_executable(main main.cu)");
    world.sh("env -i done/bin/main");
    world.run("run cuda -- cuobjdump --list-elf done/bin/main").ok().prints("sm_80");
    let gcc = world.prefix("gcc");
    assert!(world.sh("readelf -d done/bin/main").contains(gcc.to_str().unwrap()));
}
