//! The standard `process_*` metrics, read from `/proc`. Systems without `/proc` have none.

use std::{fmt, fs};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

/// The unit of times in `/proc`, which Linux fixes for user space.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Debug)]
pub struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let stat = read("/proc/self/stat");
        let status = read("/proc/self/status");
        let limits = read("/proc/self/limits");
        // Fields are numbered as in proc(5). The second is the program's name, which may hold spaces.
        let seconds = |field: usize| {
            let ticks: f64 = stat.rsplit_once(')')?.1.split_whitespace().nth(field - 3)?.parse().ok()?;
            Some(ticks / TICKS_PER_SECOND)
        };
        if let Some((user, system)) = seconds(14).zip(seconds(15)) {
            encoder
                .encode_descriptor("process_cpu_seconds", "CPU time used.", None, MetricType::Counter)?
                .encode_counter::<prometheus_client::encoding::NoLabelSet, _, f64>(&(user + system), None)?;
        }
        let started = after(&read("/proc/stat"), "btime").zip(seconds(22)).map(|(boot, since)| boot + since);
        let open = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
        let bytes = |label| after(&status, label).map(|kib| kib * 1024.0);
        let address_space = after(&limits, "Max address space").or(started.map(|_| u64::MAX as f64));
        for (name, help, value) in [
            ("process_start_time_seconds", "When the process started.", started),
            ("process_resident_memory_bytes", "Resident memory.", bytes("VmRSS:")),
            ("process_virtual_memory_bytes", "Virtual memory.", bytes("VmSize:")),
            ("process_virtual_memory_max_bytes", "Limit on virtual memory.", address_space),
            ("process_open_fds", "Open files.", open),
            ("process_max_fds", "Limit on open files.", after(&limits, "Max open files")),
        ] {
            if let Some(value) = value {
                encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}

/// The number that follows `label` at the start of a line.
fn after(text: &str, label: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
