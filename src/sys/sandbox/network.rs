//! Cuts a sandbox off from the network.

use std::{io, os::fd::AsRawFd};

use anyhow::{Context, Result};
use libc::sock_filter;
use rustix::thread::UnshareFlags;

/// For this process and all that it starts. It has every capability in its user namespace.
/// Returns whether it has a loopback interface of its own.
pub(super) fn cut_off() -> Result<bool> {
    // SAFETY: the file table stays shared, and this process has one thread.
    match unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) } {
        Ok(()) => raise_loopback().map(|()| true).context("cannot bring up the loopback interface"),
        // Many sites turn this one kind of namespace off.
        Err(_) => deny_sockets()
            .map(|()| false)
            .context("cannot create a network namespace or a seccomp filter"),
    }
}

/// Build-time tests often talk to themselves.
fn raise_loopback() -> io::Result<()> {
    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    // SAFETY: all zeros is a valid `ifreq`, and the call only reads it.
    let failed = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &request) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// This CPU's `AUDIT_ARCH_*`: its ELF machine, 64 bits, little-endian.
const NATIVE_ABI: u32 = 0xC000_0000
    | if cfg!(target_arch = "aarch64") {
        183
    } else if cfg!(target_arch = "powerpc64") {
        21
    } else if cfg!(target_arch = "riscv64") {
        243
    } else {
        62
    };
/// Calls that make sockets past `socket`: io_uring's, and POWER's `socketcall`.
const OTHER_ROUTES: [u32; 2] = [
    libc::SYS_io_uring_setup as u32,
    if cfg!(target_arch = "powerpc64") { 102 } else { libc::SYS_io_uring_setup as u32 },
];
/// Set in the numbers of x32's calls, which come under x86-64's ABI.
const X32_BIT: u32 = 0x4000_0000;

/// Lets `socket` make Unix sockets alone. Programs of another ABI, whose calls have other numbers,
/// can call nothing.
fn deny_sockets() -> io::Result<()> {
    // Offsets in `seccomp_data`.
    let (number, abi, first_argument) = (0, 4, 16);
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let answer = |action| instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    let fail = |errno: i32| answer(libc::SECCOMP_RET_ERRNO | errno as u32);
    let allow = answer(libc::SECCOMP_RET_ALLOW);
    // Each runs the next instruction or skips it.
    let if_is = |value| instruction(libc::BPF_JMP | libc::BPF_JEQ, value, 0, 1);
    let unless_is = |value| instruction(libc::BPF_JMP | libc::BPF_JEQ, value, 1, 0);
    let if_has = |bit| instruction(libc::BPF_JMP | libc::BPF_JSET, bit, 0, 1);
    #[rustfmt::skip]
    let mut filter = [
        load(abi),
        unless_is(NATIVE_ABI), fail(libc::ENOSYS),
        load(number),
        if_has(X32_BIT), fail(libc::ENOSYS),
        if_is(OTHER_ROUTES[0]), fail(libc::ENOSYS),
        if_is(OTHER_ROUTES[1]), fail(libc::ENOSYS),
        unless_is(libc::SYS_socket as u32), allow,
        load(first_argument),
        if_is(libc::AF_UNIX as u32), allow,
        fail(libc::ENETUNREACH),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which lives through the call.
    let status =
        unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
    if status != 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
