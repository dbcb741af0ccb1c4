//! Gives back to the system what the allocator has kept of a burst.

/// glibc otherwise keeps freed memory that lies below any that is in use.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}
