//! The memory budget, which all reconciles of the process share.
//!
//! Each reconcile has a [`Share`], and reserves memory in it before it reads, parses, renders, unpacks or merges. The
//! share grows while the [`Budget`] has room. If it has none, the reconcile stops and frees all that it holds, waits for
//! a larger share, and starts again. So nothing waits for memory while it holds some, and reconciles cannot
//! deadlock.

pub mod allocator;
mod background;
mod budget;
pub mod container;
mod share;
#[cfg(test)]
mod tests;

pub use background::{Background, SetAside};
pub use budget::{Budget, Size};
pub use share::{Reservation, Reserved, Share, Shortage, is_slow};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
