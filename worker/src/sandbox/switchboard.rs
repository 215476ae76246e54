//! Leads every TCP socket that a job opens to one port on loopback.
//!
//! Landlock can allow a port, but then at every address. So the job makes no socket of its own: the kernel hands each
//! `socket` call to the supervisor, which answers with one that is already connected.

#![allow(unsafe_code, reason = "no safe crate has seccomp's notifications without a C library")]

use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::mpsc;

use libc::*;

/// Applies to this thread and to every process that it starts.
pub fn install(port: u16) -> io::Result<()> {
    // Begun first, this thread is not filtered, and so can make sockets.
    let (hand_over, handed) = mpsc::channel();
    std::thread::Builder::new().spawn(move || handed.recv().map(|listener| serve(&listener, port)))?;
    hand_over.send(listen()?).map_err(io::Error::other)
}

fn checked(result: c_long) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as c_int) }
}

/// The job's own filters refuse other architectures and other kinds of socket, and a refusal outranks this.
fn listen() -> io::Result<OwnedFd> {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket as u32, 1),
        step(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF, 0),
        step(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0),
    ];
    let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the kernel copies `program`, which outlives the call, and returns a descriptor that nothing else owns.
    unsafe {
        let listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
        Ok(OwnedFd::from_raw_fd(checked(listener)?))
    }
}

/// Returning closes the listener, after which the job gets no socket at all.
fn serve(listener: &OwnedFd, port: u16) {
    loop {
        // SAFETY: the struct holds only integers, and is the one that this request fills.
        let received = unsafe {
            let mut call: seccomp_notif = std::mem::zeroed();
            checked(ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_RECV, &mut call).into()).map(|_| call)
        };
        let call = match received {
            Ok(call) => call,
            // A signal came, to this thread or to the caller.
            Err(error) if matches!(error.raw_os_error(), Some(EINTR | ENOENT)) => continue,
            Err(_) => return,
        };
        let (val, error) = match give_socket(listener, &call, port) {
            Ok(descriptor) => (descriptor.into(), 0),
            Err(error) => (0, -error.raw_os_error().unwrap_or(EIO)),
        };
        let answer = seccomp_notif_resp { id: call.id, val, error, flags: 0 };
        // SAFETY: this request only reads that struct. It fails if the caller has gone, which needs no answer.
        unsafe { ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

/// Returns the socket's number in the caller.
fn give_socket(listener: &OwnedFd, call: &seccomp_notif, port: u16) -> io::Result<c_int> {
    let (socket, kind) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, call.data.args[1] as c_int);
    socket.set_nonblocking(kind & SOCK_NONBLOCK != 0)?;
    let newfd_flags = if kind & SOCK_CLOEXEC != 0 { O_CLOEXEC as u32 } else { 0 };
    let addition =
        seccomp_notif_addfd { id: call.id, flags: 0, srcfd: socket.as_raw_fd() as u32, newfd: 0, newfd_flags };
    // SAFETY: this request only reads that struct.
    checked(unsafe { ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_ADDFD, &addition) }.into())
}
