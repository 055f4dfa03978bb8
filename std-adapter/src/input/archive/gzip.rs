//! Decompresses gzip streams.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

pub(super) const MAGIC: &[u8] = b"\x1f\x8b";

/// Decodes consecutive gzip members. Unlike flate2's `MultiGzDecoder`, it accepts the padding that
/// tar adds after them when it writes to a pipe.
pub(super) struct GzipReader<R>(Option<GzDecoder<R>>);

impl<R: BufRead> GzipReader<R> {
    pub fn new(reader: R) -> Self {
        Self(Some(GzDecoder::new(reader)))
    }
}

impl<R: BufRead> Read for GzipReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_next_member = decoder.get_mut().fill_buf()?.first() == MAGIC.first();
            let finished = self.0.take().filter(|_| has_next_member);
            self.0 = finished.map(|decoder| GzDecoder::new(decoder.into_inner()));
        }
        Ok(0)
    }
}
