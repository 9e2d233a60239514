//! The GPUs as KFD describes them in sysfs. Reading this opens no device, so a fork stays possible.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

// From `linux/kfd_sysfs.h`.
const HSA_MEM_HEAP_TYPE_FB_PUBLIC: u64 = 1;
const HSA_MEM_HEAP_TYPE_FB_PRIVATE: u64 = 2;
const HSA_IOLINK_TYPE_XGMI: u64 = 11;
const HSA_IOLINK_FLAGS_NON_COHERENT: u64 = 1 << 1;
const HSA_IOLINK_FLAGS_NO_ATOMICS_32_BIT: u64 = 1 << 2;
const HSA_IOLINK_FLAGS_NO_ATOMICS_64_BIT: u64 = 1 << 3;
const HSA_IOLINK_FLAGS_NO_PEER_TO_PEER_DMA: u64 = 1 << 4;
const HSA_CACHE_TYPE_INSTRUCTION: u64 = 1 << 1;
const HSA_CAP_WATCH_POINTS_TOTALBITS_MASK: u64 = 0x0000_0f00;
const HSA_CAP_WATCH_POINTS_TOTALBITS_SHIFT: u32 = 8;
const HSA_CAP_ASIC_REVISION_MASK: u64 = 0x03c0_0000;
const HSA_CAP_ASIC_REVISION_SHIFT: u32 = 22;
const HSA_CAP_SRAM_EDCSUPPORTED: u64 = 0x0400_0000;
const HSA_CAP_SVMAPI_SUPPORTED: u64 = 0x0800_0000;
const HSA_CAP_FLAGS_COHERENTHOSTACCESS: u64 = 0x1000_0000;
const HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED: u64 = 0x2000_0000;

/// The `gfx_target_version` of gfx1100.
const FIRST_VERSION_WITH_MES: u32 = 110_000;

/// One GPU.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// Its position in the topology, which links refer to.
    pub index: u32,
    /// The number by which KFD's ioctls name it.
    pub gpu_id: u32,
    /// The instruction set as decimal digits: 90010 is gfx90a.
    pub target_version: u32,
    /// N of `/dev/dri/renderDN`.
    pub render_minor: u32,
    /// The serial number, or 0.
    pub unique_id: u64,
    /// Shared by the GPUs that xGMI joins, or 0.
    pub hive_id: u64,
    /// The PCI device id.
    pub device_id: u32,
    /// The PCI address.
    pub pci: PciAddress,
    /// Compute units.
    pub compute_units: u32,
    /// SIMDs in each compute unit.
    pub simds_per_cu: u32,
    /// Compute dies (XCCs). The compute units and shader engines are totals over all of them.
    pub xccs: u32,
    /// Shader engines.
    pub shader_engines: u32,
    /// Waves that one SIMD can hold.
    pub waves_per_simd: u32,
    /// Waves of one compute unit that can use scratch at once.
    pub scratch_slots_per_cu: u32,
    /// The default number of lanes in a wave.
    pub wave_size: u32,
    /// Bytes of LDS that a workgroup can have.
    pub lds_size: u32,
    /// Global wave sync slots; 0 if the firmware has none.
    pub gws_count: u32,
    /// The compute queues that it runs at once, for all processes. With more it time-slices them.
    pub compute_queues: u32,
    /// Copy engines that reach the host.
    pub sdma_engines: u32,
    /// The highest shader clock.
    pub clock_mhz: u32,
    /// The control stack and context save sizes of a queue on one XCC, where the kernel states
    /// them.
    pub save_area: Option<(u32, u32)>,
    /// The GPU's own memory.
    pub vram: Vram,
    /// Whether the GPU's atomics reach host memory.
    pub host_atomics: bool,
    /// Whether xGMI rather than PCIe joins it to the CPU.
    pub host_xgmi: bool,
    /// The NUMA node that it is attached to, if the machine has several.
    pub numa_node: Option<u32>,
    /// Links to other nodes.
    pub links: Vec<Link>,
    /// Shader arrays in each shader engine.
    pub arrays_per_engine: u32,
    /// Copy engines that serve only xGMI.
    pub xgmi_sdma_engines: u32,
    /// The version of the command processor's firmware.
    pub firmware_version: u32,
    /// The version of the copy engines' firmware.
    pub sdma_firmware_version: u32,
    first_simd: u64,
    capability: u64,
    directory: PathBuf,
}

