//! What the functions of Go's runtime and libraries mean in a goroutine's stack.
//!
//! The runtime's own `waitreason` is numbered anew in each release, so the frames are asked instead.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its first argument is the semaphore on which locks and wait groups sleep.
    Semaphore,
    /// It only passes its arguments on to that.
    SemaphoreWrapper,
    /// A reader of a `RWMutex` calls it, as `RLock` itself is inlined.
    ReadLock,
    MutexLock,
    WriteLock,
    Unlock,
    WaitGroup,
    Condition,
    Sleep,
    Send,
    Receive,
    Select,
    /// It waits for the network poller.
    Poll,
    /// It writes to a socket or a pipe.
    FileWrite,
    Accept,
    Connect,
    /// Their first argument is a `*netFD`.
    SocketRead,
    SocketWrite,
    /// Its second argument is the HTTP request that it sends.
    RoundTrip,
    /// Its first argument is the pool from which it takes something.
    TakeSlot,
    /// It is in `database/sql`.
    Query,
    Collector,
    /// Its thread is in the kernel, or in C.
    SystemCall,
    /// A signal has made its caller seem to call it.
    Injected,
    None,
}

impl Role {
    pub fn of(function: &str) -> Self {
        // Go 1.24 moved the mutex to `internal/sync`.
        match function.strip_prefix("internal/").unwrap_or(function) {
            "runtime.semacquire1" => Self::Semaphore,
            "sync.runtime_SemacquireRWMutexR" | "sync.(*RWMutex).RLock" => Self::ReadLock,
            "sync.(*Mutex).lockSlow" | "sync.(*Mutex).Lock" => Self::MutexLock,
            "sync.(*RWMutex).Lock" => Self::WriteLock,
            "sync.(*Mutex).Unlock"
            | "sync.(*Mutex).unlockSlow"
            | "sync.(*RWMutex).Unlock"
            | "sync.(*RWMutex).RUnlock"
            | "sync.(*RWMutex).rUnlockSlow" => Self::Unlock,
            "sync.runtime_SemacquireMutex" | "sync.runtime_SemacquireRWMutex" => {
                Self::SemaphoreWrapper
            }
            "sync.(*WaitGroup).Wait" => Self::WaitGroup,
            "sync.runtime_notifyListWait" => Self::Condition,
            "time.Sleep" => Self::Sleep,
            "runtime.chansend" => Self::Send,
            "runtime.chanrecv" | "runtime.chanrecv1" | "runtime.chanrecv2" => Self::Receive,
            "runtime.selectgo" => Self::Select,
            "runtime.netpollblock" => Self::Poll,
            "poll.(*FD).Write" | "poll.(*FD).Writev" | "poll.SendFile" => Self::FileWrite,
            "net.(*netFD).accept" => Self::Accept,
            "net.(*netFD).connect" => Self::Connect,
            "net.(*netFD).Write" | "net.(*netFD).writeBuffers" => Self::SocketWrite,
            "net/http.(*Transport).roundTrip" => Self::RoundTrip,
            "database/sql.(*DB).conn" | "golang.org/x/sync/semaphore.(*Weighted).Acquire" => {
                Self::TakeSlot
            }
            "runtime.gcAssistAlloc" | "runtime.gcStart" | "runtime.gcMarkDone" => Self::Collector,
            "runtime.cgocall" | "runtime.futex" | "runtime.usleep" => Self::SystemCall,
            "runtime.asyncPreempt" | "runtime.sigpanic" => Self::Injected,
            "net.(*netFD).Read" => Self::SocketRead,
            name if name.starts_with("net.(*netFD).read") => Self::SocketRead,
            name if name.starts_with("database/sql.") => Self::Query,
            name if name.starts_with("syscall.") && name.contains("Syscall") => Self::SystemCall,
            _ => Self::None,
        }
    }
}
