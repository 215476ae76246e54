//! Byte strings that are longer than one message.

use std::ops::Deref;

use crate::WireError;
use crate::v1::Piece;

pub const PIECE_BYTES: usize = 1 << 20;

pub fn split(bytes: impl Deref<Target = [u8]>) -> impl Iterator<Item = Piece> {
    let count = bytes.len().div_ceil(PIECE_BYTES).max(1);
    (0..count).map(move |n| Piece {
        data: bytes[n * PIECE_BYTES..bytes.len().min((n + 1) * PIECE_BYTES)].to_vec(),
        last: n + 1 == count,
    })
}

pub struct Joiner {
    bytes: Vec<u8>,
    limit: usize,
}

impl Joiner {
    /// `limit` bounds each string.
    pub fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit }
    }

    /// Returns a string once its last piece has come.
    pub fn push(&mut self, piece: Piece) -> Result<Option<Vec<u8>>, WireError> {
        if self.bytes.len() + piece.data.len() > self.limit {
            return Err(WireError::TooLong(self.limit));
        }
        self.bytes.extend(piece.data);
        Ok(piece.last.then(|| std::mem::take(&mut self.bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_any_length_come_back_whole() {
        let strings = [0, 1, PIECE_BYTES, 2 * PIECE_BYTES + 1].map(|length| vec![length as u8; length]);
        let mut joiner = Joiner::new(3 * PIECE_BYTES);
        let pieces = strings.clone().into_iter().flat_map(split);
        assert!(pieces.filter_map(|piece| joiner.push(piece).unwrap()).eq(strings));
        assert!(Joiner::new(1).push(Piece { data: vec![0; 2], last: true }).is_err());
    }
}
