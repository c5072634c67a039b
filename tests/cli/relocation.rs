//! Installing writes the real prefix wherever a build wrote its placeholder.

use std::fs;

use crate::{sandbox::library_and_program, support::World};

#[test]
fn programs_run_with_an_empty_environment_and_trees_are_equal_in_any_root() {
    let mut world = library_and_program();
    let first = world.build("--jobs 1");
    world.root = world.path("a deeper/root (with é)");
    assert_eq!(world.build("--jobs 3").each("tree"), first.each("tree"));
    fs::remove_dir_all(world.path("root")).unwrap();
    let said = world.sh("env -i \"$($GPUDIST path ask)/bin/ask\"");
    let (answer, path) = said.split_once(' ').unwrap();
    assert_eq!(answer, "42");
    assert_eq!(std::path::Path::new(path), world.prefix("ask").join("share"));
}

#[test]
fn text_links_and_pkg_config_files_get_the_prefix() {
    let mut world = World::new();
    world.root = world.path("my root");
    world.script("base", &[], "touch $PREFIX/file");
    world.script("top", &["base"], "cd $PREFIX; echo \"$PREFIX:$BASE_ROOT\" > text; ln -s $BASE_ROOT/file link; echo prefix=$PREFIX > top.pc");
    world.build("");
    let (base, top) = (world.prefix("base"), world.prefix("top"));
    assert_eq!(world.read(top.join("text")), format!("{}:{}\n", top.display(), base.display()));
    assert_eq!(fs::read_link(top.join("link")).unwrap(), base.join("file"));
    assert_eq!(
        world.read(top.join("top.pc")),
        format!("prefix={}\n", top.display()).replace(' ', "\\ ")
    );
}

#[test]
fn a_script_whose_interpreter_is_in_a_prefix_runs_in_builds_and_installed() {
    let mut world = World::new();
    world.root = world.path("my root");
    world.script("lang", &[], "mkdir $PREFIX/bin; cp /bin/sh $PREFIX/bin/lang");
    world.script(
        "tool",
        &["lang"],
        r#"mkdir $PREFIX/bin; cd $PREFIX/bin
           printf '#!%s -e\necho "$- <$1>"\n' $(command -v lang) > tool
           printf '#!%s\necho basic\n' $(command -v bash) > basic
           chmod +x *"#,
    );
    world.script("user", &["tool"], "tool 'a b' > $PREFIX/said");
    world.build("");
    assert_eq!(world.read(world.prefix("user").join("said")), "e <a b>\n");
    assert_eq!(
        world.sh("cd \"$($GPUDIST path tool)\"; env -i bin/tool 'c d'; env -i bin/basic"),
        "e <c d>\nbasic"
    );
}

#[test]
fn a_root_that_cannot_work_is_refused_first() {
    let world = library_and_program();
    let long = ["x".repeat(120), "y".repeat(120)].join("/");
    world.run(&format!("build --root {long}")).refused().says("too long").says("bytes shorter");
    assert!(!world.path("x".repeat(120)).exists());
    world.run("build --root a:b").refused().says("':'");
}

#[test]
fn a_scripts_lines_and_arguments_stay_as_they_were() {
    let mut world = World::new();
    world.root = world.path(format!("my root/{}", "x".repeat(140)));
    world.script("lang", &[], "mkdir $PREFIX/bin; cp /usr/bin/wc /bin/echo $PREFIX/bin");
    world.script(
        "tool",
        &["lang"],
        r#"cd $PREFIX
           printf '#!%s -l\r\nsecond\n' $LANG_ROOT/bin/wc > lines
           printf '#!%s %s\n' $LANG_ROOT/bin/echo 'a "$b" `c` \ '"'d'" > odd
           chmod +x *"#,
    );
    world.build("");
    assert_eq!(
        world.sh("cd \"$($GPUDIST path tool)\"; env -i ./lines; env -i ./odd e"),
        "2 ./lines\na \"$b\" `c` \\ 'd' ./odd e"
    );
}

