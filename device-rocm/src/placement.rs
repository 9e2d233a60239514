//! Which physical pages back the process memory that GPUs map, or that holds their code.
//!
//! All of it is advice. A kernel without huge pages or NUMA refuses it, and so does the seccomp
//! filter of most containers.

use libc::{c_int, c_ulong};

use crate::mapping::{LARGE_PAGE, Mapping, PAGE};
use crate::topology::Node;

/// The NUMA node that pages should come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The machine has only one node.
    Anywhere,
    /// This node, while it has room.
    Node(u32),
    /// The calling thread's node.
    Local,
}

impl Placement {
    /// The best place for memory that these GPUs use.
    pub fn near<'a>(gpus: impl IntoIterator<Item = &'a Node>) -> Self {
        let mut nodes = gpus.into_iter().filter_map(|gpu| gpu.numa_node);
        match nodes.next() {
            None => Self::Anywhere,
            Some(first) if first < c_ulong::BITS && nodes.all(|node| node == first) => {
                Self::Node(first)
            }
            Some(_) => Self::Local,
        }
    }
}

/// Asks for huge pages (`MADV_HUGEPAGE`) on the right node (`mbind`), before any is touched.
///
/// A range with a policy of its own is also left alone by automatic NUMA balancing
/// (`vma_policy_mof`). Balancing unmaps pages to see who uses them, and KFD would stop the
/// process's queues each time.
pub(crate) fn prepare(range: &Mapping, placement: Placement) {
    if range.size() >= LARGE_PAGE {
        range.prefer_huge_pages();
    }
    let (mode, nodes): (c_int, c_ulong) = match placement {
        Placement::Anywhere => return,
        Placement::Node(node) => (libc::MPOL_PREFERRED, 1 << node),
        Placement::Local => (libc::MPOL_LOCAL, 0),
    };
    // A policy that the user has set, as with numactl, takes precedence.
    if policy(0, 0) != Some(libc::MPOL_DEFAULT) {
        return;
    }
    // `mbind` reads one bit less of the mask than its `maxnode` argument says.
    let bits = c_ulong::from(c_ulong::BITS + 1);
    // SAFETY: the kernel only reads `nodes`, and a policy changes no byte. glibc has no wrapper.
    unsafe {
        libc::syscall(
            libc::SYS_mbind,
            range.address(),
            range.size(),
            mode,
            &raw const nodes,
            bits,
            0,
        )
    };
}

/// Asks for huge pages for a large vector that is about to be filled. Its page faults would otherwise
/// cost more than the filling.
pub fn prefer_huge_pages(bytes: &mut Vec<u8>) {
    // From this size on, glibc gives each allocation a mapping of its own.
    const LARGE: usize = 32 << 20;
    if bytes.capacity() < LARGE {
        return;
    }
    // The advice covers the allocator's header too. Otherwise it would split the mapping, which
    // `realloc` could then no longer move without a copy.
    let start = bytes.as_mut_ptr().map_addr(|at| at & !(PAGE as usize - 1));
    let length = bytes.as_ptr().addr() + bytes.capacity() - start.addr();
    // SAFETY: the advice changes no byte.
    unsafe { libc::madvise(start.cast(), length, libc::MADV_HUGEPAGE) };
}

/// The mode that `get_mempolicy` returns. With no flags it is the calling thread's.
fn policy(address: u64, flags: c_ulong) -> Option<c_int> {
    let mut mode: c_int = 0;
    let no_nodes = std::ptr::null_mut::<c_ulong>();
    // SAFETY: the kernel writes only `mode`.
    let status = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut mode,
            no_nodes,
            0u64,
            address,
            flags,
        )
    };
    (status == 0).then_some(mode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_goes_to_the_node_that_its_gpus_share() {
        let near = |numa_nodes: &[Option<u32>]| {
            let mut gpus = vec![Node::default(); numa_nodes.len()];
            gpus.iter_mut()
                .zip(numa_nodes)
                .for_each(|(gpu, &node)| gpu.numa_node = node);
            Placement::near(&gpus)
        };
        assert_eq!(near(&[None, None]), Placement::Anywhere);
        assert_eq!(near(&[Some(1), Some(1)]), Placement::Node(1));
        assert_eq!(near(&[Some(0), Some(1)]), Placement::Local);
    }

    #[test]
    fn a_large_range_gets_the_advice_that_this_kernel_takes() {
        const MPOL_F_ADDR: c_ulong = 2;
        let range = Mapping::anonymous_shared(LARGE_PAGE, LARGE_PAGE).unwrap();
        prepare(&range, Placement::Node(0));

        let smaps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let start = format!("{:x}-", range.address());
        let mut lines = smaps.lines().skip_while(|line| !line.starts_with(&start));
        let flags = lines.find(|line| line.starts_with("VmFlags:")).unwrap();
        let has_huge_pages = std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists();
        assert_eq!(flags.contains(" hg"), has_huge_pages, "{flags}");
        if policy(0, 0) == Some(libc::MPOL_DEFAULT) {
            assert_eq!(
                policy(range.address(), MPOL_F_ADDR),
                Some(libc::MPOL_PREFERRED)
            );
        }
    }
}
