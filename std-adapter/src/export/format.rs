//! The output formats and their names.

/// An output format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `op_summary` and the other tables.
    Csv,
    /// `msprof`, `step_trace` and `msprof_tx`, in Chrome's JSON trace format.
    Timeline,
    /// msprof's SQLite database.
    #[cfg(feature = "sqlite")]
    Database,
    /// The tables of [`Format::Csv`], as arrays of JSON objects.
    Json,
    /// The timeline in Perfetto's protobuf format.
    Perfetto,
    /// The tables, as one data set for all ranks.
    #[cfg(feature = "parquet")]
    Parquet,
}

impl Format {
    /// The formats that msprof writes.
    pub const DEFAULT: &[Self] = &[
        Self::Csv,
        Self::Timeline,
        #[cfg(feature = "sqlite")]
        Self::Database,
    ];

    /// Every format of this build.
    pub const ALL: &[Self] = &[
        Self::Csv,
        Self::Timeline,
        #[cfg(feature = "sqlite")]
        Self::Database,
        Self::Json,
        Self::Perfetto,
        #[cfg(feature = "parquet")]
        Self::Parquet,
    ];

    /// Returns the name that the command line uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Timeline => "timeline",
            #[cfg(feature = "sqlite")]
            Self::Database => "db",
            Self::Json => "json",
            Self::Perfetto => "perfetto",
            #[cfg(feature = "parquet")]
            Self::Parquet => "parquet",
        }
    }

    /// Returns the format whose name is `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.name() == name)
    }
}
