//! What the executor adds to a build is in no digest, so only the scheme can tell it apart.

use super::{assert_pinned, stack_of_scripts, unpacked};
use crate::support::World;

const RAISE_THE_SCHEME: &str = "\
Builds are given something else, and no hash or key covers that. If it can change a package's bytes, \
raise SCHEME in src/model/digest.rs unless the next release does so already, and say in CHANGELOG.md \
that builds start cold. Then run this test again with SNAPSHOTS=overwrite.";

/// Reports from inside a build. It leaves out what differs between hosts: the mounts of the host's
/// own directories and devices, and the order of mounts.
const OBSERVE: &str = r###"#!/bin/bash
set -eu
run() { echo "## $*"; "$@"; }
echo '## variables'; env -u _ -u SHLVL -u OLDPWD | sort
echo '## user'; id -u; id -g; umask; uname -n
echo '## mounts'
while read -r _ _ _ _ at options _; do
  case $at in
    /usr/* | /bin* | /sbin* | /lib* | /dev/* | /proc/* | /etc/alternatives | /etc/ld.so.cache) ;;
    *) echo "$at ${options%%,*}" ;;
  esac
done < /proc/self/mountinfo | sort -u
run cat /etc/passwd /etc/group /etc/hosts
echo '## programs'
for program in /gpudist/bin/*; do
  if [ -L "$program" ]; then echo "$program -> $(readlink "$program")"; else echo "$program"; fi
done
run cat "$CMAKE_TOOLCHAIN_FILE"
touch a.c a.cc a.f90 a.cu a.o
run "$CC" -c a.c -o a.o
run "$CC" -E a.c
run "$CC" a.c -o program
run "$CC" -static a.o -o program
run "$CXX" -g -flto --coverage -c a.cc -o a.o
run "$CXX" -shared a.o -o liba.so
run "$FC" -c a.f90 -o a.o
run "$NVCC" -c a.cu -o a.o
run "$NVCC" a.o -o program
echo '## end'
"###;

/// What [`OBSERVE`] printed in the build of `observed`. The log spells placeholders as variables.
fn observations(world: &World) -> String {
    world.write_program("specs/observe/bin/observe", OBSERVE);
    unpacked(world, "observe", "1", "");
    world.build("observed --jobs 1 --memory 1GiB --no-compile-cache");
    let log = world.run("log observed").ok().stdout;
    log[log.find("## variables").unwrap()..log.find("## end").unwrap()].into()
}

#[test]
fn a_script_is_given_what_it_always_was() {
    let world = stack_of_scripts();
    world.script("observed", &["library", "cuda"], "observe");
    world.append("specs/observed.toml", "[build-dependencies]\nobserve = \"*\"\n");
    assert_pinned("given-to-a-script.txt", &observations(&world), RAISE_THE_SCHEME);
}

#[test]
fn cmake_is_given_what_it_always_was() {
    let world = stack_of_scripts();
    world.write_program("specs/cmake/bin/cmake", "#!/bin/sh\n: > CMakeCache.txt\nobserve\n");
    world.project("observed", "cmake", &["library", "cuda"], &[("CMakeLists.txt", "")]);
    world.append("specs/observed.toml", "[build-dependencies]\nobserve = \"*\"\n");
    assert_pinned("given-to-cmake.txt", &observations(&world), RAISE_THE_SCHEME);
}

#[test]
fn an_open_build_is_given_what_it_always_was() {
    let world = stack_of_scripts();
    world.replace("specs/stack.toml", "[gpu]", "base = \"host\"\ncpu-level = \"x86-64-v2\"\n[gpu]");
    world.script("observed", &["library", "cuda"], "observe");
    world.append("specs/observed.toml", "[build-dependencies]\nobserve = \"*\"\n");
    assert_pinned("given-to-an-open-build.txt", &observations(&world), RAISE_THE_SCHEME);
}