/// A GPU's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vram {
    /// Its size in bytes.
    pub size: u64,
    /// Whether the CPU can see all of it.
    pub large_bar: bool,
    /// The bus width in bits.
    pub width: u32,
    /// The highest memory clock.
    pub clock_mhz: u32,
}

/// The processors and the memory of one NUMA node.
#[derive(Clone, Debug)]
pub struct CpuNode {
    /// Its position in the topology, which is also Linux's number for the NUMA node.
    pub index: u32,
    /// Hardware threads.
    pub cores: u32,
    /// The highest clock.
    pub clock_mhz: u32,
    /// The bytes of memory.
    pub memory_size: u64,
    /// The memory's bus width in bits.
    pub memory_width: u32,
    /// The memory's highest clock.
    pub memory_clock_mhz: u32,
    /// Links to other nodes.
    pub links: Vec<Link>,
}

/// A cache that holds data.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    /// 1 for the one nearest to the processor.
    pub level: u32,
    /// Its size in KiB.
    pub size_kib: u32,
    /// The bytes in a line, or 0 if the kernel does not say.
    pub line_size: u32,
}

/// A direct path from a node to another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// The other node's index.
    pub to: u32,
    /// xGMI rather than PCIe.
    pub xgmi: bool,
    /// Whether atomics cross it.
    pub atomics: bool,
    /// Whether the GPU may read and write the other's memory across it.
    pub peer_dma: bool,
    /// Whether it keeps caches coherent.
    pub is_coherent: bool,
    /// Its `HSA_IOLINK_TYPE`.
    pub kind: u32,
    /// The distance, on the scale of NUMA's.
    pub weight: u32,
    /// The least and the most, in nanoseconds.
    pub latency: [u32; 2],
    /// The least and the most, in MB/s.
    pub bandwidth: [u32; 2],
}

/// Domain, bus, device and function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PciAddress(pub u32, pub u8, pub u8, pub u8);

impl std::fmt::Display for PciAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:04x}:{:02x}:{:02x}.{:x}",
            self.0, self.1, self.2, self.3
        )
    }
}

/// The GPUs that this process may see, in the kernel's order.
pub fn gpus() -> Result<Vec<Node>> {
    read_gpus(Path::new(NODES))
}

/// The CPU nodes, in the kernel's order.
pub fn cpus() -> Result<Vec<CpuNode>> {
    let mut cpus = Vec::new();
    for (index, directory) in numbered(Path::new(NODES)).unwrap_or_default() {
        // A GPU that a device cgroup hides cannot be read.
        let is_cpu = read(&directory.join("gpu_id")).is_ok_and(|id| id.trim() == "0");
        if !is_cpu {
            continue;
        }
        let own = Properties::read(&directory)?;
        let banks = Properties::read_all(&directory.join("mem_banks"))?;
        let of_first_bank = |name| banks.first().map_or(0, |bank| bank.get_u32(name));
        cpus.push(CpuNode {
            index,
            cores: own.get_u32("cpu_cores_count"),
            clock_mhz: own.get_u32("max_engine_clk_ccompute"),
            memory_size: banks.iter().map(|bank| bank.get("size_in_bytes")).sum(),
            memory_width: of_first_bank("width"),
            memory_clock_mhz: of_first_bank("mem_clk_max"),
            links: read_links(&directory)?,
        });
    }
    Ok(cpus)
}

fn read_links(node: &Path) -> Result<Vec<Link>> {
    let mut links = Properties::read_all(&node.join("io_links"))?;
    links.extend(Properties::read_all(&node.join("p2p_links"))?);
    Ok(links.iter().map(Link::from).collect())
}

