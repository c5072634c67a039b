//! The observer against strace: each path that a real compiler gave the kernel is in its entry.

use std::{collections::BTreeMap, path::Path};

use crate::support::{World, needs};

/// Runs a command under strace. It lists, with their links resolved, the files that were opened for
/// reading and the paths that were not found, by every process but gpudist itself.
const TRACE: &str = r#"trace() {
  mkdir /tmp/trace; strace -f -ff -y -s 4096 -o /tmp/trace/of -e trace=%file "$@"
  for file in /tmp/trace/of.*; do
    awk '/^execve.* = 0$/ { is_ours = /^execve\("(\/gpudist\/bin\/(cc|c\+\+|gcc|gfortran|nvcc)|[^"]*-cuda\/bin\/nvcc)"/ && !/^execve\("\/gpudist\/real-cuda/ }
      FNR == 1 && !/^execve/ { is_ours = 0 } !is_ours' $file
  done > /tmp/calls
  sed -n 's/^open.*O_RDONLY.* = [0-9]*<\(.*\)>$/\1/p' /tmp/calls | sort -u >> $PREFIX/read
  grep ENOENT /tmp/calls | cut -s -d'"' -f2 | sort -u | grep . | xargs -d'\n' realpath -m >> $PREFIX/absent
  rm -r /tmp/trace
}"#;

/// The C library reads these by itself, and they cannot change an object. The loader's cache is
/// covered by library. The rest is the observer, the kernel's, or the command's own.
const LEFT_OUT: [&str; 9] = [
    "/gpudist/observer.so",
    "/etc/ld.so.",
    "/usr/share/zoneinfo/",
    "/usr/share/locale/",
    "/etc/localtime",
    "/proc/",
    "/sys/",
    "/dev/",
    "/tmp/",
];

fn fields(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut fields = Vec::new();
    while let Some(last) = bytes.iter().position(|byte| byte & 0x80 == 0) {
        let length = bytes[..=last].iter().rfold(0, |sum, byte| sum << 7 | (byte & 0x7f) as usize);
        fields.push(&bytes[last + 1..][..length]);
        bytes = &bytes[last + 1 + length..];
    }
    fields
}

/// For each path in any entry: whether it is known to be absent or an output, and whether it was read.
fn recorded(world: &World) -> BTreeMap<String, (bool, bool)> {
    let mut paths = BTreeMap::<String, (bool, bool)>::new();
    let text = |bytes| str::from_utf8(bytes).unwrap().to_owned();
    let entries = world.sh("find home/.cache/gpudist/compiles/results-1 -mindepth 3 -type f");
    let entries = entries.lines().map(|entry| std::fs::File::open(world.path(entry)).unwrap());
    let entries: Vec<_> = entries.map(|entry| zstd::decode_all(entry).unwrap()).collect();
    for entry in &entries {
        let (length, rest) = entry.split_first_chunk().unwrap();
        let header = fields(&rest[..u64::from_le_bytes(*length) as usize]);
        for group in fields(fields(header[1])[3]) {
            for dir in fields(fields(group)[2]).chunks(2) {
                for fact in fields(dir[1]).chunks(2) {
                    let path = Path::new(&text(dir[0])).join(text(fact[0]));
                    let (is_absent, is_read) = paths.entry(path.display().to_string()).or_default();
                    *is_absent |= fact[1] == [0];
                    *is_read |= fact[1][0] == 1;
                }
            }
        }
        paths
            .extend(fields(header[4]).iter().map(|output| (text(fields(output)[0]), (true, true))));
    }
    paths
}

fn check(world: &World, dependencies: &[&str], tools: &str, files: &[(&str, &str)], script: &str) {
    needs(&["strace"]);
    world.project("app", "script", dependencies, files);
    let build = format!("host-tools = [{tools}]\nscript = '''\n{TRACE}\n{script}\n'''\n");
    let waiver = "finding = 'broken-prefix'\nreason = 'These lists have placeholders on purpose.'";
    world.append(
        "specs/app.toml",
        &format!("{build}post-install = 'gzip read absent'\n[[waive]]\n{waiver}\n"),
    );
    world.build("app");
    world.run("log app").ok().omits("not cached");
    let recorded = recorded(world);
    let listed = |list: &str| {
        let paths = world.sh(&format!("zcat {}/{list}.gz", world.prefix("app").display()));
        let counts = |path: &&str| !LEFT_OUT.iter().any(|start| path.starts_with(start));
        paths.lines().filter(counts).map(String::from).collect::<Vec<_>>()
    };
    let (read, absent) = (listed("read"), listed("absent"));
    assert!(read.len() > 50 && absent.len() > 50, "{read:#?} {absent:#?}");
    let fact = |path: &Path| recorded.get(path.to_str().unwrap()).copied().unwrap_or_default();
    let unread = read.iter().filter(|path| !fact(path.as_ref()).1);
    let unasked = absent.iter().filter(|path| !Path::new(path).ancestors().any(|it| fact(it).0));
    let missed: Vec<_> = unread.chain(unasked).collect();
    assert!(missed.is_empty(), "{missed:#?}");
}

const PROGRAMS: [(&str, &str); 4] = [
    ("a.c", "#include <stdio.h>\nint main(void) { return puts(\"\"); }\n"),
    ("b.cc", "#include <cstdint>\nint b;\n"),
    ("c.f90", "subroutine c\nuse iso_c_binding\nend\n"),
    ("k.cu", "__global__ void k(int* x) { *x = 1; }\n"),
];
const C_AND_CXX: &str = "trace $CC -c a.c; trace $CXX -c b.cc; trace $CXX a.o b.o -o app";

#[test]
fn the_hosts_gcc_and_gfortran() {
    needs(&["gfortran"]);
    let script = format!("{C_AND_CXX}; trace gfortran -c c.f90");
    check(&World::new(), &[], r#""strace", "gfortran""#, &PROGRAMS, &script);
}

#[test]
fn the_shipped_gcc_and_nvcc() {
    let script = format!("{C_AND_CXX}; trace nvcc $CUDAFLAGS -c k.cu");
    check(&World::on_shipped_stack(), &["cuda"], r#""strace""#, &PROGRAMS, &script);
}
