//! The two dictionaries that map the hashes and type codes in host records to strings.

use std::collections::BTreeMap;

use ascprof_core::code::ReportLevel;

/// The type codes that are the same in every real dump.
#[rustfmt::skip]
const FIXED_TYPES: &[(ReportLevel, &[(&str, u32)])] = &[
    (ReportLevel::RUNTIME, &[("memcpy_info", 801), ("task_track", 802), ("expand_stream_spec", 804)]),
    (ReportLevel::HCCL, &[("hccl_info", 0), ("context_id_info", 4), ("master", 0x10001), ("slave", 0x10002)]),
    (ReportLevel::NODE, &[("node_basic_info", 0), ("tensor_info", 1), ("context_id_info", 4), ("launch", 5),
                    ("node_attr_info", 9), ("hccl_op_info", 10), ("step_info", 0x10006)]),
    (ReportLevel::MODEL, &[("graph_id_map", 0), ("ModelExecute", 1), ("ModelLoad", 2)]),
    (ReportLevel::TX, &[("msproftx", 0)]),
];

/// The contents of `hash_dic` and `type_info_dic`. They contain only the interned entries.
#[derive(Default)]
pub struct Dictionaries {
    hashes: BTreeMap<u64, String>,
    /// Type code and name, keyed by level and name hash.
    types: BTreeMap<(ReportLevel, u64), (u32, String)>,
}

impl Dictionaries {
    /// Interns `text` in `hash_dic` and returns its key. An empty `text` has key 0 (no name).
    pub fn intern_string(&mut self, text: &str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        let key = hash_fnv1a(text);
        self.hashes.entry(key).or_insert_with(|| text.into());
        key
    }

    /// Interns `name` in `type_info_dic` and returns its fixed code, or else a sequential one.
    pub fn intern_type(&mut self, level: ReportLevel, name: &str) -> u32 {
        let type_count = self.types.len() as u32;
        let entry = self.types.entry((level, hash_fnv1a(name)));
        let (code, _) =
            entry.or_insert_with(|| (allocate_type_code(level, name, type_count), name.into()));
        *code
    }

    /// Assigns `code` to `name`, unless `name` already has a code at `level`.
    pub fn define_type(&mut self, level: ReportLevel, code: u32, name: &str) {
        self.types.entry((level, hash_fnv1a(name))).or_insert_with(|| (code, name.into()));
    }

    pub(super) fn format_hash_dictionary(&self) -> String {
        self.hashes.iter().map(|(key, text)| format!("{key}:{text}\n")).collect()
    }

    pub(super) fn format_type_dictionary(&self) -> String {
        let entries = self.types.iter();
        entries.map(|((level, _), (code, name))| format!("{}_{code}:{name}\n", level.0)).collect()
    }
}

fn allocate_type_code(level: ReportLevel, name: &str, type_count: u32) -> u32 {
    for &(fixed_level, types) in FIXED_TYPES {
        for &(fixed_name, code) in types {
            if fixed_level == level && fixed_name == name {
                return code;
            }
        }
    }
    // At ACL level, the high 16 bits identify the API family.
    let base_code = match level {
        ReportLevel::ACL if name.starts_with("aclnn") => 0x50000,
        ReportLevel::ACL if name.starts_with("Hccl") => 0x70000,
        ReportLevel::ACL => 0x30000,
        _ => 1000,
    };
    base_code + type_count
}

/// Readers only look keys up, so any stable hash function is sufficient.
pub(super) fn hash_fnv1a(text: &str) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;
    text.bytes().fold(OFFSET_BASIS, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME))
}
