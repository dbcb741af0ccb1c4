//! The offsets of the fields that are read. Each comment gives the field's name in Go's source.

use super::types::Types;

pub struct Layout {
    pub goroutine: GoroutineLayout,
    pub channel: Option<ChannelLayout>,
    /// A program without the package `net` has none.
    pub socket: Option<SocketLayout>,
    pub request: Option<RequestLayout>,
}

/// `runtime.g`, which begins with the bounds of its stack.
pub struct GoroutineLayout {
    /// `m`
    pub thread: u64,
    /// `sched.sp`, `sched.pc`, `sched.lr` and `sched.g`
    pub saved_sp: u64,
    pub saved_pc: u64,
    pub saved_link: u64,
    pub saved_self: u64,
    /// `syscallsp` and `syscallpc`
    pub call_sp: u64,
    pub call_pc: u64,
    /// `atomicstatus`
    pub status: u64,
    /// `goid`
    pub id: u64,
    /// `trackingSeq`, a byte that counts how often the goroutine has stopped running.
    pub stops: u64,
    /// `startpc`
    pub entry: u64,
    /// `waiting`
    pub first_waiter: u64,
}

/// `runtime.sudog`, which is a goroutine's place in a queue of waiters, and `runtime.hchan`.
pub struct ChannelLayout {
    /// `g`, `waitlink` and `c`
    pub waiter_goroutine: u64,
    pub waiter_next: u64,
    pub waiter_channel: u64,
    /// `dataqsiz`
    pub capacity: u64,
    /// `recvq` and `sendq`. Each points to its first waiter, and then to its last.
    pub receivers: u64,
    pub senders: u64,
}

/// `net.netFD`
pub struct SocketLayout {
    /// `family`
    pub family: u64,
    /// `isConnected`, which only dialling sets.
    pub is_dialled: u64,
    /// `raddr`
    pub remote: u64,
}

/// `http.Request` and `url.URL`
pub struct RequestLayout {
    /// `URL`
    pub url: u64,
    /// `Host`
    pub url_host: u64,
}

impl Layout {
    pub fn read(types: &Types) -> Option<Self> {
        Some(Self {
            goroutine: GoroutineLayout::read(types)?,
            channel: ChannelLayout::read(types),
            socket: SocketLayout::read(types),
            request: RequestLayout::read(types),
        })
    }
}

impl GoroutineLayout {
    fn read(types: &Types) -> Option<Self> {
        let g = types.find("runtime.g", "goid")?;
        // Before Go 1.19, offsets were stored doubled.
        if g.offset_of("stack")? != 0 || g.offset_of("stackguard0")? != 16 {
            return None;
        }
        let saved = types.struct_of(&g, "sched")?;
        let in_saved = |name| Some(g.offset_of("sched")? + saved.offset_of(name)?);
        Some(Self {
            thread: g.offset_of("m")?,
            saved_sp: in_saved("sp")?,
            saved_pc: in_saved("pc")?,
            saved_link: in_saved("lr")?,
            saved_self: in_saved("g")?,
            call_sp: g.offset_of("syscallsp")?,
            call_pc: g.offset_of("syscallpc")?,
            status: g.offset_of("atomicstatus")?,
            id: g.offset_of("goid")?,
            stops: g.offset_of("trackingSeq")?,
            entry: g.offset_of("startpc")?,
            first_waiter: g.offset_of("waiting")?,
        })
    }

    /// The number of bytes that hold all of these fields.
    pub fn bytes(&self) -> usize {
        let saved = [self.saved_sp, self.saved_pc, self.saved_link, self.saved_self];
        let own = [self.thread, self.call_sp, self.call_pc, self.status, self.id, self.stops];
        let all = saved.into_iter().chain(own).chain([self.entry, self.first_waiter]);
        all.max().unwrap_or_default() as usize + 8
    }
}

impl ChannelLayout {
    fn read(types: &Types) -> Option<Self> {
        let waiter = types.find("runtime.sudog", "waitlink")?;
        let channel = types.find("runtime.hchan", "dataqsiz")?;
        Some(Self {
            waiter_goroutine: waiter.offset_of("g")?,
            waiter_next: waiter.offset_of("waitlink")?,
            waiter_channel: waiter.offset_of("c")?,
            capacity: channel.offset_of("dataqsiz")?,
            receivers: channel.offset_of("recvq")?,
            senders: channel.offset_of("sendq")?,
        })
    }
}

impl SocketLayout {
    fn read(types: &Types) -> Option<Self> {
        let socket = types.find("net.netFD", "isConnected")?;
        Some(Self {
            family: socket.offset_of("family")?,
            is_dialled: socket.offset_of("isConnected")?,
            remote: socket.offset_of("raddr")?,
        })
    }
}

impl RequestLayout {
    fn read(types: &Types) -> Option<Self> {
        let request = types.find("http.Request", "RequestURI")?;
        let url = types.struct_of(&request, "URL")?;
        Some(Self { url: request.offset_of("URL")?, url_host: url.offset_of("Host")? })
    }
}