fn read_gpus(root: &Path) -> Result<Vec<Node>> {
    let nodes = numbered(root).map_err(|source| Error::File {
        path: root.into(),
        source,
    })?;
    let mut cpus = Vec::new();
    let mut gpus = Vec::new();
    for (index, directory) in nodes {
        match Node::read(index, directory) {
            Ok(Some(gpu)) => gpus.push(gpu),
            Ok(None) => cpus.push(index),
            // A container's device cgroup hides GPUs this way.
            Err(error) if matches!(error.errno(), Some(libc::EPERM | libc::EACCES)) => {
                log::info!("{error}")
            }
            Err(error) => return Err(error),
        }
    }
    for gpu in &mut gpus {
        gpu.host_atomics = gpu
            .links
            .iter()
            .any(|link| cpus.contains(&link.to) && link.atomics);
        gpu.host_xgmi = gpu
            .links
            .iter()
            .any(|link| cpus.contains(&link.to) && link.xgmi);
        // KFD numbers its CPU nodes as Linux numbers NUMA nodes, and lists the direct link first.
        let nearest_cpu = gpu
            .links
            .iter()
            .map(|link| link.to)
            .find(|node| cpus.contains(node));
        gpu.numa_node = nearest_cpu.filter(|_| cpus.len() > 1);
    }
    Ok(gpus)
}

impl Node {
    /// Returns `None` for a CPU node.
    fn read(index: u32, directory: PathBuf) -> Result<Option<Self>> {
        let gpu_id = read(&directory.join("gpu_id"))?.trim().parse().unwrap_or(0);
        if gpu_id == 0 {
            return Ok(None);
        }
        let own = Properties::read(&directory)?;
        let banks = Properties::read_all(&directory.join("mem_banks"))?;
        let is_vram = |bank: &&Properties| {
            matches!(
                bank.get("heap_type"),
                HSA_MEM_HEAP_TYPE_FB_PUBLIC | HSA_MEM_HEAP_TYPE_FB_PRIVATE
            )
        };
        let vram = banks.iter().find(is_vram).map(|bank| Vram {
            size: bank.get("size_in_bytes"),
            large_bar: bank.get("heap_type") == HSA_MEM_HEAP_TYPE_FB_PUBLIC,
            width: bank.get_u32("width"),
            clock_mhz: bank.get_u32("mem_clk_max"),
        });
        // The bus is in bits 8 to 15, the device in 3 to 7 and the function in 0 to 2.
        let location = own.get_u32("location_id");
        let simds_per_cu = own.get_u32("simd_per_cu").max(1);
        Ok(Some(Self {
            index,
            gpu_id,
            target_version: own.get_u32("gfx_target_version"),
            render_minor: own.get_u32("drm_render_minor"),
            unique_id: own.get("unique_id"),
            hive_id: own.get("hive_id"),
            device_id: own.get_u32("device_id"),
            pci: PciAddress(
                own.get_u32("domain"),
                (location >> 8) as u8,
                location as u8 >> 3,
                location as u8 & 7,
            ),
            compute_units: own.get_u32("simd_count") / simds_per_cu,
            simds_per_cu,
            xccs: own.get_u32("num_xcc").max(1),
            shader_engines: (own.get_u32("array_count")
                / own.get_u32("simd_arrays_per_engine").max(1))
            .max(1),
            waves_per_simd: own.get_u32("max_waves_per_simd"),
            scratch_slots_per_cu: own.get_u32("max_slots_scratch_cu"),
            wave_size: own.get_u32("wave_front_size"),
            lds_size: own.get_u32("lds_size_in_kb") * 1024,
            gws_count: own.get_u32("num_gws"),
            compute_queues: own.get_u32("num_cp_queues"),
            sdma_engines: own.get_u32("num_sdma_engines"),
            clock_mhz: own.get_u32("max_engine_clk_fcompute"),
            save_area: Some((own.get_u32("ctl_stack_size"), own.get_u32("cwsr_size")))
                .filter(|sizes| sizes.1 != 0),
            vram: vram.unwrap_or_default(),
            host_atomics: false,
            host_xgmi: false,
            numa_node: None,
            links: read_links(&directory)?,
            arrays_per_engine: own.get_u32("simd_arrays_per_engine"),
            xgmi_sdma_engines: own.get_u32("num_sdma_xgmi_engines"),
            firmware_version: own.get_u32("fw_version"),
            sdma_firmware_version: own.get_u32("sdma_fw_version"),
            first_simd: own.get("simd_id_base"),
            capability: own.get("capability"),
            directory,
        }))
    }

