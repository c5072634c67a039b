//! An index of Python packages on loopback.

use std::io::Write;

use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    sources::{server::Server, sha256},
    support::{World, needs, tool},
};

/// A stack on the host's Python 3.11, whose pip is set up for the index in `www`.
pub fn on_index() -> (World, Server) {
    needs(&["pip"]);
    let world = World::new().with_tool("python/bin/python3");
    let server = Server::start(world.path("www"), &[]);
    world.write("home/.config/pip/pip.conf", format!("[global]\nindex-url = {}\n", server.url));
    world.config(&format!("[sources]\nmirrors = [\"file://{}\"]\n", tool("sources").display()));
    (world, server)
}

/// Lists the file `DIR/NAME/FILE` in its index. Returns its checksum.
pub fn publish(world: &World, path: &str) -> String {
    let (dir, file) = path.rsplit_once('/').unwrap();
    let (page, checksum) = (format!("{dir}/index.html"), sha256(world, path));
    let old = std::fs::read_to_string(world.path(&page)).unwrap_or_default();
    world.write(
        page,
        format!("{old}<a href=\"/{}/{file}#sha256={checksum}\">{file}</a>\n", &dir[4..]),
    );
    checksum
}

/// Publishes `NAME-VERSION[-TAGS]`, whose module prints its version. A field without a name is a `Requires-Dist`.
pub fn wheel(world: &World, stem: &str, fields: &[&str]) -> String {
    wheel_in(world, "www", stem, fields, &[])
}

pub fn wheel_in(
    world: &World,
    index: &str,
    stem: &str,
    fields: &[&str],
    files: &[(&str, &[u8])],
) -> String {
    let mut parts = stem.splitn(3, '-');
    let (name, version) = (parts.next().unwrap(), parts.next().unwrap());
    let tags = parts.next().unwrap_or("py3-none-any");
    let field = |it: &&str| {
        if it.contains(": ") { format!("{it}\n") } else { format!("Requires-Dist: {it}\n") }
    };
    let fields: String = fields.iter().map(field).collect();
    let info = |file| format!("{name}-{version}.dist-info/{file}");
    let own = [
        (format!("{name}.py"), format!("VERSION = '{version}'\n")),
        (
            info("METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}"),
        ),
        (info("WHEEL"), format!("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tags}\n")),
        (info("RECORD"), String::new()),
    ];
    let path = format!("{index}/{}/{name}-{version}-{tags}.whl", name.replace('_', "-"));
    let mut zip = ZipWriter::new(std::fs::File::create(world.write(&path, "")).unwrap());
    for (file, bytes) in
        own.iter().map(|it| (it.0.as_str(), it.1.as_bytes())).chain(files.iter().copied())
    {
        zip.start_file(file, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap();
    publish(world, &path)
}

/// Publishes `NAME-1.0.tar.gz`.
pub fn sdist(world: &World, name: &str, files: &[(&str, &str)]) -> String {
    world.write(
        format!("{name}-1.0/PKG-INFO"),
        format!("Metadata-Version: 1.1\nName: {name}\nVersion: 1.0\n"),
    );
    files.iter().for_each(|(file, text)| _ = world.write(format!("{name}-1.0/{file}"), text));
    world.sh(&format!("mkdir -p www/{name}; tar -czf www/{name}/{name}-1.0.tar.gz {name}-1.0"));
    publish(world, &format!("www/{name}/{name}-1.0.tar.gz"))
}