#[test]
fn a_script_keeps_the_flags_that_perl_reads_and_the_offset_of_its_payload() {
    let mut world = World::new();
    world.root = world.path("my root");
    let wrapper = r#"printf '#!/bin/sh\nexec /usr/bin/%s "$@"\n' $it > $PREFIX/bin/$it"#;
    let script = format!(
        "mkdir $PREFIX/bin; for it in perl env; do {wrapper}; done; cp /bin/sh $PREFIX/bin"
    );
    world.script("lang", &[], &format!("{script}; chmod +x $PREFIX/bin/*"));
    world.script(
        "tool",
        &["lang"],
        r#"cd $PREFIX
           printf '#!%s -l -F:\nprint $F[1]; print "end"\n' $LANG_ROOT/bin/perl > fields
           printf '#!/usr/bin/env -S %s "A=b c" /bin/sh\necho "$A"\n' $LANG_ROOT/bin/env > quoted
           printf '#!%s -e\ntail -c +360 "$0"; exit\n\0\0payload' $LANG_ROOT/bin/sh > packed
           chmod +x *; test $(./packed) = payload"#,
    );
    world.build("");
    let run = "cd \"$($GPUDIST path tool)\"; echo a:b | ./fields; echo c:d | perl fields; ./quoted; ./packed";
    assert_eq!(world.sh(run), "b\nend\nd\nend\nb c\npayload");
}

