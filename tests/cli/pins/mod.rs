//! What users have stored must keep its meaning: known digests, and all that a build is given.
//!
//! The stack here has a toolchain, CMake, ninja and nvcc that are scripts, and the carried base, so
//! nothing of the host is in its hashes.

mod digests;
mod executor;
mod stored;

use std::path::Path;

use snapbox::{Assert, Data};

use crate::support::{CHECKOUT, World, tool};

/// Prints its name and its arguments, one on each line.
const PRINT_ARGUMENTS: &str = "#!/bin/sh\necho \"${0##*/}\"\nprintf '    %s\\n' \"$@\"\n";

const TOOLCHAIN: &str = r#"
[toolchain]
cc = "bin/pinned-gcc"
cxx = "bin/pinned-g++"
fc = "bin/pinned-gfortran"
sysroot = "sysroot"
glibc = "2.28"
runtime = ["runtime"]
"#;

/// A package whose files are those in `specs/NAME/`.
fn unpacked(world: &World, name: &str, version: &str, more: &str) {
    let source = format!("[[source]]\npath = \"{name}\"\n[build]\nsystem = \"unpack\"\n");
    world.spec(name, &format!("[package]\nversion = \"{version}\"\n{source}{more}"));
}

fn stack_of_scripts() -> World {
    let world = World::new();
    let stack = "[stack]\nname = \"pinned\"\ntoolchain = \"gcc\"\n[gpu]\narchs = [70, 80]\n";
    world.write("specs/stack.toml", stack);
    world.config(&format!("upstream = {:?}\n", tool("shipped")));
    for program in ["gcc", "g++", "gfortran", "ar", "ld"] {
        world.write_program(format!("specs/gcc/bin/pinned-{program}"), PRINT_ARGUMENTS);
    }
    for file in ["lib/file", "runtime/file", "sysroot/usr/include/stdio.h"] {
        world.write(format!("specs/gcc/{file}"), "");
    }
    unpacked(&world, "gcc", "12.3.0", TOOLCHAIN);
    world.write_program("specs/cuda/bin/nvcc", PRINT_ARGUMENTS);
    world.write("specs/cuda/lib64/stubs/file", "");
    unpacked(&world, "cuda", "12.4.1", "");
    world.write_program("specs/cmake/bin/cmake", "#!/bin/sh\n: > CMakeCache.txt\n");
    unpacked(&world, "cmake", "3.28.0", "");
    world.write_program("specs/ninja/bin/ninja", "#!/bin/sh\n");
    unpacked(&world, "ninja", "1.11.1", "");
    for file in ["bin/file", "include/a.h", "lib/pkgconfig/a.pc", "share/data"] {
        world.write(format!("specs/library/{file}"), "text\n");
    }
    let env = "[env]\nset = { DATA = \"{{prefix}}/share\" }\n\
               prepend = { PLUGINS = [\"{{prefix}}/lib\"] }\n";
    unpacked(&world, "library", "1.0", env);
    world
}

/// Compares `actual` with the snapshot `name` in this directory.
#[track_caller]
fn assert_pinned(name: &str, actual: &str, advice: &str) {
    let expected = Data::read_from(&Path::new(CHECKOUT).join("tests/cli/pins").join(name), None);
    let snapshots = Assert::new().action_env("SNAPSHOTS");
    if let Err(difference) = snapshots.try_eq(None, Data::text(actual), expected.raw()) {
        panic!("{difference}\n{advice}");
    }
}
