//! What gpudist may do to a root, and what it must leave alone.

mod mounts;
mod ownership;
