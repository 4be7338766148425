//! Keeps the memory that glibc holds close to the memory that is in use, which is what the budget counts. With another
//! C library, these functions do nothing.

/// By default each thread gets a heap of its own, and each heap stays at its peak. Freed blocks of up to 32 MiB stay too.
pub fn configure() {
    // SAFETY: `mallopt` takes no pointer, and only sets thresholds, under the heap's lock.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, super::MIB as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * super::MIB as i32);
    }
}

/// Gives the free pages in the middle of the heap back. Small blocks have left those, and large ones cannot use them.
pub fn trim() {
    // SAFETY: `malloc_trim` takes no pointer, and touches only free memory, under the heap's lock.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    unsafe {
        libc::malloc_trim(0);
    }
}
