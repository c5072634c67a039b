//! Process trees, as `/proc` shows them.

use std::{collections::HashMap, fs, path::Path, sync::LazyLock};

use rustix::process::{Pid, Signal, kill_process};

use crate::model::ByteSize;

/// A view of who is whose child. It is good for one moment.
pub enum Processes {
    /// The kernel lists each thread's children, so only the trees asked for are read.
    Listed,
    /// A kernel without `CONFIG_PROC_CHILDREN`: the children of every process.
    Scanned(HashMap<i32, Vec<i32>>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    pub resident: ByteSize,
    /// The resident memory that no file backs.
    pub private: ByteSize,
}

impl Processes {
    pub fn now() -> Self {
        static LISTED: LazyLock<bool> =
            LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        if *LISTED { Self::Listed } else { Self::scan() }
    }

    fn scan() -> Self {
        let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
        for pid in numbered_entries("/proc") {
            if let Some(parent) = parent(pid) {
                children.entry(parent).or_default().push(pid);
            }
        }
        Self::Scanned(children)
    }

    pub fn children(&self, pid: i32) -> Vec<i32> {
        let of_thread = |thread| {
            let list = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"));
            let list = list.unwrap_or_default();
            list.split_whitespace().filter_map(|child| child.parse().ok()).collect::<Vec<_>>()
        };
        match self {
            Self::Listed => {
                numbered_entries(&format!("/proc/{pid}/task")).flat_map(of_thread).collect()
            }
            Self::Scanned(children) => children.get(&pid).cloned().unwrap_or_default(),
        }
    }

    /// The processes below `root` that have no children.
    pub fn leaves(&self, root: i32) -> Vec<i32> {
        self.descendants(root).into_iter().filter(|&pid| self.children(pid).is_empty()).collect()
    }

    /// Everything below `root`, parents before their children.
    pub fn descendants(&self, root: i32) -> Vec<i32> {
        let mut found = self.children(root);
        let mut next = 0;
        while let Some(&pid) = found.get(next) {
            found.extend(self.children(pid));
            next += 1;
        }
        found
    }
}

fn numbered_entries(dir: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `None` for a process that has ended.
pub fn parent(pid: i32) -> Option<i32> {
    status_fields(pid)?.split_whitespace().nth(1)?.parse().ok()
}

/// The CPU time of a process, and of the children that it has waited for.
pub fn cpu_millis(pid: i32) -> Option<u64> {
    let fields = status_fields(pid)?;
    let ticks = fields.split_whitespace().skip(11).take(4).filter_map(|it| it.parse::<u64>().ok());
    Some(ticks.sum::<u64>() * 1000 / rustix::param::clock_ticks_per_second())
}

fn status_fields(pid: i32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes first, in parentheses, and may hold any byte.
    let rest = &stat[memchr::memrchr(b')', &stat)? + 1..];
    Some(str::from_utf8(rest).ok()?.into())
}

/// The first 15 bytes of the name of the program that `pid` runs.
pub fn name(pid: i32) -> String {
    let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    String::from_utf8_lossy(name.trim_ascii_end()).into_owned()
}

/// The sum over `pids`. One that has ended counts as nothing.
pub fn memory(pids: impl IntoIterator<Item = i32>) -> Memory {
    let page = rustix::param::page_size() as u64;
    let mut sum = Memory::default();
    for pid in pids {
        let statm = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap_or_default();
        let mut pages = statm.split(' ').skip(1).map(|count| count.parse::<u64>().unwrap_or(0));
        let (resident, shared) = (pages.next().unwrap_or(0), pages.next().unwrap_or(0));
        sum.resident.0 += resident * page;
        sum.private.0 += resident.saturating_sub(shared) * page;
    }
    sum
}

/// Kills everything below `root`. Parents go first, so that none acts on its child's death.
pub fn kill_descendants(root: i32) {
    kill(Processes::now().descendants(root));
}

pub fn kill(pids: impl IntoIterator<Item = i32>) {
    for pid in pids.into_iter().filter_map(Pid::from_raw) {
        // It fails only for a process that has just ended.
        _ = kill_process(pid, Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use super::*;

    #[test]
    fn both_views_find_a_grandchild_and_killing_spares_the_root() {
        let script = "sh -c 'sleep 600 & echo $$ $!; wait'; exit 7";
        let mut root = (Command::new("sh").args(["-c", script]))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(root.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let expected: Vec<i32> = line.split_whitespace().map(|pid| pid.parse().unwrap()).collect();

        let pid = root.id() as i32;
        assert_eq!(Processes::now().descendants(pid), expected);
        assert_eq!(Processes::scan().descendants(pid), expected);
        let used = memory(expected);
        assert!(ByteSize(0) < used.private && used.private < used.resident);

        kill_descendants(pid);
        assert_eq!(root.wait().unwrap().code(), Some(7));
    }
}
