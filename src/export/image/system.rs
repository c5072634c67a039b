//! What an image has besides its packages: the base as /usr, a little of /etc, and room for a driver.

use std::path::Path;

use anyhow::Result;

use super::layout::LayerTar;
use crate::{plan::Planned, store::environment::Environment};

const DIRECTORIES: &str = "dev etc etc/ld.so.conf.d home proc root run sys var \
    usr/local usr/local/nvidia";
const FILES: [(&str, &str); 6] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"),
    ("etc/group", "root:x:0:\nnobody:x:65534:\n"),
    ("etc/hosts", "127.0.0.1 localhost\n"),
    ("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
    // NVIDIA's toolkit mounts the driver, names its directory here, and runs ldconfig.
    ("etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n"),
    // Some of its versions only bring up to date a cache that exists. The loader ignores an empty one.
    ("etc/ld.so.cache", ""),
];

/// `base` is the base's tree.
pub fn add_files(tar: &mut LayerTar<'_>, base: &Path) -> Result<()> {
    tar.add_contents(base, Path::new(""))?;
    for name in ["bin", "lib", "lib64", "sbin"] {
        tar.add_link(Path::new(name), &Path::new("usr").join(name))?;
    }
    for name in DIRECTORIES.split(' ').filter(|name| base.join(name).symlink_metadata().is_err()) {
        tar.add_dir(Path::new(name), 0o755)?;
    }
    for name in ["tmp", "var/tmp"] {
        tar.add_dir(Path::new(name), 0o1777)?;
    }
    for (name, text) in FILES {
        tar.add_file(Path::new(name), 0o644, text.len() as u64, text.as_bytes())?;
    }
    Ok(())
}

/// The packages' variables on top of the image's own, each as `NAME=VALUE`.
pub fn variables(environment: &Environment, cuda: Option<&Planned>) -> Vec<String> {
    // Kubernetes' device plugins may mount the driver at /usr/local/nvidia.
    let mut own = vec![
        ("PATH", "/usr/local/nvidia/bin:/usr/bin".into()),
        ("LD_LIBRARY_PATH", "/usr/local/nvidia/lib:/usr/local/nvidia/lib64".into()),
        ("NVIDIA_VISIBLE_DEVICES", "all".into()),
        ("NVIDIA_DRIVER_CAPABILITIES", "compute,utility".into()),
    ];
    // A driver runs every minor version of its CUDA.
    own.extend(
        cuda.map(|it| ("NVIDIA_REQUIRE_CUDA", format!("cuda>={}.0", it.recipe.version.major()))),
    );
    let present = |name: &str| own.iter().find(|it| it.0 == name).map(|it| it.1.clone());
    let mut values = environment.apply(present);
    for (name, value) in own {
        values.entry(name.into()).or_insert(value);
    }
    values.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}
