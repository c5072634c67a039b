//! What gpudist may do to a root, and what it must leave alone.

mod collection;
mod large_files;
mod mounts;
mod ownership;
mod upstream;