    /// Whether the on-chip memories have ECC turned on.
    pub fn sram_ecc(&self) -> bool {
        self.capability & HSA_CAP_SRAM_EDCSUPPORTED != 0
    }

    /// Whether the kernel has shared virtual memory for this GPU.
    pub fn has_svm(&self) -> bool {
        self.capability & HSA_CAP_SVMAPI_SUPPORTED != 0
    }

    /// Whether the firmware can report a queue's errors to the runtime.
    pub fn reports_queue_errors(&self) -> bool {
        self.capability & HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED != 0
    }

    /// Whether the MES firmware schedules its queues, as from gfx11 on.
    pub fn has_mes(&self) -> bool {
        self.target_version >= FIRST_VERSION_WITH_MES
    }

    /// The chip's revision.
    pub fn asic_revision(&self) -> u32 {
        ((self.capability & HSA_CAP_ASIC_REVISION_MASK) >> HSA_CAP_ASIC_REVISION_SHIFT) as u32
    }

    /// How many addresses a debugger can watch.
    pub fn watch_points(&self) -> u32 {
        1 << ((self.capability & HSA_CAP_WATCH_POINTS_TOTALBITS_MASK)
            >> HSA_CAP_WATCH_POINTS_TOTALBITS_SHIFT)
    }

    /// Whether the CPU can use its memory coherently.
    pub fn has_coherent_host_access(&self) -> bool {
        self.capability & HSA_CAP_FLAGS_COHERENTHOSTACCESS != 0
    }

    /// The data caches of its first compute unit. Read on demand: a GPU lists hundreds of caches.
    pub fn data_caches(&self) -> Vec<Cache> {
        let mut caches = Vec::new();
        for cache in Properties::read_all(&self.directory.join("caches")).unwrap_or_default() {
            if cache.get("processor_id_low") == self.first_simd
                && cache.get("type") & HSA_CACHE_TYPE_INSTRUCTION == 0
            {
                caches.push(Cache {
                    level: cache.get_u32("level"),
                    size_kib: cache.get_u32("size"),
                    line_size: cache.get_u32("cache_line_size"),
                });
            }
        }
        caches
    }

    /// The bytes of L2 cache. Read on demand: a GPU lists hundreds of caches.
    pub fn l2_size(&self) -> u64 {
        let caches = numbered(&self.directory.join("caches")).unwrap_or_default();
        let mut caches = caches
            .iter()
            .rev()
            .filter_map(|(_, cache)| Properties::read(cache).ok());
        caches
            .find(|cache| cache.get("level") == 2)
            .map_or(0, |cache| cache.get("size") * 1024)
    }

    /// The link over which this GPU can use the memory of `owner`, if the kernel allows that.
    pub fn link_to(&self, owner: &Node) -> Option<Link> {
        let listed = self
            .links
            .iter()
            .find(|link| link.to == owner.index)
            .copied();
        if self.index == owner.index {
            None
        } else if self.hive_id != 0 && self.hive_id == owner.hive_id {
            listed.or(Some(Link {
                to: owner.index,
                xgmi: true,
                atomics: true,
                peer_dma: true,
                is_coherent: true,
                kind: HSA_IOLINK_TYPE_XGMI as u32,
                ..Link::default()
            }))
        } else {
            // The kernel lists a PCIe link between GPUs only if it is built for peer access.
            listed.filter(|link| link.peer_dma && owner.vram.large_bar)
        }
    }

    /// The path of its render node.
    pub fn render_path(&self) -> PathBuf {
        format!("/dev/dri/renderD{}", self.render_minor).into()
    }

    /// Fails if this process could not open the render node. Really opening it would wake the GPU.
    pub fn check_render_node(&self) -> Result<()> {
        let path = self.render_path();
        let name = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        // SAFETY: `name` is a C string.
        if unsafe { libc::eaccess(name.as_ptr(), libc::R_OK | libc::W_OK) } == 0 {
            return Ok(());
        }
        Err(Error::File {
            source: std::io::Error::last_os_error(),
            path,
        })
    }
}

