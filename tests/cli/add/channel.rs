//! A conda channel that a test makes.

use serde_json::{Value, json};

use crate::support::{World, sha256_of};

/// What the packages' files have in the place of their prefix. In a file it is written `@PREFIX@`.
fn placeholder() -> String {
    format!("/opt/{}", "placehold_".repeat(25))
}

/// A world with micromamba, whose conda-forge is `www/conda-forge`.
pub fn with_channel() -> World {
    let world = World::new().with_tool("micromamba/bin/micromamba");
    let address = format!("file://{}", world.path("www").display());
    world.write("home/.condarc", format!("channel_alias: {address}\n"));
    for subdir in ["linux-64", "noarch"] {
        world.write(format!("www/conda-forge/{subdir}/repodata.json"), r#"{"packages": {}}"#);
    }
    world
}

/// Publishes `NAME VERSION [BUILD]`, of the files that `script` writes. Those in `bin` are programs.
pub fn publish(world: &World, title: &str, depends: &[&str], script: &str) {
    publish_with(world, title, json!({"depends": depends}), script);
}

/// `record` has more keys for the index.
pub fn publish_with(world: &World, title: &str, mut record: Value, script: &str) {
    let words: Vec<_> = title.split(' ').chain(["h0_0"]).collect();
    let (name, version, build) = (words[0], words[1], words[2]);
    let subdir = if record["noarch"].is_null() { "linux-64" } else { "noarch" };
    let usual = json!({"name": name, "version": version, "build": build, "build_number": 0,
        "subdir": subdir, "license": "MIT", "depends": []});
    for (key, value) in usual.as_object().unwrap() {
        record.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    let placeholder = placeholder();
    let listed = world.sh(&format!(
        "rm -rf package; mkdir -p package/{{bin,lib,info}}; cd package; P={placeholder}\n{script}\n\
         find bin -type f -exec chmod +x {{}} +; (grep -rIl @PREFIX@ . || true) | xargs -r sed -i s,@PREFIX@,$P,g\n\
         find . ! -type d ! -path './info/*' -printf '%P\\n'"
    ));
    let entry = |path: &str| {
        let bytes = std::fs::read(world.path("package").join(path)).unwrap_or_default();
        let mode = if bytes.contains(&0) { "binary" } else { "text" };
        match String::from_utf8_lossy(&bytes).contains(&placeholder) {
            true => json!({"_path": path, "prefix_placeholder": placeholder, "file_mode": mode}),
            false => json!({"_path": path}),
        }
    };
    let paths = json!({"paths": Vec::from_iter(listed.lines().map(entry)), "paths_version": 1});
    world.write("package/info/paths.json", paths.to_string());
    world.write("package/info/index.json", record.to_string());
    world.write("package/info/about.json", json!({"summary": format!("The {name}.")}).to_string());
    let file = format!("{name}-{version}-{build}.tar.bz2");
    let path = world.path(format!("www/conda-forge/{subdir}/{file}"));
    world.sh(&format!("cd package; tar -cjf '{}' *", path.display()));

    let bytes = std::fs::read(&path).unwrap();
    (record["sha256"], record["size"]) = (sha256_of(&bytes).into(), bytes.len().into());
    let index_path = format!("www/conda-forge/{subdir}/repodata.json");
    let mut index: Value = serde_json::from_str(&world.read(&index_path)).unwrap();
    index["packages"][file] = record;
    world.write(index_path, index.to_string());
    // A client tells a new index from the old by its time in seconds.
    world.sh("rm -rf home/.cache/gpudist/conda");
}

/// A script for [`publish`]: the library `libNAME.so.1`, whose `NAME()` returns `value`.
pub fn library(name: &str, value: &str) -> String {
    format!(
        "echo 'int {name}() {{ return {value}; }}' | cc -shared -fPIC -xc - -Wl,-soname,lib{name}.so.1 \
         -o lib/lib{name}.so.1; ln -s lib{name}.so.1 lib/lib{name}.so; cp -d lib/lib{name}.so* ..\n"
    )
}

/// Likewise, a program that prints what that function of the library last published returns.
pub fn program(name: &str, function: &str) -> String {
    format!(
        "printf '#include <stdio.h>\\nint {function}(); int main() {{ printf(\"%%d\", {function}()); }}' | \
         cc -xc - -L.. -l{function} -Wl,-rpath,'$ORIGIN/../lib' -o bin/{name}\n"
    )
}
