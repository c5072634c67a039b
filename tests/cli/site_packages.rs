//! `[site]`: a directory that the site owns, as a dependency.

use crate::support::World;

/// A vendor's library, built by the host's compiler. It needs a second one, which is elsewhere.
fn install_mpi(world: &World, version: u32) {
    world.write("vendor/mpi/include/mpi.h", "int mpi_version(void);\n");
    world.write_program("vendor/mpi/bin/mpicc", "#!/bin/sh\necho vendor-wrapper\n");
    world.write(
        "mpi.c",
        format!("int fabric(void); int mpi_version(void) {{ return fabric() + {version}; }}"),
    );
    world.sh("mkdir -p fabric vendor/mpi/lib
         echo 'int fabric(void) { return 0; }' | cc -shared -fPIC -xc - -o fabric/libfabric.so
         cc -shared -fPIC mpi.c -Lfabric -lfabric -Wl,-rpath,$PWD/fabric -o vendor/mpi/lib/libmpi.so
         touch -d @0 vendor/mpi/lib/libmpi.so");
}

fn site_spec(world: &World, path: &str) {
    world.spec("mpi", &format!("[package]\nversion = \"4\"\n[site]\npath = {path:?}\n"));
}

fn with_mpi(world: World) -> World {
    install_mpi(&world, 1);
    site_spec(&world, world.path("vendor/mpi").to_str().unwrap());
    let script = r#"mkdir $PREFIX/bin
        printf '#include <mpi.h>\n#include <stdio.h>\nint main() { printf("%%d", mpi_version()); }' > m.c
        $CC m.c -lmpi -o $PREFIX/bin/app; echo $MPI_ROOT {{mpi.prefix}} > $PREFIX/seen"#;
    world.script("app", &["mpi"], script);
    world
}

#[test]
fn a_closed_dependent_links_against_it_and_follows_its_content() {
    let world = with_mpi(World::on_shipped_stack());
    let dir = world.path("vendor/mpi");
    assert!(world.run("plan --json app").ok().package("app")["open"].is_null());
    world.build("app");
    assert_eq!(world.sh("env -i $($GPUDIST path app)/bin/app"), "1");
    assert_eq!(world.read(world.prefix("app").join("seen")), format!("{0} {0}\n", dir.display()));
    assert_eq!(world.prefix("mpi"), dir);
    world.run("run app -- mpicc").ok().prints("vendor-wrapper");
    assert_eq!(world.sh("grep -rl vendor-wrapper root || true"), "");

    world.sh("touch vendor/mpi/include/mpi.h");
    assert_eq!(world.build("app").field("app", "result"), "installed");
    install_mpi(&world, 2);
    world.run("doctor app").ok().prints("the site package mpi differs");
    assert_eq!(world.build("app").field("app", "result"), "built");

    world.append(
        "specs/app.toml",
        "host-tools = [\"mpicc\"]\npost-install = 'mpicc && ! touch $MPI_ROOT/new'\n",
    );
    let reason = world.run("plan --json app").ok().field("app", "open");
    assert_eq!(reason, "it runs programs of the site package mpi");
    world.build("app");
}

#[test]
fn one_under_usr_shows_beside_the_base_and_cmake_finds_it() {
    let world = with_mpi(World::on_shipped_stack());
    site_spec(&world, "/usr/local/include/mpi");
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_library(MPI mpi REQUIRED)\n\
                 file(GLOB seen /usr/local/*)\nfile(WRITE ${CMAKE_INSTALL_PREFIX}/seen \"${seen} ${MPI}\")\n\
                 add_executable(app m.c)\ntarget_link_libraries(app ${MPI})\ninstall(TARGETS app)\n";
    let main = "int mpi_version(void); int main() { return mpi_version(); }";
    world.project("app", "cmake", &["mpi"], &[("CMakeLists.txt", lists), ("m.c", main)]);
    let seen = world.sh("unshare -rm sh -ec 'mount --bind vendor /usr/local/include
         $GPUDIST build app >&2; cat $($GPUDIST path app)/seen'");
    assert_eq!(seen, "/usr/local/include /usr/local/include/mpi/lib/libmpi.so");
}

#[test]
fn it_is_never_published_and_install_says_when_it_differs_or_is_absent() {
    let mut world = with_mpi(World::new());
    world.stack("platform = \"el9_test\"\n");
    world.config("sandbox = \"off\"\n");
    world.build("");
    assert!(world.path("vendor/mpi/lib/libmpi.so").exists());
    world.run("keygen key").ok();
    let allow = "--allow uncommitted --allow unsandboxed";
    let released = world.run(&format!("release r1 --to repo --key key {allow} --json")).ok();
    assert_eq!(released.each("result"), "mpi=not-redistributable app=uploaded");

    let install = "install r1 --from repo --trust key.pub";
    world.root = world.path("same");
    world.run(install).ok().omits("site package");
    world.run("--release r1 run -- app").ok().prints("1");
    install_mpi(&world, 2);
    world.root = world.path("differs");
    world.run(install).ok().says("warning: the site package mpi differs");
    world.run("--release r1 doctor").ok().prints("the site package mpi differs");

    world.sh("mv vendor gone");
    world.run("--release r1 doctor").failed().prints("the site package mpi is absent");
    world.root = world.path("absent");
    world.run(install).refused().says("the site package mpi is absent");
    world.run(&format!("{install} --platform el9_test")).ok().says("is absent");
    world.run("plan").ok().says("warning: the site package mpi is absent");
    world.run("build").refused().says("error: the site package mpi is absent");
}

#[test]
fn its_path_may_be_a_link_and_hold_a_space() {
    let world = with_mpi(World::new());
    world.sh("mkdir 'site é'; ln -s ../vendor/mpi 'site é/mpi'");
    site_spec(&world, world.path("site é/mpi").to_str().unwrap());
    let script = r#"cd $PREFIX; mkdir lib; ln -s "$MPI_ROOT/bin/mpicc" wrapper; ./wrapper
        echo "Libs: -L$MPI_ROOT/lib -L{{mpi.prefix}}/lib" > lib/app.pc"#;
    world.script("app", &["mpi"], script);
    world.build("app");
    world.run("verify app").ok();
    world.run("export cmake app").ok().prints("site é/mpi/lib");
}

#[test]
fn a_bad_path_is_refused_at_its_place() {
    let world = World::new();
    for path in ["vendor", "/opt/../usr", "/usr/", "/proc/self", "/opt/a:b"] {
        site_spec(&world, path);
        world.run("check").refused();
    }
    site_spec(&world, "/no/such/mpi");
    world.append("specs/mpi.toml", "[build]\nsystem = \"unpack\"\n");
    world.run("check").refused();
    crate::support::assert_transcript();
}
