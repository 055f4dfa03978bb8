//! Measures what the host did, and how much of the devices' time that cost.

mod calls;
mod latency;
mod measurement;
mod overhead;
mod records;
mod summary;
mod torch_ops;

pub use self::calls::HostCallTotal;
pub use self::latency::{LatencyPercentiles, LaunchLatency};
pub use self::measurement::OverheadCost;
pub(crate) use self::measurement::{DeviceContext, HostMeasurement, ProcessMeasurement};
pub use self::overhead::HostOverhead;
pub(crate) use self::records::{HostActivity, HostRecords};
pub use self::summary::HostSummary;