#[test]
fn a_prebuilt_program_keeps_the_data_at_its_end() {
    let world = World::new();
    world.write(
        "main.c",
        r#"#include <stdio.h>
           int g(void);
           int main(void) {
             char end[9] = {0};
             FILE* self = fopen("/proc/self/exe", "r");
             fseek(self, -8, SEEK_END);
             return fread(end, 1, 8, self) != 8 || puts(end) < 0 || g();
           }"#,
    );
    world.sh("mkdir -p specs/dep/lib specs/top/bin
              echo 'int g(void) { return 0; }' | cc -xc - -shared -fPIC -o specs/dep/lib/libg.so
              cc main.c -Lspecs/dep/lib -lg -o specs/top/bin/tool; printf TRAILER! >> specs/top/bin/tool");
    world.project("dep", "unpack", &[], &[]);
    world.project("top", "unpack", &["dep"], &[]);
    world.build("");
    assert_eq!(world.sh("env -i $($GPUDIST path top)/bin/tool"), "TRAILER!");
}

#[test]
fn a_static_program_runs_however_it_was_asked_for() {
    let world = World::new();
    world.script(
        "static",
        &[],
        "mkdir $PREFIX/lib; touch $PREFIX/lib/file; echo 'int main() {}' | cc -xc - -fPIE -c -o m.o
         echo -static-pie > flags; printf '*self_spec:\\n+ -static-pie\\n' > specs
         cc m.o --static-pie -o $PREFIX/long; $PREFIX/long
         cc m.o @flags -o $PREFIX/filed; $PREFIX/filed
         cc m.o -specs=specs -o $PREFIX/hidden",
    );
    world.build("");
    world.sh("cd $($GPUDIST path static); ./long; ./filed; ./hidden");
}

#[test]
fn a_prefix_that_cannot_be_rewritten_is_named() {
    let world = World::new();
    let zip = "python3 -c \"import zipfile; zipfile.ZipFile('a.zip', 'w').write('path')\"";
    let script = format!(
        "echo $PREFIX > path; gzip -n < path > a.gz; xz < a.gz > a.gz.xz; bzip2 < path > a.bz2; {zip}
         base64 path > a.base64; sed 's/./&\\x00/g' path > a.utf16; cp path a.txt; md5sum a.txt > a.txt.md5
         mkdir -p $PREFIX/share/man; cp a.gz $PREFIX/share/man; echo other | gzip > $PREFIX/other.gz
         cp a.* $PREFIX"
    );
    world.script("sealed", &[], &script);
    world.append("specs/sealed.toml", "host-tools = [\"python3\"]\n");
    let failed = world.run("build").failed();
    let named =
        failed.stderr.lines().filter(|it| it.contains("the audit") || it.contains("also in"));
    crate::support::assert_snapshot(
        &named.collect::<Vec<_>>().join("\n"),
        snapbox::str![[r#"
error: sealed fails the audit: a.base64 holds a prefix in an encoding, such as UTF-16 or base64, where installing cannot rewrite it
  = also in: a.utf16
error: sealed fails the audit: a.bz2 holds a prefix in compressed or archived data, where installing cannot rewrite it
  = also in: a.gz, a.gz.xz, a.zip
error: sealed fails the audit: a.txt holds a prefix under a checksum, where installing cannot rewrite it
"#]],
    );
}

#[test]
fn a_prefix_is_named_wherever_its_compressed_data_or_its_checksum_is() {
    let world = World::new();
    let python = r#"
import hashlib, io, lzma, os, zipfile, zlib
path = os.environ["PREFIX"].encode()
def put(name, data): open(name, "wb").write(data)
archive = io.BytesIO()
with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zip: zip.writestr("path", path)
put("in-zip", b"start" + archive.getvalue() + b"end")
put("in-zlib", b"start x\x9c" + zlib.compress(path.decode().encode("utf-16")))
put("in-lzma", lzma.compress(path, lzma.FORMAT_ALONE))
put("sum-at-end", b"\0" + path + zlib.crc32(b"\0" + path).to_bytes(4, "big"))
put("sum-in-json", path + b"/json")
put("manifest.json", b'{"hash": "%s"}' % hashlib.sha256(path + b"/json").hexdigest().encode())
put("ebcdic", path.decode().encode("cp037"))
"#;
    let script = format!(
        "echo $PREFIX > path; gzip -n < path > a.gz; tar -cf $PREFIX/in-tar a.gz
         cat /bin/sh <(xz < path) > $PREFIX/in-program; cd $PREFIX; python3 - <<'END'{python}END
         mkdir dir; echo $PREFIX > dir/sum-listed; md5sum dir/sum-listed > MD5SUMS
         echo $PREFIX > fine; echo no prefix | gzip > other.gz; md5sum other.gz >> MD5SUMS"
    );
    world.script("sealed", &[], &script);
    world.append("specs/sealed.toml", "host-tools = [\"python3\"]\n");
    let failed = world.run("build").failed();
    let named =
        failed.stderr.lines().filter(|it| it.contains("the audit") || it.contains("also in"));
    crate::support::assert_snapshot(
        &named.collect::<Vec<_>>().join("\n"),
        snapbox::str![[r#"
error: sealed fails the audit: ebcdic holds a prefix in an encoding, such as UTF-16 or base64, where installing cannot rewrite it
error: sealed fails the audit: in-lzma holds a prefix in compressed or archived data, where installing cannot rewrite it
  = also in: in-program, in-tar, in-zip and 1 more
error: sealed fails the audit: dir/sum-listed holds a prefix under a checksum, where installing cannot rewrite it
  = also in: sum-at-end, sum-in-json
"#]],
    );
}

#[test]
fn a_file_with_lengths_and_no_nul_keeps_its_length() {
    let world = World::new();
    let script = r#"cd $PREFIX; printf '\n\300\002%s' $PREFIX > protobuf; printf 's:322:"%s/a";' $PREFIX > php
                    printf 8080:$PREFIX > port; ar rcS archive port"#;
    world.script("message", &[], script);
    world.build("");
    let prefix = world.prefix("message");
    let sizes = ["protobuf", "php", "port"].map(|it| prefix.join(it).metadata().unwrap().len());
    assert_eq!(sizes, [3 + 320, 11 + 320, 5 + prefix.as_os_str().len() as u64]);
    assert_eq!(world.sh("ar p $($GPUDIST path message)/archive port | wc -c"), "325");
}

#[test]
fn a_build_runs_the_script_that_it_wrote_for_a_dependencys_interpreter() {
    let world = World::new();
    world.script("lang", &[], "mkdir $PREFIX/bin; cp /bin/echo $PREFIX/bin/lang");
    world.script(
        "user",
        &["lang"],
        r#"printf '#!%s  one word \n' $LANG_ROOT/bin/lang > gen; chmod +x gen
           printf 'all:\n\t@./gen make\n' > Makefile
           { ./gen bash; make; env ./gen env; PATH=.:$PATH env gen path; sh -c './gen sh'
             python3 -c 'import subprocess; subprocess.run(["./gen", "python"])'; } > $PREFIX/said"#,
    );
    world.append("specs/user.toml", "host-tools = [\"python3\"]\n");
    world.build("");
    let expected =
        ["bash", "make", "env", "path", "sh", "python"].map(|by| format!("one word ./gen {by}\n"));
    assert_eq!(world.read(world.prefix("user").join("said")), expected.concat());
}

#[test]
fn a_spec_can_ask_for_a_prefix_that_fits_its_buffer() {
    let world = World::new();
    let source = r#"static const char home[256] = \"$PREFIX\"; extern \"C\" int puts(const char*); int main() { puts(home); }"#;
    world.script(
        "array",
        &[],
        &format!("echo \"{source}\" > main.cc; $CXX main.cc -o $PREFIX/home"),
    );
    world.run("build").failed().says("its prefix has 320 bytes").says("prefix-length");
    world.append("specs/array.toml", "prefix-length = 255\n");
    world.script("user", &["array"], "test -x $($ARRAY_ROOT/home)/home");
    world.build("");
    assert_eq!(
        std::path::Path::new(&world.sh("$($GPUDIST path array)/home")),
        world.prefix("array")
    );
    world.replace("specs/array.toml", "= 255", "= 100");
    world.run("check").refused().says("160 bytes at least").says("array.toml:");
}
