//! What Linux says about the host's processors, and KFD's topology does not.

use std::fs;
use std::path::Path;

use crate::topology::Cache;

/// The processors' model name, or nothing if Linux does not give one.
pub fn name() -> String {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let line = text.lines().find(|line| line.starts_with("model name"));
    line.and_then(|line| line.split_once(':'))
        .map_or_else(String::new, |(_, name)| name.trim().into())
}

/// The caches of the first processor that hold only data.
pub fn data_caches() -> Vec<Cache> {
    let mut caches = Vec::new();
    for index in 0.. {
        let directory = format!("/sys/devices/system/cpu/cpu0/cache/index{index}");
        let read = |name| fs::read_to_string(Path::new(&directory).join(name)).ok();
        let number = |name| read(name)?.trim().trim_end_matches('K').parse().ok();
        let Some(kind) = read("type") else { break };
        if kind.trim() == "Data" {
            caches.push(Cache {
                level: number("level").unwrap_or(1),
                size_kib: number("size").unwrap_or(0),
                line_size: number("coherency_line_size").unwrap_or(0),
            });
        }
    }
    caches
}
