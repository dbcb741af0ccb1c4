//! What each system call is for, and how it names its file.

use crate::live::bpf::abi::types::call_shape as Shape;
use crate::model::Call;

/// libc has no name for it on arm64.
#[cfg(target_arch = "aarch64")]
#[expect(non_upper_case_globals, reason = "libc names the others so")]
const SYS_sendfile: libc::c_long = 71;

#[expect(non_upper_case_globals, reason = "libc names them")]
pub fn family(number: libc::c_long, second_argument: libc::c_int) -> Call {
    use libc::*;
    match number {
        SYS_futex | SYS_futex_waitv => Call::Futex,
        SYS_nanosleep | SYS_clock_nanosleep => Call::Sleep,
        SYS_ppoll | SYS_pselect6 | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_uring_enter => {
            Call::Poll
        }
        #[cfg(target_arch = "x86_64")]
        SYS_poll | SYS_select | SYS_epoll_wait => Call::Poll,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_recvfrom
        | SYS_recvmsg | SYS_recvmmsg => Call::Read,
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendto
        | SYS_sendmsg | SYS_sendmmsg | SYS_sendfile => Call::Write,
        SYS_accept | SYS_accept4 => Call::Accept,
        SYS_connect => Call::Connect,
        SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync => Call::Sync,
        SYS_flock => Call::FileLock,
        SYS_fcntl if [F_SETLKW, F_OFD_SETLKW].contains(&second_argument) => Call::FileLock,
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => Call::Child,
        #[cfg(target_arch = "x86_64")]
        SYS_vfork => Call::Child,
        SYS_rt_sigtimedwait | SYS_rt_sigsuspend => Call::Signal,
        #[cfg(target_arch = "x86_64")]
        SYS_pause => Call::Signal,
        _ => Call::Other,
    }
}

/// The table `call_shapes` of bpf/config.h.
pub fn shapes<const N: usize>() -> [u8; N] {
    std::array::from_fn(|number| shape(number as libc::c_long).0 as u8)
}

#[expect(non_upper_case_globals, reason = "libc names them")]
fn shape(number: libc::c_long) -> Shape {
    use libc::*;
    match number {
        SYS_epoll_pwait | SYS_epoll_pwait2 => Shape::SHAPE_EPOLL,
        SYS_ppoll => Shape::SHAPE_POLL_ARRAY,
        SYS_pselect6 => Shape::SHAPE_SELECT_SET,
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait => Shape::SHAPE_EPOLL,
        #[cfg(target_arch = "x86_64")]
        SYS_poll => Shape::SHAPE_POLL_ARRAY,
        #[cfg(target_arch = "x86_64")]
        SYS_select => Shape::SHAPE_SELECT_SET,
        SYS_fsync | SYS_fdatasync | SYS_syncfs | SYS_fcntl => Shape::SHAPE_DESCRIPTOR,
        _ => match family(number, 0) {
            Call::Write => Shape::SHAPE_WRITE,
            Call::Read | Call::Accept | Call::Connect | Call::FileLock => Shape::SHAPE_DESCRIPTOR,
            _ => Shape::SHAPE_NONE,
        },
    }
}
