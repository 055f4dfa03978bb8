//! Samples the events in the compressed packets of a Perfetto trace.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use flate2::read::ZlibDecoder;
use prost::Message;

use super::{ContentSample, NANOS_PER_MICRO};

/// The first byte of each packet: field 1, length-delimited.
const PACKET_KEY: u8 = 0x0a;
const MAX_VARINT_SIZE: u64 = 10;
const MAX_PACKET_SIZE: u64 = 1 << 28;

/// The fields of Perfetto's `TracePacket` that a sample needs.
#[derive(Message)]
struct SampledPacket {
    #[prost(message, optional, tag = "6")]
    clock_snapshot: Option<()>,
    /// Relative to the previous packet's, or to 0 after a clock snapshot.
    #[prost(uint64, tag = "8")]
    timestamp: u64,
    #[prost(message, optional, tag = "11")]
    event: Option<()>,
    #[prost(bytes = "vec", tag = "50")]
    compressed_packets: Vec<u8>,
}

pub(super) fn sample_trace(file: File, sample: &mut ContentSample) -> io::Result<()> {
    let mut reader = BufReader::new(file);
    let mut buffer = Vec::new();
    let mut time_ns = 0u64;
    while let Some(chunk) = read_packet(&mut reader, &mut buffer)? {
        let mut chunk_reader = BufReader::new(ZlibDecoder::new(&chunk.compressed_packets[..]));
        while let Some(packet) = read_packet(&mut chunk_reader, &mut buffer)? {
            if packet.clock_snapshot.is_some() {
                time_ns = 0;
            }
            time_ns = time_ns.wrapping_add(packet.timestamp);
            if packet.event.is_some() {
                if !sample.try_add_record() {
                    return Ok(());
                }
                sample.add_time(time_ns / NANOS_PER_MICRO);
            }
        }
    }
    Ok(())
}

/// Returns `None` unless a packet follows.
fn read_packet(
    reader: &mut impl BufRead,
    buffer: &mut Vec<u8>,
) -> io::Result<Option<SampledPacket>> {
    if reader.by_ref().bytes().next().transpose()? != Some(PACKET_KEY) {
        return Ok(None);
    }
    buffer.clear();
    for byte in reader.by_ref().take(MAX_VARINT_SIZE).bytes() {
        buffer.push(byte?);
        // The last byte of a varint has no high bit.
        if buffer.last().is_some_and(u8::is_ascii) {
            break;
        }
    }
    let size = prost::decode_length_delimiter(&buffer[..]).map_err(io::Error::other)? as u64;
    buffer.clear();
    reader.take(size.min(MAX_PACKET_SIZE)).read_to_end(buffer)?;
    SampledPacket::decode(&buffer[..]).map(Some).map_err(io::Error::other)
}
