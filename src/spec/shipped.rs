//! The shipped stack, which the binary carries.

/// A file's path from the stack's parent, whether it is a program, and its bytes.
pub type ShippedFile = (&'static str, bool, &'static [u8]);

pub const FILES: &[ShippedFile] = include!(concat!(env!("OUT_DIR"), "/shipped.rs"));

/// The bytes of the shipped spec of that name.
pub fn spec(name: &str) -> Option<&'static [u8]> {
    let path = format!("specs/{name}.toml");
    FILES.iter().find(|(shipped, ..)| *shipped == path).map(|(.., bytes)| *bytes)
}
