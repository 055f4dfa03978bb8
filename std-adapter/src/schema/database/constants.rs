//! The tables that are the same in every database.

use ascprof_core::code::{CopyDirection, HcclDataType, Level, Link, MarkKind, Rdma, Transport};

use crate::table::{Table, table};

/// The CANN modules that report their use of memory.
#[rustfmt::skip]
pub(crate) const MODULES: &[(u32, &str)] = &[
    (0, "SLOG"), (1, "IDEDD"), (2, "SCC"), (3, "HCCL"), (4, "FMK"), (5, "CCU"), (6, "DVPP"),
    (7, "RUNTIME"), (8, "CCE"), (9, "HDC"), (10, "DRV"), (11, "NET"), (22, "DEVMM"), (23, "KERNEL"),
    (24, "LIBMEDIA"), (25, "CCECPU"), (27, "ROS"), (28, "HCCP"), (29, "ROCE"), (30, "TEFUSION"),
    (31, "PROFILING"), (32, "DP"), (33, "APP"), (34, "TS"), (35, "TSDUMP"), (36, "AICPU"),
    (37, "LP"), (38, "TDT"), (39, "FE"), (40, "MD"), (41, "MB"), (42, "ME"), (43, "IMU"),
    (44, "IMP"), (45, "GE"), (47, "CAMERA"), (48, "ASCENDCL"), (49, "TEEOS"), (50, "ISP"),
    (51, "SIS"), (52, "HSM"), (53, "DSS"), (54, "PROCMGR"), (55, "BBOX"), (56, "AIVECTOR"),
    (57, "TBE"), (58, "FV"), (60, "TUNE"), (61, "HSS"), (62, "FFTS"), (63, "OP"), (64, "UDF"),
    (65, "HICAID"), (66, "TSYNC"), (67, "AUDIO"), (68, "TPRT"), (69, "ASCENDCKERNEL"), (70, "ASYS"),
    (71, "ATRACE"), (72, "RTC"), (73, "SYSMONITOR"), (74, "AMP"), (75, "ADETECT"), (76, "MBUFF"),
    (77, "CUSTOM"),
];

const ACTIVITIES: &[(u32, &str)] = &[
    (0, "COMPUTE"),
    (1, "COMMUNICATION"),
    (2, "COMM_NOT_OVERLAP_COMP"),
    (3, "FREE"),
    (65535, "RESERVE"),
];

/// The version of msprof's schema that the database follows. MindStudio Insight depends on it.
const SCHEMA_VERSION: &[(&str, &str)] = &[
    ("SCHEMA_VERSION", "1.2.0"),
    ("SCHEMA_VERSION_MAJOR", "1"),
    ("SCHEMA_VERSION_MINOR", "2"),
    ("SCHEMA_VERSION_MICRO", "0"),
];

pub(super) fn declare_tables<'a>() -> Vec<Table<'a>> {
    let api_levels = Level::KNOWN.iter().filter(|(level, _)| *level <= Level::ACL);
    vec![
        table!("META_DATA", &(name, value) in SCHEMA_VERSION, {} "name": Text = name, "value": Text = value,),
        declare_enum_table("ENUM_API_TYPE", api_levels, |code| code.0.into()),
        declare_enum_table("ENUM_HCCL_DATA_TYPE", HcclDataType::KNOWN, |code| code.0.into()),
        declare_enum_table("ENUM_HCCL_LINK_TYPE", Link::KNOWN, |code| code.0.into()),
        declare_enum_table("ENUM_HCCL_RDMA_TYPE", Rdma::KNOWN, |code| code.0.into()),
        declare_enum_table("ENUM_HCCL_TRANSPORT_TYPE", Transport::KNOWN, |code| code.0.into()),
        declare_enum_table("ENUM_MEMCPY_OPERATION", CopyDirection::KNOWN, |code| code.0.into()),
        declare_enum_table("ENUM_MODULE", MODULES, |id| id),
        declare_enum_table("ENUM_MSTX_EVENT_TYPE", MarkKind::KNOWN, |code| code.0),
        declare_enum_table("ENUM_OVERLAP_ANALYSIS_TYPE", ACTIVITIES, |id| id),
    ]
}

fn declare_enum_table<'a, C: Copy + 'static>(
    table_name: &'static str,
    variants: impl IntoIterator<Item = &'static (C, &'static str)>,
    get_id: fn(C) -> u32,
) -> Table<'a> {
    let rows: Vec<_> = variants.into_iter().map(|&(code, name)| (get_id(code), name)).collect();
    table!(table_name, &(id, name) in rows, {} "id": Key = id, "name": Text = name,)
}
