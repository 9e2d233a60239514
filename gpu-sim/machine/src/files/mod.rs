//! The files under `/dev` and `/sys` through which Linux shows the machine.

mod topology;

use std::collections::BTreeMap;

use crate::{Gpu, Machine};

/// The major number of DRM devices.
pub const DRM_MAJOR: u32 = 226;
/// The major number of `/dev/kfd`, which Linux picks at boot.
pub const KFD_MAJOR: u32 = 241;

const PCI_ROOT: &str = "/sys/devices/pci0a00:00";
const AMD: u32 = 0x1002;
/// The hardware ids of the graphics core, SDMA and the bus interface.
const DISCOVERED_BLOCKS: [u32; 3] = [11, 42, 108];

/// The simulator answers for every path that starts with one of these, so that real GPUs stay
/// hidden.
const CLAIMED: [&str; 9] = [
    "/dev/kfd",
    "/dev/dri",
    "/sys/class/kfd",
    "/sys/class/drm",
    "/sys/devices/virtual/kfd",
    "/sys/dev/char/226:",
    "/sys/bus/pci/devices",
    "/sys/module/amdgpu",
    PCI_ROOT,
];

/// Whether `path` lies in a part of the file system that the simulator replaces.
pub fn is_claimed(path: &[u8]) -> bool {
    CLAIMED
        .iter()
        .any(|prefix| path.starts_with(prefix.as_bytes()))
}

/// What lies at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// A directory.
    Directory,
    /// A file and its contents.
    File(Vec<u8>),
    /// A file of a GPU that the device cgroup denies: reading it gives `EPERM`.
    Denied,
    /// A symbolic link to an absolute path.
    Link(String),
    /// `/dev/kfd`.
    Kfd,
    /// The render node of the GPU with this index.
    Render(usize),
}

/// The nodes by their absolute paths.
#[derive(Debug, Default)]
pub struct Tree(BTreeMap<String, Node>);

impl Tree {
    /// The files of `machine`, whose CPU has `cpus` threads.
    pub fn new(machine: &Machine, cpus: usize) -> Self {
        let mut tree = Self::default();
        tree.add("/sys/bus/pci/devices", Node::Directory);
        if !machine.gpus.is_empty() {
            tree.add("/dev/kfd", Node::Kfd);
            tree.text("/sys/module/amdgpu/initstate", "live\n");
            tree.add(
                "/sys/class/kfd/kfd",
                Node::Link("/sys/devices/virtual/kfd/kfd".into()),
            );
            topology::describe(&mut tree, machine, cpus);
        }
        for gpu in &machine.gpus {
            tree.add_pci_device(gpu);
        }
        tree
    }

    /// The node at `path` and its canonical path. A link at the very end is followed if `follow`.
    pub fn resolve(&self, path: &str, follow: bool) -> Option<(&str, &Node)> {
        let mut current = String::new();
        let mut parts = path
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .peekable();
        while let Some(part) = parts.next() {
            if part == ".." {
                current.truncate(current.rfind('/')?);
                continue;
            }
            current.extend(["/", part]);
            if let Node::Link(target) = self.0.get(&current)?
                && (follow || parts.peek().is_some())
            {
                current.clone_from(target);
            }
        }
        self.0
            .get_key_value(&current)
            .map(|(path, node)| (path.as_str(), node))
    }

    /// The names and nodes in the directory at a canonical path.
    pub fn children(&self, directory: &str) -> impl Iterator<Item = (&str, &Node)> {
        let prefix = format!("{directory}/");
        self.0
            .range(prefix.clone()..)
            .map_while(move |(path, node)| Some((path.strip_prefix(&prefix)?, node)))
            .filter(|(name, _)| !name.contains('/'))
    }

    fn add(&mut self, path: impl Into<String>, node: Node) {
        let path = path.into();
        if let Some((parent, _)) = path.rsplit_once('/')
            && !parent.is_empty()
            && !self.0.contains_key(parent)
        {
            self.add(parent, Node::Directory);
        }
        self.0.insert(path, node);
    }

    fn text(&mut self, path: impl Into<String>, text: impl Into<String>) {
        self.add(path, Node::File(text.into().into_bytes()));
    }

    fn add_pci_device(&mut self, gpu: &Gpu) {
        let chip = gpu.chip;
        let slot = format!("0000:{:02x}:00.0", gpu.pci_bus());
        let device = format!("{PCI_ROOT}/{slot}");
        let link = || Node::Link(device.clone());
        let mut config = [0; 16];
        config[0] = chip.device_id << 16 | AMD;
        config[2] = chip.pci_class << 8 | chip.revision;
        config[11] = config[0];
        self.add(
            format!("{device}/config"),
            Node::File(config.map(u32::to_le_bytes).concat()),
        );
        for (name, text) in [
            ("vendor", format!("{AMD:#06x}")),
            ("device", format!("{:#06x}", chip.device_id)),
            ("subsystem_vendor", format!("{AMD:#06x}")),
            ("subsystem_device", format!("{:#06x}", chip.device_id)),
            ("revision", format!("{:#04x}", chip.revision)),
            ("class", format!("{:#08x}", chip.pci_class)),
            ("irq", "0".into()),
            ("vbios_version", "113-SIMULATED".into()),
            ("numa_node", "0".into()),
            ("resource", format!("{:#018x} {:#018x} {:#018x}", 0, 0, 0)),
            ("unique_id", format!("{:016x}", gpu.unique_id())),
            ("mem_info_vram_total", gpu.vram.to_string()),
            ("mem_info_vis_vram_total", gpu.visible_vram.to_string()),
            (
                "uevent",
                format!(
                    "DRIVER=amdgpu\nPCI_ID=1002:{:04X}\nPCI_SLOT_NAME={slot}",
                    chip.device_id
                ),
            ),
        ] {
            self.text(format!("{device}/{name}"), text + "\n");
        }
        for (id, version) in DISCOVERED_BLOCKS.into_iter().zip(chip.blocks) {
            for (name, number) in ["major", "minor", "revision"].into_iter().zip(version) {
                self.text(
                    format!("{device}/ip_discovery/die/0/{id}/0/{name}"),
                    format!("{number}\n"),
                );
            }
        }
        self.add(
            format!("{device}/subsystem"),
            Node::Link("/sys/bus/pci".into()),
        );
        self.add(
            format!("{device}/driver"),
            Node::Link("/sys/bus/pci/drivers/amdgpu".into()),
        );
        self.add(format!("/sys/bus/pci/devices/{slot}"), link());

        let minor = gpu.render_minor();
        // libdrm tells GPUs apart by the name of their primary node. rocm-smi 5 lists those, and
        // expects no gaps in their numbers.
        let card = format!("drm/card{}", gpu.index);
        self.add(format!("{device}/{card}/device"), link());
        self.add(
            format!("/sys/class/{card}"),
            Node::Link(format!("{device}/{card}")),
        );
        let node = format!("{device}/drm/renderD{minor}");
        self.text(
            format!("{node}/uevent"),
            format!("MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/renderD{minor}\n"),
        );
        self.add(format!("{node}/device"), link());
        self.add(
            format!("/sys/dev/char/{DRM_MAJOR}:{minor}"),
            Node::Link(node.clone()),
        );
        self.add(format!("/sys/class/drm/renderD{minor}"), Node::Link(node));
        if !gpu.denied && gpu.has_render_node {
            self.add(format!("/dev/dri/renderD{minor}"), Node::Render(gpu.index));
        }
    }
}
