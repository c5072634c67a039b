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
mod host_access;
mod interruption;
mod many_packages;
mod new_and_bump;
mod parallelism;
mod pins;
mod projects;
mod pull_request;
mod rebuild;
mod release;
mod relocation;
mod roots;
mod same_bytes;
mod sandbox;
mod shipped;
mod site_packages;
mod slurm;
mod sources;
mod specs;
mod systems;
mod testing;
mod trouble;
mod walkthrough;
