//! GPUs and host memory: who has which device, what it reads, and each row's share.

mod claim;
mod host;
mod monitor;
mod nvml;
mod shares;
mod usage;

pub use self::claim::{Claim, ClaimError, Node};
pub use self::monitor::Monitor;
pub use self::nvml::{Driver, Gpu, Reading};
pub(crate) use self::usage::{DeviceMeter, DeviceUsage};
