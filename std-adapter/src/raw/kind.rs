//! The kinds of record that can be read.

use std::str::FromStr;

macro_rules! kinds {
    ($($kind:ident $name:literal $description:literal,)*) => {
        /// The kind of record that a [`Reader`](super::Reader) yields.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = $description] $kind,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The value of `--kind` on the command line.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// A one-line description.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$kind => $description,)*
                }
            }
        }
    };
}

kinds! {
    Kernels "kernels" "Kernels on cube and vector cores, with name, duration and metrics",
    Logs "logs" "Starts and ends of device tasks",
    Counters "counters" "Raw core counters of kernels and blocks",
    Samples "samples" "Raw core counters from sample-based collection",
    L2 "l2" "Raw L2 cache counters of kernels",
    Steps "steps" "Step marks",
    Calls "calls" "The host's API calls",
    Launches "launches" "Tasks that the host launched",
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
            format!("unknown kind of record (known: {})", known.join(", "))
        })
    }
}
