//! Each build system, on a real project.

use crate::support::World;

const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(GREETING); }\n";

pub fn cmake_library(world: &World) {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(calc C)
        add_library(calc SHARED add.c mul.c)
        target_include_directories(calc PUBLIC $<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
        install(TARGETS calc EXPORT calc)
        install(FILES calc.h TYPE INCLUDE)
        install(EXPORT calc FILE calcConfig.cmake DESTINATION lib/cmake/calc)\n";
    world.project(
        "calc",
        "cmake",
        &[],
        &[
            ("CMakeLists.txt", lists),
            ("calc.h", "int add(int, int);\nint mul(int, int);\n"),
            ("add.c", "#include \"calc.h\"\nint add(int a, int b) { return a + b; }\n"),
            ("mul.c", "#include \"calc.h\"\nint mul(int a, int b) { return a * b; }\n"),
        ],
    );
}

/// `calc`, and `app`, which prints `add(2, 3)` with it.
pub fn cmake_pair(world: &World) {
    cmake_library(world);
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(calc REQUIRED)
        add_executable(app main.c)\ntarget_link_libraries(app calc)\ninstall(TARGETS app)\n";
    let main =
        "#include <calc.h>\n#include <stdio.h>\nint main(void) { printf(\"%d\\n\", add(2, 3)); }\n";
    world.project("app", "cmake", &["calc"], &[("CMakeLists.txt", lists), ("main.c", main)]);
}

#[test]
fn cmake() {
    let world = World::with_cmake();
    cmake_pair(&world);
    assert_eq!(world.build("").compiles(), (3, 0));
    assert_eq!(world.sh("env -i $($GPUDIST path app)/bin/app"), "5");
}

#[test]
fn cmake_without_a_sandbox() {
    let world = World::with_cmake();
    world.config("sandbox = \"off\"\n");
    cmake_pair(&world);
    world.build("");
    assert_eq!(world.sh("env -i $($GPUDIST path app)/bin/app"), "5");
}

#[test]
fn make() {
    let world = World::new();
    let makefile = "hello: hello.c\ninstall:\n\tinstall -D hello $(PREFIX)/bin/hello\n";
    world.project("hello", "make", &[], &[("Makefile", makefile), ("hello.c", HELLO)]);
    world.append("specs/hello.toml", "cflags = ['-DGREETING=\"two words\"']\n");
    assert_eq!(world.build("").compiles(), (1, 0));
    assert_eq!(world.sh("$GPUDIST run -- hello"), "two words");
}

#[test]
fn autotools() {
    let world = World::new();
    world.project("hello", "autotools", &[], &[("hello.c", HELLO)]);
    world.write_program(
        "specs/hello/configure",
        "#!/bin/sh\nprintf 'CPPFLAGS=-DGREETING=\\\\\"%s\\\\\"\\nhello:\\ninstall:\\n\\tinstall -D hello %s/bin/hello\\n' ${2#*=} ${1#*=} > Makefile\n",
    );
    world.append("specs/hello.toml", "args = [\"--greeting=configured\"]\n");
    world.build("");
    assert_eq!(world.sh("$GPUDIST run -- hello"), "configured");
}

#[test]
fn unpack() {
    let world = World::new();
    world.project("data", "unpack", &[], &[("share/table", "1 2 3\n"), ("junk", "")]);
    world.append("specs/data.toml", "post-install = 'rm junk'\n");
    world.build("");
    assert_eq!(world.sh("cd $($GPUDIST path data); ls; cat share/table"), "share\n1 2 3");
}
