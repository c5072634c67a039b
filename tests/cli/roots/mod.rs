//! What gpudist may do to a root, and what it must leave alone.

mod collection;
mod mounts;
mod ownership;
mod upstream;
