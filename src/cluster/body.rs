//! Collects the bytes of one reply, list item or watch event, within a limit and within the memory budget.

use bytes::Bytes;

use super::ApiError;
use crate::memory::{KIB, MIB, Reservation, Share};

/// etcd stores at most 1.5 MiB for an object by default, and escaping can make JSON six times as long as that.
pub const MAX_OBJECT: usize = 10 * MIB;
/// This much is part of what any connection costs. So ordinary objects always get through, and errors can be read.
const UNCOUNTED: usize = 32 * KIB;

pub struct Buffer {
    bytes: Vec<u8>,
    limit: usize,
    reservation: Reservation,
}

impl Buffer {
    pub fn new(limit: usize, memory: &Share) -> Self {
        Self { bytes: Vec::new(), limit, reservation: memory.reserve_nothing() }
    }

    /// Makes room for `length` bytes in all.
    pub fn expect(&mut self, length: usize) -> Result<(), ApiError> {
        if length > self.limit {
            return Err(ApiError::TooLarge { limit: self.limit });
        }
        if length > self.bytes.capacity() {
            let capacity = length.max(self.bytes.capacity() / 2 * 3).min(self.limit);
            self.reservation.resize(capacity.saturating_sub(UNCOUNTED))?;
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        Ok(())
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), ApiError> {
        self.expect(self.bytes.len() + chunk.len())?;
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    /// Calls `visit` with the bytes so far and `last` after them, and empties the buffer.
    pub fn finish_with<T>(&mut self, last: &[u8], visit: impl FnOnce(&[u8]) -> T) -> Result<T, ApiError> {
        if self.bytes.is_empty() {
            return Ok(visit(last));
        }
        self.push(last)?;
        let result = visit(&std::mem::take(&mut self.bytes));
        self.reservation.shrink_to(0);
        Ok(result)
    }

    /// For text whose memory is counted by its next owner.
    pub fn into_text(self) -> Result<String, ApiError> {
        String::from_utf8(self.bytes).map_err(|error| ApiError::Decode(error.to_string()))
    }

    /// The memory stays reserved until the last clone of the bytes is dropped.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Budget, Size};

    #[test]
    fn a_buffer_stops_at_its_limit_and_holds_its_memory_for_as_long_as_its_bytes() {
        let share = Share::new(&Budget::new(12 * MIB), Size::Large);
        let mut buffer = Buffer::new(MAX_OBJECT, &share);
        buffer.push(&vec![0; MAX_OBJECT]).unwrap();
        assert!(matches!(buffer.push(b"0"), Err(ApiError::TooLarge { limit: MAX_OBJECT })));
        let bytes = buffer.into_bytes();
        assert!(matches!(Buffer::new(MAX_OBJECT, &share).expect(4 * MIB), Err(ApiError::Memory(_))));
        drop(bytes);
        assert!(Buffer::new(MAX_OBJECT, &share).expect(4 * MIB).is_ok());
    }
}