impl From<&Properties> for Link {
    fn from(link: &Properties) -> Self {
        let flags = link.get("flags");
        Self {
            to: link.get_u32("node_to"),
            xgmi: link.get("type") == HSA_IOLINK_TYPE_XGMI,
            atomics: flags
                & (HSA_IOLINK_FLAGS_NO_ATOMICS_32_BIT | HSA_IOLINK_FLAGS_NO_ATOMICS_64_BIT)
                == 0,
            peer_dma: flags & HSA_IOLINK_FLAGS_NO_PEER_TO_PEER_DMA == 0,
            is_coherent: flags & HSA_IOLINK_FLAGS_NON_COHERENT == 0,
            kind: link.get_u32("type"),
            weight: link.get_u32("weight"),
            latency: ["min_latency", "max_latency"].map(|name| link.get_u32(name)),
            bandwidth: ["min_bandwidth", "max_bandwidth"].map(|name| link.get_u32(name)),
        }
    }
}

/// A `properties` file: lines of a name and a decimal number.
struct Properties(HashMap<String, u64>);

impl Properties {
    fn read(directory: &Path) -> Result<Self> {
        let text = read(&directory.join("properties"))?;
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        Ok(Self(
            pairs
                .filter_map(|(name, value)| Some((name.into(), value.trim().parse().ok()?)))
                .collect(),
        ))
    }

    /// The properties of each numbered entry in `parent`. Links to hidden GPUs are unreadable, and
    /// left out.
    fn read_all(parent: &Path) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (_, directory) in numbered(parent).unwrap_or_default() {
            match Self::read(&directory) {
                Ok(properties) => all.push(properties),
                Err(error) if error.is_exhaustion() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(all)
    }

    /// A property that this kernel lacks reads as 0.
    fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    fn get_u32(&self, name: &str) -> u32 {
        self.get(name) as u32
    }
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|source| Error::File {
        path: path.into(),
        source,
    })
}

/// The entries of `parent` whose names are numbers, in numeric order.
fn numbered(parent: &Path) -> std::io::Result<Vec<(u32, PathBuf)>> {
    let entries = fs::read_dir(parent)?.flatten();
    let mut numbered: Vec<_> = entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
        .collect();
    numbered.sort();
    Ok(numbered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &Path, path: &str, text: &str) {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[test]
    fn nodes_sort_as_numbers_and_pcie_peers_need_a_link_and_a_large_bar() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        write(root, "0/gpu_id", "0\n");
        for (node, other, heap, flags) in [(10, 2, 1, 1), (2, 10, 2, 13)] {
            write(root, &format!("{node}/gpu_id"), &format!("{}\n", node * 7));
            write(
                root,
                &format!("{node}/properties"),
                "simd_count 480\nsimd_per_cu 4\nlocation_id 3081\n",
            );
            write(
                root,
                &format!("{node}/mem_banks/0/properties"),
                &format!("heap_type {heap}\n"),
            );
            write(
                root,
                &format!("{node}/io_links/0/properties"),
                &format!("type 2\nnode_to 0\nflags {flags}\n"),
            );
            write(
                root,
                &format!("{node}/p2p_links/0/properties"),
                &format!("type 2\nnode_to {other}\nflags 1\n"),
            );
        }
        let [small_bar, large_bar] = &read_gpus(root).unwrap()[..] else {
            panic!("two GPUs")
        };
        assert_eq!(
            (small_bar.gpu_id, large_bar.gpu_id, large_bar.compute_units),
            (14, 70, 120)
        );
        assert_eq!(large_bar.pci.to_string(), "0000:0c:01.1");
        assert_eq!(
            (small_bar.host_atomics, large_bar.host_atomics),
            (false, true)
        );
        assert!(small_bar.link_to(large_bar).is_some());
        assert!(large_bar.link_to(small_bar).is_none());

        assert_eq!(large_bar.numa_node, None);
        write(root, "1/gpu_id", "0\n");
        write(
            root,
            "10/io_links/0/properties",
            "type 2\nnode_to 1\nflags 1\n",
        );
        let numa_nodes: Vec<_> = read_gpus(root)
            .unwrap()
            .iter()
            .map(|gpu| gpu.numa_node)
            .collect();
        assert_eq!(numa_nodes, [Some(0), Some(1)]);
    }
}
