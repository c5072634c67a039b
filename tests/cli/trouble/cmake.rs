//! Failures of real CMake projects, and what is checked once they have configured.

use std::{io::ErrorKind, net::TcpListener};

use super::failure;
use crate::support::World;

/// The package `a`, whose CMakeLists.txt goes on with `body`.
fn project(languages: &str, body: &str, files: &[(&str, &str)]) -> World {
    let world = World::with_cmake();
    let lists = format!(
        "cmake_minimum_required(VERSION 3.24)\nproject(a {languages})\ninstall(CODE \"\")\n{body}\n"
    );
    world.project("a", "cmake", &[], &[&[("CMakeLists.txt", lists.as_str())], files].concat());
    world
}

#[test]
fn a_file_that_a_dependency_holds_is_not_called_absent() {
    let body = "add_executable(a a.c)\ntarget_link_libraries(a held)";
    let world = project("C", body, &[("a.c", "#include <held.h>\nint main(void) {}")]);
    let script =
        "cd $PREFIX; mkdir -p include/v1 lib; touch include/v1/held.h; ar rc lib/libheld.a";
    world.script("lib", &[], script);
    world.replace("specs/a.toml", "[dependencies]", "[dependencies]\nlib = \"*\"");
    for (file, key, flag) in [
        ("held.h", "cflags", "\"-I{{lib.prefix}}/include/v1\""),
        ("libheld", "ldflags", "\"-L{{lib.prefix}}/lib\""),
    ] {
        failure(&world, "a").says(&format!("lib holds {file}")).says(flag);
        world.replace("specs/a.toml", "[build]", &format!("[build]\n{key} = [{flag}]"));
    }
    world.build("a");
}

#[test]
fn ninjas_first_failure_is_shown_with_a_short_command() {
    let body = "add_library(a bad.c)\nforeach(i RANGE 80)\ntarget_compile_definitions(a PRIVATE MACRO_${i}=1)\nendforeach()\n\
                add_custom_target(noise ALL COMMAND seq 3000)";
    let world = project("C", body, &[("bad.c", "int f(void) {\n  return undeclared;\n}")]);
    failure(&world, "a")
        .says("failed in its build step")
        .says("/gpudist/src/bad.c:2:10: error: 'undeclared' undeclared")
        .says("while making: CMakeFiles/a.dir/bad.c.o")
        .says("-c /gpudist/src/bad.c (and ")
        .omits("MACRO_40");
}

#[test]
fn an_error_in_cmakes_own_log_is_brought_out() {
    let body = "include(CheckCSourceCompiles)\n\
                check_c_source_compiles(\"#include <needed.h>\" HAVE_NEEDED)\n\
                check_c_source_compiles(\"#include <optional.h>\" HAVE_OPTIONAL)\n\
                message(FATAL_ERROR \"HAVE_NEEDED is required\")";
    failure(&project("C", body, &[]), "a")
        .says("/build/CMakeFiles/CMake")
        .says("fatal error: needed.h: No such file")
        .omits("optional.h");
}

#[test]
fn a_check_is_not_blamed_for_the_error_of_one_of_cmakes_commands() {
    let body = "include(CheckCCompilerFlag)\n\
                check_c_compiler_flag(-Wvla-extension HAS_WVLA_EXTENSION)\n\
                add_library(a extension.c)";
    failure(&project("C", body, &[]), "a").says("Cannot find source file").omits("that check");
}

#[test]
fn an_error_in_an_external_projects_log_is_brought_out() {
    let body = "include(ExternalProject)\nExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR} CONFIGURE_COMMAND \"\" \
                BUILD_COMMAND cc -c <SOURCE_DIR>/bad.c INSTALL_COMMAND \"\" LOG_BUILD ON)";
    failure(&project("NONE", body, &[("bad.c", "#error deep inside")]), "a")
        .says("#error deep inside");
}

#[test]
fn a_download_names_the_address_and_the_source_to_add() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let host = format!("http://{}", server.local_addr().unwrap());
    let fetch = |how: String| {
        format!(
            "include(FetchContent)\nFetchContent_Declare(Eigen {how})\nFetchContent_MakeAvailable(Eigen)"
        )
    };
    let external = format!("include(ExternalProject)\nExternalProject_Add(x URL {host}/x.tgz)");
    let by_file = format!(
        "file(DOWNLOAD {host}/y.bin ${{CMAKE_BINARY_DIR}}/y EXPECTED_MD5 {})",
        "0".repeat(32)
    );
    for (body, source, is_content) in [
        (fetch(format!("URL {host}/eigen.zip")), format!("url = \"{host}/eigen.zip\""), true),
        (
            fetch(format!("GIT_REPOSITORY {host}/eigen.git GIT_TAG v1")),
            format!("git = \"{host}/eigen.git\""),
            true,
        ),
        (external, format!("url = \"{host}/x.tgz\""), false),
        (by_file, format!("url = \"{host}/y.bin\""), false),
    ] {
        let world = project("NONE", &body, &[]);
        world.config("sandbox = \"off\"\n");
        let ran =
            failure(&world, "a").says("builds have no network").says("[[source]]").says(&source);
        assert_eq!(ran.stderr.contains("fetchcontent = \"eigen\""), is_content, "{}", ran.stderr);
    }
    let world = World::new();
    world.script("a", &[], &format!("curl -O {host}/z.tgz"));
    failure(&world, "a").says(&format!("url = \"{host}/z.tgz\""));
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_hosts_python_and_packages_are_not_found_unasked() {
    let world = project("NONE", "find_package(Python3 REQUIRED)", &[]);
    failure(&world, "a").says("Could NOT find Python3").says("add \"python3\" to host-tools");
    let world = project("NONE", "find_package(Widgets REQUIRED)", &[]);
    failure(&world, "a").says("put the spec that provides Widgets in [dependencies]");
}

