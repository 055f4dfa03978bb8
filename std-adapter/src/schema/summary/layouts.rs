//! The names and column indices of msprof's tables from which `torch` derives tables.
//!
//! They are here because `auxiliary` declares the memory tables, and `torch` must not import it.

pub(crate) mod op_summary {
    pub const TABLE_NAME: &str = "op_summary";
    pub const DEVICE_ID: usize = 0;
    pub const OP_NAME: usize = 4;
    pub const OP_TYPE: usize = 5;
    pub const TASK_TYPE: usize = 7;
    pub const START_TIME: usize = 8;
    pub const DURATION: usize = 9;
    pub const WAIT_TIME: usize = 10;
}

pub(crate) mod npu_mem {
    pub const TABLE_NAME: &str = "npu_mem";
    pub const DEVICE_ID: usize = 0;
    pub const OWNER: usize = 1;
    pub const TOTAL_KILOBYTES: usize = 4;
    pub const TIMESTAMP: usize = 5;
    /// The value of the `OWNER` column for the memory of the profiled process.
    pub const APPLICATION_OWNER: &str = "APP";
}

pub(crate) mod npu_module_mem {
    pub const TABLE_NAME: &str = "npu_module_mem";
    pub const RESERVED_KILOBYTES: usize = 3;
}
