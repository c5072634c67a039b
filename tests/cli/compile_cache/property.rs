//! Random edits to a generated project give the same tree with the cache and without.

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::support::World;

const DIRS: [&str; 4] = [".", "first", "second", "second/deep"];
const HEADERS: [&str; 3] = ["a.h", "b.h", "deep/a.h"];
const SOURCES: [&str; 3] = [
    "#include \"a.h\"\nint zero(void) { return 0 + A + B; }",
    "#include <b.h>\n#if __has_include(<deep/a.h>)\n#include <deep/a.h>\n#endif\n\
     int one(void) { return 1 + A + B + FLAG; }",
    "__asm__(\".include \\\"data.s\\\"\"); extern int v; int two(void) { return v; }",
];
/// Every name is found in `last` if nowhere earlier, so that each state of the project builds.
const BUILD: &str = r#"
for h in a.h b.h; do touch last/$h; done
for n in 0 1 2; do $CC -fPIC -DA=0 -DB=0 -w @flags -Ifirst -Isecond -Ilast -c $n.c; done
$CC -shared -nostdlib 0.o 1.o 2.o -Lfirst -Lsecond -Llast -lv -o $PREFIX/result"#;

/// A line of shell. There are few enough of them that the project comes back to earlier states.
fn edit(rng: &mut TestRng) -> String {
    let mut pick = |count: usize| rng.next_u32() as usize % count;
    let (dir, header, number) = (DIRS[pick(4)], HEADERS[pick(3)], pick(3));
    let (file, name) = (format!("{dir}/{header}"), ["A", "B"][pick(2)]);
    let replace = format!("mkdir -p $(dirname {file}); rm -f {file}");
    match pick(10) {
        0..3 => format!("{replace}; printf '#undef {name}\\n#define {name} {number}\\n' > {file}"),
        3 => format!("{replace}; printf '#pragma once\\n#include \"b.h\"\\n' > {file}"),
        4 => format!("{replace}; ln -s $SRC/other/{number}.h {file}"),
        5 => format!("rm -rf {}", [&file, "first", "second"][number]),
        6 => format!("echo '#undef A\n#define A {}' > other/{number}.h", pick(3)),
        7 => format!("mkdir -p {dir}; echo '.byte {number}' > {dir}/data.s"),
        8 => format!("mkdir -p {dir}; echo 'v = {number};' > {dir}/libv.so"),
        _ => format!("echo -DFLAG={number} {} > flags", ["", "-Isecond/deep", "-O1"][pick(3)]),
    }
}

#[test]
fn random_edits_give_the_same_tree_with_the_cache_and_without() {
    let (mut run, mut cached) = (0, 0);
    for seed in 1..=2 {
        let (world, mut rng) =
            (World::new(), TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
        let [zero, one, two] = SOURCES;
        let files = [
            ("0.c", zero),
            ("1.c", one),
            ("2.c", two),
            ("flags", "-DFLAG=0"),
            ("last/data.s", ""),
            ("last/libv.so", "v = 9;"),
            ("other/0.h", ""),
        ];
        let mut edits = String::new();
        for _ in 0..16 {
            edits += &format!("{}\n{}\n", edit(&mut rng), edit(&mut rng));
            world.project("app", "script", &[], &files);
            world.append("specs/app.toml", &format!("script = '''\n{edits}{BUILD}'''\n"));
            let (with, without) = (world.build(""), world.build("--root plain --no-compile-cache"));
            assert_eq!(with.each("tree"), without.each("tree"), "seed {seed}, after\n{edits}");
            (run, cached) = (run + with.compiles().0, cached + with.compiles().1);
        }
    }
    assert!(run > 20 && cached > 20, "{run} were compiled, and {cached} were not");
}
