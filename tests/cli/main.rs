//! gpudist as its users meet it: through the binary, with real compilers, CMake and git.

mod support;

mod backport;
mod baseline;
mod build;
mod compile_cache;
mod cuda;
mod dev;
mod dev_export;
mod dev_freshness;
mod environment;
mod hashes;
mod help;
mod interruption;
mod new_and_bump;
mod parallelism;
mod pins;
mod rebuild;
mod release;
mod relocation;
mod roots;
mod sandbox;
mod shipped;
mod slurm;
mod sources;
mod specs;
mod systems;
mod testing;
mod trouble;
mod walkthrough;
