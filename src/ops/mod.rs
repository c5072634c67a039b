//! One file per command. Each returns data, and prints nothing.

pub mod backport;
pub mod branches;
pub mod bump;
pub mod check;
pub mod checkout;
pub mod dev;
pub mod diff;
pub mod doctor;
pub mod fetch;
pub mod gc;
pub mod init;
pub mod install;
pub mod keygen;
pub mod log;
pub mod new;
pub mod packs;
pub mod plan;
pub mod push;
pub mod release;
pub mod report;
pub mod shell;
pub mod simulate;
pub mod test;
pub mod verify;
pub mod why;
