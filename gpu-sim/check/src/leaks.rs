//! Reports the allocations that a process has left at its end.

use std::collections::HashMap;

use gpu_sim_hub::finding::{Finding, Kind};

use crate::allocations::{Allocation, Allocations, Call};
use crate::reports::describe_allocation;

/// One finding for each place that has made allocations which were never freed, the largest first.
pub fn leaks(allocations: &Allocations) -> Vec<Finding> {
    let mut by_call: HashMap<Call, Vec<Allocation>> = HashMap::new();
    for allocation in allocations.unfreed() {
        let same_call = by_call.entry(allocation.made.clone()).or_default();
        same_call.push(allocation);
    }
    let size = |leaked: &Allocation| leaked.addresses.end - leaked.addresses.start;
    let describe = |leaked: &Vec<Allocation>| Finding {
        count: leaked.len() as u64,
        leaked_bytes: Some(leaked.iter().map(size).sum()),
        allocation: Some(describe_allocation(&leaked[0])),
        ..Finding::new(Kind::Leak)
    };
    let mut findings: Vec<_> = by_call.values().map(describe).collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.leaked_bytes));
    findings
}