#[test]
fn a_project_that_spells_out_a_host_path_fails_after_configuring() {
    for (entry, fix) in [
        ("PYTHON_EXECUTABLE /usr/bin/python3.11", "put python in [build-dependencies]"),
        ("CUDA_NVCC_EXECUTABLE /usr/bin/nvcc", "put cuda in [dependencies]"),
    ] {
        let world = project("NONE", &format!("set({entry} CACHE FILEPATH \"\")"), &[]);
        world.run("build").failed().says("found the host's /usr/bin/").says(fix);
    }
}

#[test]
fn a_host_library_that_is_linked_fails_and_the_c_library_does_not() {
    let body = "find_library(MATH m REQUIRED)\nset(Z_LIBRARY /usr/lib/libz.so CACHE FILEPATH \"\")\n\
                add_executable(a a.c)\ntarget_link_libraries(a ${MATH})";
    let world = project("C", body, &[("a.c", "int main() {}")]);
    world.build("");
    world.append("specs/a/CMakeLists.txt", "target_link_libraries(a ${Z_LIBRARY})");
    world.run("build").failed().says("a found the host's /usr/lib/libz.so, as Z_LIBRARY");
}

#[test]
fn a_feature_that_turns_itself_off_fails_unless_that_is_accepted() {
    for how in [
        "set(USE_CUDA OFF CACHE BOOL \"\" FORCE)",
        "option(USE_CUDA \"\")\nset(USE_CUDA OFF)",
        "set(USE_CUDA OFF)",
    ] {
        let body = format!("message(WARNING \"Not compiling with CUDA\")\n{how}");
        let world = project("NONE", &body, &[]);
        world.append("specs/a.toml", "[build.defines]\nUSE_CUDA = true\n");
        world
            .run("build")
            .failed()
            .says("a must have USE_CUDA = ON, and after configuring it is OFF")
            .says("Not compiling with CUDA");
        world.append("specs/a.toml", "[build.expect]\nUSE_CUDA = \"*\"\n");
        world.build("");
    }
}

#[test]
fn a_spec_expects_more_and_hears_of_a_misspelt_define() {
    let world = project("NONE", "option(WITH_MPI \"\" OFF)\nset(BLAS generic)", &[]);
    world.append(
        "specs/a.toml",
        "[build.defines]\nWITH_MIP = true\n[build.expect]\nBLAS = \"open\"\n",
    );
    world.run("build").failed().says("BLAS = open, and after configuring it is generic");
    world.replace("specs/a.toml", "open", "generic");
    world.build("").says("a does not use the define WITH_MIP").says("did you mean `WITH_MPI`?");
}

#[test]
fn an_archives_empty_submodule_is_named() {
    let world = project(
        "NONE",
        "add_subdirectory(thrust)",
        &[(".gitmodules", "[submodule \"t\"]\n\tpath = thrust\n")],
    );
    let sum =
        world.sh("mkdir specs/a/thrust; tar -C specs -cf a.tar a; sha256sum a.tar | cut -c1-64");
    let source = format!("url = \"file://{}\"\nsha256 = \"{sum}\"", world.path("a.tar").display());
    world.replace("specs/a.toml", "path = \"a\"", &source);
    failure(&world, "a")
        .says("warning: the source of a lacks git submodules: thrust")
        .says("archives leave out git submodules");
    world.append("specs/a.toml", "[[waive]]\nfinding = \"empty-submodule\"\nreason = \"unused\"\n");
    failure(&world, "a").omits("warning");
}

#[test]
fn a_download_that_fails_in_silence_is_named() {
    let body = "file(DOWNLOAD http://127.0.0.1:9/weights.bin ${CMAKE_BINARY_DIR}/weights.bin)";
    let ran = project("NONE", body, &[]).build("a");
    ran.says("a tried to download http://127.0.0.1:9/weights.bin").says("left empty: weights.bin");
}

#[test]
fn a_host_tool_that_cmake_itself_runs_is_named() {
    let body = "set(CMAKE_LINK_WHAT_YOU_USE ON)\nadd_executable(a a.c)";
    let world = project("C", body, &[("a.c", "int main(void) {}")]);
    failure(&world, "a").says("add \"ldd\" to host-tools");
    world.append("specs/a.toml", "host-tools = [\"ldd\"]\n");
    world.build("a");
}
