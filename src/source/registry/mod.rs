//! One exact file of a registry, through that registry's ordinary client, so that the mirrors,
//! proxies and credentials that a site gave the client apply. Each `fetch` downloads into an empty
//! directory and returns the file's path; the caller verifies it.

pub mod apt;
pub mod conda;
mod conda_client;
pub mod conda_index;
pub mod conda_solver;
pub mod debian;
pub mod debian_name;
pub mod names;
pub mod pip_settings;
pub mod pypi;

pub use conda_client::conda_program;
pub use names::find_file;
