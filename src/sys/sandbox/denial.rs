//! Whether this host denies namespaces, and if so why, and what its administrator can do.

use std::{collections::BTreeMap, fmt, path::Path, process::Stdio};

use anyhow::Result;

use super::command::{Mount, SandboxedCommand};

#[derive(Debug, PartialEq)]
pub struct Denial {
    pub cause: String,
    pub cure: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

/// Sets up a sandbox on the directory `scratch`, and runs nothing in it.
pub fn denial(scratch: &Path) -> Result<Option<Denial>> {
    let job = SandboxedCommand {
        command: Vec::new(),
        dir: "/tmp".into(),
        env: BTreeMap::new(),
        mounts: Some(vec![Mount::Writable { from: scratch.into(), at: "/tmp".into() }]),
        interactive: false,
        has_proxy: false,
    };
    let file = tempfile::NamedTempFile::new_in(scratch)?;
    let output = job.helper(file.path())?.stdin(Stdio::null()).output()?;
    let error = String::from_utf8_lossy(&output.stderr);
    let error = error.trim().trim_start_matches("gpudist: ");
    let read = |path: &str| std::fs::read_to_string(path).ok();
    Ok((!output.status.success()).then(|| explain(error, &read)))
}

/// The kernel gives one errno for many causes, so they are looked for in its settings.
fn explain(error: &str, read: &dyn Fn(&str) -> Option<String>) -> Denial {
    let denial = |cause: &str, cure: &str| Denial { cause: cause.into(), cure: cure.into() };
    let sysctl = |name: &str| read(&format!("/proc/sys/{}", name.replace('.', "/")));
    let is_set = |name: &str, value: &str| sysctl(name).is_some_and(|it| it.trim() == value);
    let limits = ["user", "mnt", "pid", "uts", "ipc"];
    let limits = limits.map(|kind| (format!("user.max_{kind}_namespaces"), 15000));
    let mut switches = limits.into_iter().chain([("kernel.unprivileged_userns_clone".into(), 1)]);
    if let Some((name, value)) = switches.find(|(name, _)| is_set(name, "0")) {
        return denial(
            &format!("{name} is 0"),
            &format!(
                "an administrator runs `sysctl {name}={value}`, and keeps it in /etc/sysctl.d"
            ),
        );
    }
    let is_filtered = read("/proc/self/status").is_some_and(|it| it.contains("\nSeccomp:\t2"));
    let in_container = ["/.dockerenv", "/run/.containerenv"].iter().any(|it| read(it).is_some());
    let profile = read("/proc/self/attr/current").unwrap_or_default();
    let has_root_mount = |table: String| table.lines().any(|it| it.split(' ').nth(4) == Some("/"));
    if in_container && (is_filtered || profile.contains("(enforce)")) {
        denial(
            "this container's seccomp or AppArmor profile forbids them",
            "start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`",
        )
    } else if is_set("kernel.apparmor_restrict_unprivileged_userns", "1") {
        denial(
            "AppArmor restricts them: kernel.apparmor_restrict_unprivileged_userns is 1",
            "an administrator gives gpudist an AppArmor profile with `userns,`, or runs \
             `sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
        )
    } else if read("/proc/self/mountinfo").is_some_and(|table| !has_root_mount(table)) {
        denial(
            "this process is in a chroot, where Linux allows none",
            "run gpudist outside it, or enter it with pivot_root, as bubblewrap does",
        )
    } else if is_filtered {
        denial(
            &format!("a seccomp filter is in force: {error}"),
            "lift the filter: in Docker with `--security-opt seccomp=unconfined`, in Kubernetes \
             with an Unconfined seccompProfile, and in a systemd unit with RestrictNamespaces=no",
        )
    } else {
        denial(error, "ask the administrator to allow user namespaces, and mounts in them")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_is_told_its_own_cause_and_cure() {
        let filtered = ("/proc/self/status", "Name:\tgpudist\nSeccomp:\t2\n");
        let apparmor = ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
        for (files, cause, cure) in [
            (&[("/proc/sys/user/max_pid_namespaces", "0\n")][..], "pid_namespaces is 0", "=15000"),
            (&[("/proc/sys/kernel/unprivileged_userns_clone", "0\n")], "clone is 0", "clone=1"),
            (&[apparmor], "AppArmor restricts", "`userns,`"),
            (&[apparmor, filtered, ("/.dockerenv", "")], "this container's", "--security-opt"),
            (&[filtered], "a seccomp filter", "RestrictNamespaces"),
            (&[("/proc/self/mountinfo", "30 20 0:5 / /proc rw - proc\n")], "chroot", "pivot_root"),
            (&[("/proc/self/mountinfo", "20 1 8:1 / / rw - ext4\n")], "EPERM", "administrator"),
        ] {
            let read = |path: &str| files.iter().find(|it| it.0 == path).map(|it| it.1.to_owned());
            let found = explain("EPERM", &read);
            assert!(found.cause.contains(cause) && found.cure.contains(cure), "{found:?}");
        }
    }
}
