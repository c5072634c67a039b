//! The file system that a sandboxed command sees.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::os::unix::fs::symlink;
use rustix::{
    fs::StatVfsMountFlags,
    mount::{self, MountFlags, MountPropagationFlags, UnmountFlags},
};

use super::command::{BUILDER_ID, Mount};

/// What the host's shell and tools need to run. An open sandbox shows these, and the loader's cache.
pub const HOST_DIRS: [&str; 7] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives"];
const LOADER_CACHE: &str = "/etc/ld.so.cache";
/// Links into a base's /usr.
const MERGED: [&str; 4] = ["bin", "sbin", "lib", "lib64"];
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
/// Where the host's root is while the new one is put together.
const HOST: &str = "/.host";

fn on_host(path: &Path) -> PathBuf {
    Path::new(HOST).join(path.strip_prefix("/").unwrap_or(path))
}

/// Each `from` in `view` is free of links, which would resolve in the new root.
pub(super) fn replace_root(view: &[Mount]) -> Result<()> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("cannot make mounts private")?;
    // Any directory serves: after the pivot, the host's own shows there again.
    empty(Path::new("/dev"))?;
    fs_err::create_dir(format!("/dev{HOST}"))?;
    rustix::process::pivot_root("/dev", format!("/dev{HOST}")).context("cannot change the root")?;
    std::env::set_current_dir("/")?;

    for dir in ["/etc", "/dev/shm", "/proc", "/var"] {
        fs_err::create_dir_all(dir)?;
    }
    match view.iter().find(|entry| matches!(entry, Mount::Base { .. })) {
        Some(Mount::Base { usr }) => show_base(usr)?,
        _ => show_host()?,
    }
    for device in DEVICES.map(|name| Path::new("/dev").join(name)) {
        if on_host(&device).exists() {
            bind(&device, &device)?;
        }
    }
    for (link, target) in [("fd", "fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")]
    {
        symlink(format!("/proc/self/{target}"), format!("/dev/{link}"))?;
    }
    symlink("/tmp", "/var/tmp")?;
    let id = BUILDER_ID;
    fs_err::write("/etc/passwd", format!("gpudist:x:{id}:{id}::/tmp:/bin/sh\n"))?;
    fs_err::write("/etc/group", format!("gpudist:x:{id}:\n"))?;
    fs_err::write("/etc/hosts", "127.0.0.1 localhost\n")?;
    // A container that masks parts of its /proc allows no new one.
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    if mount::mount("proc", "/proc", "proc", flags, None).is_err() {
        bind(Path::new("/proc"), Path::new("/proc"))?;
    }

    for entry in view {
        match entry {
            Mount::ReadOnly { from, at } => read_only(from, at)?,
            Mount::Writable { from, at } => bind(from, at)?,
            Mount::Empty { at } => empty(at)?,
            Mount::Links { at, targets } => {
                empty(at)?;
                targets.iter().try_for_each(|(name, target)| symlink(target, at.join(name)))?;
            }
            Mount::Base { .. } => {}
        }
    }
    mount::unmount(HOST, UnmountFlags::DETACH).context("cannot leave the host's root")?;
    Ok(fs_err::remove_dir(HOST)?)
}

fn show_host() -> Result<()> {
    for path in HOST_DIRS.into_iter().chain([LOADER_CACHE]).map(PathBuf::from) {
        match on_host(&path).read_link() {
            Ok(target) => symlink(target, &path)?,
            Err(_) if on_host(&path).exists() => read_only(&path, &path)?,
            Err(_) => {}
        }
    }
    Ok(())
}

fn show_base(usr: &Path) -> Result<()> {
    read_only(usr, Path::new("/usr"))?;
    Ok(MERGED.iter().try_for_each(|dir| symlink(format!("usr/{dir}"), format!("/{dir}")))?)
}

/// Makes the directory `at`, even inside a read-only mount, as a site package under /usr needs.
fn create_mount_point(at: &Path) -> Result<()> {
    match fs_err::create_dir_all(at) {
        Err(error) if error.kind() == std::io::ErrorKind::ReadOnlyFilesystem => {}
        other => return Ok(other?),
    }
    // A tmpfs covers the deepest directory that exists, and gets all that it held.
    let parent = at.ancestors().find(|dir| dir.is_dir()).unwrap_or(at);
    std::env::set_current_dir(parent)?;
    empty(parent)?;
    for entry in fs_err::read_dir(".")? {
        let name = PathBuf::from(entry?.file_name());
        match name.read_link() {
            Ok(target) => symlink(target, parent.join(&name))?,
            Err(_) => bind_visible(&name, &parent.join(&name))?,
        }
    }
    std::env::set_current_dir("/")?;
    Ok(fs_err::create_dir_all(at)?)
}

fn empty(at: &Path) -> Result<()> {
    fs_err::create_dir_all(at)?;
    mount::mount("tmpfs", at, "tmpfs", MountFlags::NOSUID, c"mode=755")
        .with_context(|| format!("cannot mount a tmpfs at {}", at.display()))
}

fn bind(from: &Path, at: &Path) -> Result<()> {
    bind_visible(&on_host(from), at).with_context(|| format!("cannot mount {}", from.display()))
}

fn bind_visible(source: &Path, at: &Path) -> Result<()> {
    if source.is_dir() {
        create_mount_point(at)?;
    } else if !at.exists() {
        fs_err::create_dir_all(at.parent().unwrap_or(at))?;
        fs_err::File::create(at)?;
    }
    Ok(mount::mount_bind_recursive(source, at)?)
}

fn read_only(from: &Path, at: &Path) -> Result<()> {
    bind(from, at)?;
    // A user namespace may not drop the flags that the host's mount has.
    let had = rustix::fs::statvfs(at)?.f_flag;
    let locked = StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC;
    let kept = MountFlags::from_bits_retain((had & locked).bits() as _);
    mount::mount_remount(at, MountFlags::BIND | MountFlags::RDONLY | kept, "")
        .with_context(|| format!("cannot make {} read-only", from.display()))
}
