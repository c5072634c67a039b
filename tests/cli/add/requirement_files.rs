use super::{
    added,
    index::{on_index, wheel, wheel_in},
    not_added, specs_of,
};
use crate::{
    sources::server::Server,
    support::{World, assert_transcript},
};

fn version(world: &World, name: &str) -> String {
    world.run(&format!("plan --json {name}")).ok().field(name, "version")
}

#[test]
fn a_requirements_file_is_read_as_people_write_it() {
    let (world, _server) = on_index();
    let [pinned, ..] = ["a-1.0", "a-2.0", "b-1.0", "b-2.0", "c-1.0", "unused-1.0"]
        .map(|it| wheel(&world, it, &[]));
    world.write(
        "my tool/pyproject.toml",
        "[project]\nname = \"Tool\"\nversion = \"0.3\"\ndependencies = [\"c\"]\n",
    );
    wheel(&world, "setuptools-80.0", &[]);
    world.write("café/more/base.txt", "B\t# newest\n-c ../limits.txt\n");
    world.write("café/limits.txt", "# limits\rb<2\runused==1.0\r");
    let lines = format!(
        "\u{feff}# ours\n\n-r more/base.txt\n--only-binary a,b\n--prefer-binary\na==1.0 \\\n    --hash=sha256:{pinned} \\\n    \
         --hash=sha256:{}\n    # via us\npywin32 ; sys_platform == \"win32\"\n-e \"./my tool\"",
        "0".repeat(64)
    );
    world.write("café/requirements.txt", lines.replace('\n', "\r\n"));
    assert_eq!(added(&world, "-r café/requirements.txt"), "a b c setuptools tool");
    assert_eq!(["a", "b", "tool"].map(|name| version(&world, name)), ["1.0", "1.0", "0.3"]);
    assert!(world.read("specs/tool.toml").contains("path = \"../my tool\""));
    let before = specs_of(&world);
    assert_eq!(added(&world, "-r café/requirements.txt"), "");
    assert_eq!(specs_of(&world), before);
}

#[test]
fn a_project_and_a_lock_are_read_too() {
    let (world, _server) = on_index();
    let [locked, ..] = ["a-1.0", "a-2.0", "b-1.0", "b-2.0"].map(|it| wheel(&world, it, &[]));
    world.write(
        "pyproject.toml",
        "[project]\nname = \"mine\"\ndynamic = [\"version\"]\ndependencies = [\"b<2\"]\n",
    );
    assert_eq!(added(&world, "-r pyproject.toml"), "b");
    world.append("pyproject.toml", "requires-python = \">=3.13\"\n");
    not_added(&world, "-r pyproject.toml", 2).says("the project requires Python >=3.13");
    let lock = |checksum: &str| {
        let a = format!(
            "name = \"a\"\nversion = \"1.0\"\nwheels = [{{ path = \"a-1.0-py3-none-any.whl\", hashes = {{ sha256 = \"{checksum}\" }} }}]"
        );
        let other = "name = \"pywin32\"\nversion = \"1\"\nmarker = \"os_name == 'nt'\"";
        world.write(
            "pylock.toml",
            format!("lock-version = \"1.0\"\n[[packages]]\n{a}\n[[packages]]\n{other}\n"),
        );
    };
    lock(&"0".repeat(64));
    not_added(&world, "-r pylock.toml", 1)
        .says("cannot add a: no file that fits the stack has one of the checksums");
    lock(&locked);
    assert_eq!(added(&world, "-r pylock.toml"), "a");
    assert_eq!(["a", "b"].map(|name| version(&world, name)), ["1.0", "1.0"]);
}

#[test]
fn only_an_index_that_pip_lacks_is_named_and_never_its_password() {
    let (mut world, server) = on_index();
    wheel(&world, "public-1.0", &[]);
    wheel_in(&world, "own", "private-1.0", &["public"], &[]);
    let own = Server::start(world.path("own"), &[]);
    own.require("us:sesame");
    world.env.push(("TOKEN".into(), "sesame".into()));
    let address = own.url.replace("://", "://us:${TOKEN}@");
    world.write("requirements.txt", format!("--extra-index-url {address}\nprivate\n"));
    world.run("add -r requirements.txt").ok().omits("sesame");
    assert!(world.read("specs/private.toml").contains(&format!("url = \"{}/private/", own.url)));
    assert!(!specs_of(&world).contains(&format!("{}/", server.url)));
    assert_eq!(world.sh("grep -rl sesame specs home || true"), "");
}

#[test]
fn a_fault_in_a_file_is_shown_at_its_place() {
    let world = World::new();
    let utf16: Vec<_> = "\u{feff}six\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&str, &[u8]); 9] = [
        ("conda.txt", b"six\nnumpy=1.26\n"),
        ("option.txt", b"--upgrade\n"),
        ("missing.txt", b"-r absent.txt\n"),
        ("loop.txt", b"-r loop.txt\n-r loop.txt\n"),
        ("unset.txt", b"-i https://${LOGIN}@example.org\n"),
        ("powershell.txt", &utf16),
        ("pyproject.toml", b"[project]\ndependencies = [\"six\", \"a b\"]\n"),
        (
            "uv.toml",
            b"[project]\ndependencies = [\"own\"]\n[tool.uv.sources]\nown = { path = \"..\" }\n",
        ),
        ("poetry.toml", b"[tool.poetry.dependencies]\nsix = \"*\"\n"),
    ];
    for (name, bytes) in files {
        world.write(name, bytes);
        not_added(&world, &format!("-r {name}"), 2);
    }
    for arguments in ["pytest", "conda.txt", "pypi:", "pypi:--pre", "-r absent.txt"] {
        not_added(&world, arguments, 2);
    }
    assert_transcript();
}
