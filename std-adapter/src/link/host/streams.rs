//! Reads which streams belong to an HCCL communicator or to a logical stream.

use ascprof_core::record::capture::LogicStream;
use ascprof_core::record::kfc::Communicator;

use super::captures::CapturedStreamPair;
use crate::base::Result;
use crate::base::damage::Losses;
use crate::dump::{Records, Side};
use crate::link::names::NameResolver;
use crate::model::{Group, Streams};
use crate::source::host;

/// The maximum stream count of one communicator. Real communicators have a few dozen.
const MAX_GROUP_STREAMS: usize = 256;

pub(super) fn read_stream_roles(
    directory: &Side,
    captured_streams: &[CapturedStreamPair],
    names: &mut NameResolver,
    damage: &Losses,
) -> Result<Streams> {
    let mut roles = Streams::default();
    for record in Records::<LogicStream>::read(directory, &host::LOGIC_STREAMS, damage)?.iter() {
        for stream in record.physical().iter().filter_map(|id| u16::try_from(id.get()).ok()) {
            roles.logical.entry(stream).or_insert(record.logical.get());
        }
    }
    for record in Records::<Communicator>::read(directory, &host::COMMUNICATORS, damage)?.iter() {
        let hash = record.group.get();
        let group = Group { hash, name: names.resolve_hash(hash) };
        roles.servers.insert(record.server_stream.get() as u16, group);
        let group_streams = roles.of_group.entry(hash).or_default();
        for stream in record.streams().iter().map(|id| id.get() as u16) {
            if group_streams.len() < MAX_GROUP_STREAMS && !group_streams.contains(&stream) {
                group_streams.push(stream);
            }
        }
    }
    for pair in captured_streams {
        if let Some(&group) = roles.servers.get(&pair.original_stream) {
            roles.servers.insert(pair.graph_stream, group);
        }
    }
    Ok(roles)
}
