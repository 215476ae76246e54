//! The system calls that Landlock does not govern, and by which a test could reach past the sandbox.

use std::collections::BTreeMap;
use std::error::Error;

use libc::*;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    apply_filter, sock_filter,
};

/// An argument's position, and a test of it.
type When = (u8, SeccompCmpOp, c_int);

/// This call and all later ones seem not to exist, so none that a new kernel adds, or x32's, gets past the lists.
const FIRST_UNREVIEWED: u32 = 452;

const REFUSED: &[c_long] = &[
    // Serving.
    SYS_bind,
    SYS_listen,
    // Other processes.
    SYS_ptrace,
    SYS_process_vm_readv,
    SYS_process_vm_writev,
    SYS_pidfd_getfd,
    SYS_setpriority,
    SYS_ioprio_set,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
    SYS_sched_setattr,
    // Leaving the process group.
    SYS_setsid,
    SYS_setpgid,
    // Things that outlast the job, or are shared with the worker's user.
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_mq_open,
    SYS_mq_unlink,
    SYS_add_key,
    SYS_request_key,
    SYS_keyctl,
    SYS_inotify_add_watch,
    // Changes to a file by its name alone.
    SYS_truncate,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    // The kernel's less guarded parts.
    SYS_open_by_handle_at,
    SYS_unshare,
    SYS_setns,
    SYS_bpf,
    SYS_perf_event_open,
    SYS_userfaultfd,
];

/// A filter cannot see their arguments, or no limit binds them. Libraries fall back on older calls.
const ABSENT: &[c_long] = &[SYS_clone3, SYS_openat2, SYS_io_uring_setup, SYS_memfd_create, SYS_memfd_secret];

/// They take a name, so they could change the worker's files. Refusing them would break every copy of a file.
const IGNORED: &[c_long] = &[
    SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    SYS_chown,
    #[cfg(target_arch = "x86_64")]
    SYS_lchown,
];

/// Likewise, but for the mode that a linker gives its output. That neither lays a file open nor locks its owner out.
const IGNORED_MODES: &[(c_long, When)] = &[
    (SYS_fchmodat, (2, Ne, 0o700)),
    #[cfg(target_arch = "x86_64")]
    (SYS_chmod, (1, Ne, 0o700)),
];

const SIGNALS: &[c_long] =
    &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_send_signal];
/// Requests that name the process which a file's events will signal.
const SET_OWNER: [(c_long, c_int); 4] =
    [(SYS_fcntl, F_SETOWN), (SYS_fcntl, 15), (SYS_ioctl, 0x8901), (SYS_ioctl, 0x8902)];

fn refused_with_arguments() -> Vec<(c_long, When)> {
    let mask = |bits: c_int| MaskedEq(bits as u64);
    let mut calls = vec![
        // A datagram can be sent to any address.
        (SYS_socketpair, (1, mask(0xf), SOCK_DGRAM)),
        (SYS_socketpair, (1, mask(0xf), SOCK_RAW)),
        (SYS_socketpair, (0, Ne, AF_UNIX)),
        (SYS_clone, (0, mask(CLONE_NEWUSER), CLONE_NEWUSER)),
        (SYS_prlimit64, (0, Ne, 0)),
        (SYS_sched_setaffinity, (0, Ne, 0)),
        // It would hide the process's open files from the supervisor.
        (SYS_prctl, (0, Eq, PR_SET_DUMPABLE)),
    ];
    // Before Linux 6.2, Landlock lets a file be emptied by opening it with no right to write.
    for flags in [O_TRUNC, O_TRUNC | O_ACCMODE] {
        calls.push((SYS_openat, (2, mask(O_TRUNC | O_ACCMODE), flags)));
        #[cfg(target_arch = "x86_64")]
        calls.push((SYS_open, (1, mask(O_TRUNC | O_ACCMODE), flags)));
    }
    calls
}

fn answer_with(error: c_int, always: &[c_long], sometimes: Vec<(c_long, When)>) -> Result<(), Box<dyn Error>> {
    let mut rules: BTreeMap<_, Vec<SeccompRule>> = always.iter().map(|call| (*call, Vec::new())).collect();
    for (call, (position, test, value)) in sometimes {
        let condition = SeccompCondition::new(position, SeccompCmpArgLen::Dword, test, value as u64)?;
        rules.entry(call).or_default().push(SeccompRule::new(vec![condition])?);
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(error as u32), architecture)?;
    Ok(apply_filter(&BpfProgram::try_from(filter)?)?)
}

fn hide_unreviewed() -> Result<(), seccompiler::Error> {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    apply_filter(&[
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JGE | BPF_K, FIRST_UNREVIEWED, 1),
        step(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS as u32, 0),
        step(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0),
    ])
}

/// The switchboard's sockets come connected. Nothing may lead one elsewhere, and no other kind can be made.
fn allow_only_switchboard() -> Result<(), Box<dyn Error>> {
    answer_with(0, &[SYS_connect], Vec::new())?;
    let connects = |position| (position, MaskedEq(MSG_FASTOPEN as u64), MSG_FASTOPEN);
    let mut refused = vec![
        (SYS_socket, (0, Ne, AF_INET)),
        (SYS_sendto, connects(3)),
        (SYS_sendmsg, connects(2)),
        (SYS_sendmmsg, connects(3)),
    ];
    refused.extend((0..=0xf).filter(|kind| *kind != SOCK_STREAM).map(|kind| (SYS_socket, (1, MaskedEq(0xf), kind))));
    answer_with(EPERM, &[], refused)
}

/// Where Landlock does not keep signals inside the sandbox, none can be sent.
pub fn apply(signals_are_scoped: bool, has_endpoint: bool) -> Result<(), Box<dyn Error>> {
    match has_endpoint {
        true => allow_only_switchboard()?,
        false => answer_with(EPERM, &[SYS_socket, SYS_connect], Vec::new())?,
    }
    hide_unreviewed()?;
    answer_with(ENOSYS, ABSENT, Vec::new())?;
    // It takes room faster than the supervisor can look.
    answer_with(EOPNOTSUPP, &[SYS_fallocate], Vec::new())?;
    answer_with(0, IGNORED, IGNORED_MODES.to_vec())?;
    if !signals_are_scoped {
        answer_with(EPERM, SIGNALS, SET_OWNER.map(|(call, request)| (call, (1, Eq, request))).into())?;
    }
    answer_with(EPERM, REFUSED, refused_with_arguments())
}
