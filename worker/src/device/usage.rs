//! What one row has used of the devices.

use std::time::Duration;

use rtin_core::metric::{self, Metric, Metrics};
use serde_json::{Value, json};

use super::Monitor;

const LONGEST_SETTLING: Duration = Duration::from_secs(1);
const METHOD: &str = "NVML, whole device; energy and time are shared among calls in flight";

pub struct DeviceMeter<'a> {
    monitor: &'a Monitor,
    row: u64,
    /// The row's devices, each with the number of its memory reading when the row began.
    devices: Vec<(usize, u64)>,
    first_host_reading: u64,
}

/// A call in flight.
pub struct Busy<'a> {
    devices_used: &'a DeviceMeter<'a>,
    devices: &'a [usize],
}

pub struct DeviceUsage {
    pub metrics: Metrics,
    /// By device.
    pub seconds: Vec<(usize, f64)>,
    /// Which GPUs were read, how, and why a figure is null.
    pub details: Option<Value>,
}

impl Monitor {
    pub(crate) fn open_meter(&self, mut devices: Vec<usize>) -> DeviceMeter<'_> {
        devices.sort_unstable();
        devices.dedup();
        let mut gauges = self.gauges();
        gauges.rows_begun += 1;
        let devices = devices.into_iter().map(|device| (device, gauges.devices[device].memory.latest())).collect();
        DeviceMeter { monitor: self, row: gauges.rows_begun, devices, first_host_reading: gauges.host.latest() }
    }
}

impl DeviceMeter<'_> {
    pub fn busy<'a>(&'a self, devices: &'a [usize]) -> Busy<'a> {
        for device in devices {
            self.monitor.gauges().devices[*device].shares.on_call_began(self.row, self.monitor.began.elapsed());
        }
        Busy { devices_used: self, devices }
    }

    /// The energy of the row's last moments shows only when the counter next moves.
    async fn settle(&self) {
        loop {
            let sampled = self.monitor.sampled.notified();
            if self.devices.iter().all(|(device, _)| self.monitor.gauges().devices[*device].shares.is_settled(self.row))
            {
                return;
            }
            sampled.await;
        }
    }

    pub async fn close(self) -> DeviceUsage {
        if !self.devices.is_empty() {
            let _ = tokio::time::timeout(LONGEST_SETTLING, self.settle()).await;
        }
        let mut gauges = self.monitor.gauges();
        let host = gauges
            .host
            .since(self.first_host_reading)
            .map(|bytes| (metric::PEAK_HOST_BYTES.to_owned(), Metric::Count(bytes)));
        let mut device_usage = DeviceUsage { metrics: host.into_iter().collect(), seconds: Vec::new(), details: None };
        if self.devices.is_empty() {
            return device_usage;
        }
        let (mut energy, mut memory, mut uuids) = (Ok(0), Ok(0), Vec::new());
        let add = |sum: Result<u64, &'static str>, more: Result<u64, &'static str>| Ok(sum?.saturating_add(more?));
        for (position, first_reading) in &self.devices {
            let device = &mut gauges.devices[*position];
            let (time, millijoules) = device.shares.take(self.row);
            let doubt = device.doubt.filter(|(number, _)| number >= first_reading).map(|(_, why)| why);
            memory = add(memory, doubt.map_or(Ok(device.memory.since(*first_reading).unwrap_or(0)), Err));
            energy = add(energy, millijoules);
            device_usage.seconds.push((*position, time.as_secs_f64()));
            uuids.extend(device.held.gpu.as_ref().map(|gpu| gpu.uuid.clone()));
        }
        let mut details = json!({"method": METHOD, "uuids": uuids});
        for (name, figure) in [
            (metric::PEAK_VRAM_BYTES, memory.map(Metric::Count)),
            (metric::ENERGY, energy.map(|millijoules| Metric::Real(millijoules as f64 / 1000.0))),
            (metric::GPU_SECONDS, Ok(Metric::Real(device_usage.seconds.iter().map(|(_, seconds)| seconds).sum()))),
        ] {
            let figure = figure.unwrap_or_else(|why| {
                details["unmeasured"][name] = why.into();
                Metric::Unknown(why.to_owned())
            });
            device_usage.metrics.insert(name.to_owned(), figure);
        }
        DeviceUsage { details: Some(details), ..device_usage }
    }
}

impl Drop for DeviceMeter<'_> {
    fn drop(&mut self) {
        for (device, _) in &self.devices {
            let _ = self.monitor.gauges().devices[*device].shares.take(self.row);
        }
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let DeviceMeter { monitor, row, .. } = self.devices_used;
        for device in self.devices {
            monitor.gauges().devices[*device].shares.on_call_ended(*row, monitor.began.elapsed());
        }
    }
}
