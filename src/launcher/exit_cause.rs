//! Tells a killed compile from a true error.
//!
//! The kernel usually kills a stage, and the driver then exits 1 like after any error. Only its
//! message tells, and the same words quoted from a source file must not count.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use crate::model::JobExit;

pub(super) fn classify(status: ExitStatus, stderr: &[u8], has_threads: bool) -> JobExit {
    if status.success() {
        JobExit::Success
    } else if status.signal() == Some(libc::SIGKILL)
        // A shell's code for a killed child. nvcc runs its stages through one, and passes it on.
        || status.code() == Some(128 + libc::SIGKILL)
        // With `--threads`, nvcc says nothing of a stage that its shell became, as bash does.
        || status.code() == Some(255) && memchr::memmem::find(stderr, b"error").is_none() && has_threads
        || String::from_utf8_lossy(stderr).lines().any(reports_a_kill)
    {
        JobExit::Killed
    } else {
        JobExit::Error
    }
}

fn reports_a_kill(line: &str) -> bool {
    let line = anstream::adapter::strip_str(line).to_string();
    // With `--threads`, nvcc exits 255, and only the shell that ran the stage says why.
    let Some((speaker, message)) = line.split_once(": ") else { return line == "Killed" };
    if matches!(speaker, "sh" | "/bin/sh") {
        return message.split_whitespace().nth(3) == Some("Killed");
    }
    if speaker.trim_end() == "nvcc error" {
        return message.contains("died due to signal 9") || message.contains("status 0x89");
    }
    // A diagnostic about the source starts with its place, and a quoted line with spaces.
    let is_program = !speaker.contains([':', '(']) && !speaker.starts_with(' ');
    let messages = [
        "fatal error: Killed signal terminated program",
        "internal compiler error: Killed (program",
        "error: unable to execute command: Killed",
    ];
    is_program
        && (messages.iter().any(|start| message.starts_with(start))
            || speaker.ends_with("collect2") && message.contains("terminated with signal 9"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_exit_1(stderr: &str) -> JobExit {
        classify(ExitStatus::from_raw(1 << 8), stderr.as_bytes(), false)
    }

    #[test]
    fn each_driver_has_its_own_words_for_a_killed_stage() {
        for stderr in [
            "g++: fatal error: Killed signal terminated program cc1plus\ncompilation terminated.",
            "a.cc:1:1: warning: x\nx86_64-conda-linux-gnu-cc: fatal error: Killed signal terminated program lto1",
            "\x1b[01m\x1b[Kg++:\x1b[m\x1b[K \x1b[01;31m\x1b[Kfatal error: \x1b[m\x1b[KKilled signal terminated program cc1plus",
            "c++: internal compiler error: Killed (program cc1plus)",
            "collect2: fatal error: ld terminated with signal 9 [Killed]",
            "clang++: error: unable to execute command: Killed",
            "nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
            "Killed\n",
            "sh: line 1:  4242 Killed                  ptxas -arch=sm_80 a.ptx",
        ] {
            assert_eq!(after_exit_1(stderr), JobExit::Killed, "{stderr}");
        }
        assert_eq!(classify(ExitStatus::from_raw(libc::SIGKILL), b"", false), JobExit::Killed);
        assert_eq!(classify(ExitStatus::from_raw(137 << 8), b"Killed", false), JobExit::Killed);
    }

    #[test]
    fn crashes_and_quoted_words_are_true_errors() {
        for stderr in [
            "a.c:1:2: error: #error gcc: fatal error: Killed signal terminated program cc1",
            "a.c:1:10: fatal error: Killed signal terminated program: No such file or directory",
            "    1 | gcc: fatal error: Killed signal terminated program cc1",
            "a.cu(1): error: this declaration has no storage class\n  Killed\n  ^",
            "a.cu(3): error: unable to execute command: Killed",
            "g++: internal compiler error: Segmentation fault signal terminated program cc1plus",
            "collect2: fatal error: ld terminated with signal 11 [Segmentation fault]",
            "nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)",
        ] {
            assert_eq!(after_exit_1(stderr), JobExit::Error, "{stderr}");
        }
        let exit_255 = ExitStatus::from_raw(255 << 8);
        assert_eq!(
            classify(exit_255, b"k.cu(1): error: expected a declaration", true),
            JobExit::Error
        );
        assert_eq!(classify(exit_255, b"", false), JobExit::Error);
        assert_eq!(classify(ExitStatus::from_raw(libc::SIGSEGV), b"", false), JobExit::Error);
    }
}
