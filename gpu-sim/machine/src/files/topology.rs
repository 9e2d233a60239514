//! KFD's topology, as `kfd_topology.c` prints it.

use super::{Node, Tree};
use crate::{Gpu, Kernel, Links, Machine};

const ROOT: &str = "/sys/devices/virtual/kfd/kfd/topology";
const HIVE_ID: u64 = 0x7d3a_91c4_5be2_0f61;

type Properties = Vec<(&'static str, u64)>;

/// The numbered folders of one node.
#[derive(Default)]
struct Folders {
    banks: Vec<Properties>,
    caches: Vec<Properties>,
    io_links: Vec<Properties>,
    p2p_links: Vec<Properties>,
}

pub(super) fn describe(tree: &mut Tree, machine: &Machine, cpus: usize) {
    tree.text(
        format!("{ROOT}/generation_id"),
        format!("{}\n", machine.gpus.len() + 1),
    );
    tree.text(
        format!("{ROOT}/system_properties"),
        "platform_oem 0\nplatform_id 0\nplatform_rev 0\n",
    );

    // The kernel gives the CPU a link to a GPU only if it sees all of that GPU's VRAM.
    let folders = Folders {
        banks: vec![bank(0, machine.host_memory, 64, 3200)],
        io_links: (machine.gpus.iter().filter(|gpu| gpu.large_bar()))
            .map(|gpu| link(machine, Links::Pcie, 0, gpu.node()))
            .collect(),
        ..Folders::default()
    };
    add_node(tree, machine, None, cpus, &folders);
    for gpu in &machine.gpus {
        add_node(tree, machine, Some(gpu), 0, &gpu_folders(machine, gpu));
    }
}

fn gpu_folders(machine: &Machine, gpu: &Gpu) -> Folders {
    let chip = gpu.chip;
    let heap = if gpu.large_bar() || chip.is_apu { 1 } else { 2 };
    let size = if chip.is_apu { machine.gtt() } else { gpu.vram };
    let mut folders = Folders {
        banks: vec![bank(heap, size, chip.memory_width, chip.memory_mhz)],
        io_links: vec![link(machine, Links::Pcie, gpu.node(), 0)],
        ..Folders::default()
    };
    for (level, kib) in (1..).zip(chip.caches_kib).filter(|&(_, kib)| kib > 0) {
        folders.caches.push(vec![
            ("processor_id_low", simd_id_base(gpu)),
            ("level", level),
            ("size", kib.into()),
            ("cache_line_size", chip.cache_line.into()),
            ("cache_lines_per_tag", 0),
            ("association", 0),
            ("latency", 0),
            ("type", 9),
            ("sibling_map", 1),
        ]);
    }
    for peer in &machine.gpus {
        if peer.index != gpu.index && machine.reaches_vram(gpu.index, peer.index) {
            let list = if machine.links == Links::Xgmi {
                &mut folders.io_links
            } else {
                &mut folders.p2p_links
            };
            list.push(link(machine, machine.links, gpu.node(), peer.node()));
        }
    }
    folders
}

fn add_node(tree: &mut Tree, machine: &Machine, gpu: Option<&Gpu>, cpus: usize, folders: &Folders) {
    let directory = format!("{ROOT}/nodes/{}", gpu.map_or(0, Gpu::node));
    let file = |text: String| {
        if gpu.is_some_and(|gpu| gpu.denied) {
            Node::Denied
        } else {
            Node::File(text.into())
        }
    };
    let lines = |list: &Properties| {
        list.iter()
            .map(|(key, value)| format!("{key} {value}\n"))
            .collect::<String>()
    };

    let mut properties = vec![
        ("cpu_cores_count", cpus as u64),
        ("simd_count", gpu.map_or(0, simd_count)),
        ("cpu_core_id_base", 0),
    ];
    for (folder, count, entries) in [
        ("mem_banks", "mem_banks_count", &folders.banks),
        ("caches", "caches_count", &folders.caches),
        ("io_links", "io_links_count", &folders.io_links),
        ("p2p_links", "p2p_links_count", &folders.p2p_links),
    ] {
        properties.push((count, entries.len() as u64));
        tree.add(format!("{directory}/{folder}"), Node::Directory);
        for (number, entry) in entries.iter().enumerate() {
            tree.add(
                format!("{directory}/{folder}/{number}/properties"),
                file(lines(entry)),
            );
        }
    }
    // A CPU node has the same lines as a GPU node, holding zeros.
    let model = gpu.unwrap_or(&machine.gpus[0]);
    properties.extend(
        common(machine, model)
            .into_iter()
            .map(|(key, value)| (key, gpu.map_or(0, |_| value))),
    );
    properties.extend(gpu.map(|gpu| gpu_only(machine, gpu)).unwrap_or_default());
    properties.push(("max_engine_clk_ccompute", 3000));

    tree.add(format!("{directory}/properties"), file(lines(&properties)));
    tree.add(
        format!("{directory}/gpu_id"),
        file(format!("{}\n", gpu.map_or(0, Gpu::id))),
    );
    tree.add(
        format!("{directory}/name"),
        file(format!("{}\n", gpu.map_or("", |gpu| gpu.chip.asic))),
    );
}

fn common(machine: &Machine, gpu: &Gpu) -> Properties {
    let chip = gpu.chip;
    let mut properties = vec![
        ("simd_id_base", simd_id_base(gpu)),
        ("max_waves_per_simd", chip.waves_per_simd.into()),
        ("lds_size_in_kb", 64),
        ("gds_size_in_kb", 0),
        ("num_gws", chip.gws.into()),
        ("wave_front_size", chip.wave_size.into()),
        ("array_count", (chip.arrays() * chip.xccs).into()),
        ("simd_arrays_per_engine", chip.arrays_per_engine.into()),
        ("cu_per_simd_array", chip.units_per_array.into()),
        ("simd_per_cu", chip.simds_per_unit.into()),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", gpu.target_version.into()),
        ("vendor_id", 0x1002),
        ("device_id", chip.device_id.into()),
        ("location_id", (gpu.pci_bus() << 8).into()),
        ("domain", 0),
        ("drm_render_minor", gpu.render_minor().into()),
        (
            "hive_id",
            if machine.links == Links::Xgmi {
                HIVE_ID
            } else {
                0
            },
        ),
        ("num_sdma_engines", chip.sdma_engines.into()),
        ("num_sdma_xgmi_engines", chip.xgmi_engines.into()),
        ("num_sdma_queues_per_engine", chip.sdma_queues.into()),
        ("num_cp_queues", chip.compute_queues.into()),
    ];
    if machine.kernel >= Kernel::Linux6_12 && machine.stable_fixes {
        let area = gpu.save_area();
        properties.extend([
            ("cwsr_size", area.size.into()),
            ("ctl_stack_size", area.control_stack.into()),
        ]);
    }
    properties
}

fn gpu_only(machine: &Machine, gpu: &Gpu) -> Properties {
    const DOORBELLS_WATCH_POINTS_AND_REVISION: u64 = 0x0040_2280;
    const DEBUGGER: u64 = 0x2003_8000;
    const SRAM_ECC_AND_RAS: u64 = 0x0430_0000;
    const SVM: u64 = 0x0800_0000;
    let chip = gpu.chip;
    let recent = machine.kernel >= Kernel::Linux6_12;
    let capability = [
        (recent, DEBUGGER),
        (chip.sram_ecc, SRAM_ECC_AND_RAS),
        (machine.svm, SVM),
    ]
    .into_iter()
    .fold(DOORBELLS_WATCH_POINTS_AND_REVISION, |all, (on, bits)| {
        if on { all | bits } else { all }
    });
    let mut properties = vec![
        ("max_engine_clk_fcompute", chip.engine_mhz.into()),
        ("local_mem_size", 0),
        ("fw_version", chip.firmware.into()),
        ("capability", capability),
        ("sdma_fw_version", chip.sdma_firmware.into()),
        ("unique_id", gpu.unique_id()),
    ];
    if recent {
        properties.extend([
            ("debug_prop", if gpu.chip.is_gfx9() { 1494 } else { 1495 }),
            ("num_xcc", chip.xccs.into()),
        ]);
    }
    properties
}

fn simd_count(gpu: &Gpu) -> u64 {
    (gpu.compute_units * gpu.chip.simds_per_unit).into()
}

fn simd_id_base(gpu: &Gpu) -> u64 {
    0x8000_1000 + 0x100 * gpu.index as u64
}

fn bank(heap: u64, bytes: u64, width: u32, mhz: u32) -> Properties {
    vec![
        ("heap_type", heap),
        ("size_in_bytes", bytes),
        ("flags", 0),
        ("width", width.into()),
        ("mem_clk_max", mhz.into()),
    ]
}

fn link(machine: &Machine, kind: Links, from: usize, to: usize) -> Properties {
    const ENABLED: u64 = 1;
    const NOT_COHERENT: u64 = 2;
    const NO_ATOMICS: u64 = 4 | 8;
    let (number, weight, bandwidth, flags) = if kind == Links::Xgmi {
        (11, 15, 50_000, 0)
    } else {
        let coherence = if to == 0 { 0 } else { NOT_COHERENT };
        let atomics = if machine.pcie_atomics { 0 } else { NO_ATOMICS };
        (
            2,
            if from == 0 || to == 0 { 20 } else { 40 },
            32_000,
            coherence | atomics,
        )
    };
    let mut properties = vec![
        ("type", number),
        ("version_major", 0),
        ("version_minor", 0),
        ("node_from", from as u64),
        ("node_to", to as u64),
        ("weight", weight),
        ("min_latency", 0),
        ("max_latency", 0),
        ("min_bandwidth", 312),
        ("max_bandwidth", bandwidth),
        ("recommended_transfer_size", 0),
    ];
    if machine.kernel >= Kernel::Linux6_12 {
        properties.push(("recommended_sdma_engine_id_mask", 0));
    }
    properties.push(("flags", ENABLED | flags));
    properties
}
