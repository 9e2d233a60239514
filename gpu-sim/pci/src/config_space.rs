//! The PCI configuration space. The names are those of `linux/pci_regs.h`.
//!
//! qemu looks after the addresses in the BARs and the MSI's registers.

use gpu_sim_machine::Chip;

use crate::model::Model;

/// Its size, as for every PCIe device.
pub const SIZE: usize = 4096;

const PCI_VENDOR_ID_ATI: u32 = 0x1002;

const PCI_VENDOR_ID: usize = 0x00;
const PCI_COMMAND: usize = 0x04;
const PCI_CLASS_REVISION: usize = 0x08;
const PCI_BASE_ADDRESS_0: usize = 0x10;
const PCI_BASE_ADDRESS_2: usize = 0x18;
const PCI_SUBSYSTEM_VENDOR_ID: usize = 0x2c;
const PCI_CAPABILITY_LIST: usize = 0x34;
const PCI_STATUS_CAP_LIST: u32 = 0x10;
const PCI_BASE_ADDRESS_MEM_TYPE_64: u32 = 0x4;
const PCI_BASE_ADDRESS_MEM_PREFETCH: u32 = 0x8;

/// Where the capabilities lie.
const POWER_MANAGEMENT: usize = 0x50;
const EXPRESS: usize = 0x64;
const MSI: usize = 0xa0;

const PCI_CAP_ID_PM: u32 = 0x01;
const PCI_PM_CTRL: usize = 4;
const PCI_CAP_ID_MSI: u32 = 0x05;
const PCI_MSI_FLAGS_64BIT: u32 = 0x80;
const PCI_CAP_ID_EXP: u32 = 0x10;
const PCI_EXP_DEVCTL: usize = 0x08;
const PCI_EXP_LNKCAP: usize = 0x0c;
const PCI_EXP_LNKCTL: usize = 0x10;
const PCI_EXP_DEVCAP2: usize = 0x24;
const PCI_EXP_DEVCTL2: usize = 0x28;
const PCI_EXP_LNKCAP2: usize = 0x2c;
const PCI_EXP_DEVCAP2_ATOMIC_COMP32: u32 = 0x80;
const PCI_EXP_DEVCAP2_ATOMIC_COMP64: u32 = 0x100;
/// Sixteen lanes of the fourth generation, as `PCI_EXP_LNKCAP` and `PCI_EXP_LNKSTA` put it.
const LINK: u32 = 16 << 4 | 4;
const SPEEDS_UP_TO_16_GT: u32 = 0x1e;

/// The 16-bit registers that keep what is written to them.
const WRITABLE: [usize; 4] = [
    PCI_COMMAND,
    POWER_MANAGEMENT + PCI_PM_CTRL,
    EXPRESS + PCI_EXP_DEVCTL,
    EXPRESS + PCI_EXP_DEVCTL2,
];

/// The configuration space of one GPU.
pub struct ConfigSpace(Vec<u8>);

impl ConfigSpace {
    /// As it is after power-on.
    pub fn new(model: &Model, chip: &Chip) -> Self {
        let capability = |id: u32, next: usize, flags: u32| id | (next as u32) << 8 | flags << 16;
        let large_bar = PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH;
        let words = [
            (PCI_VENDOR_ID, PCI_VENDOR_ID_ATI | chip.device_id << 16),
            (PCI_COMMAND, PCI_STATUS_CAP_LIST << 16),
            (PCI_CLASS_REVISION, chip.revision | chip.pci_class << 8),
            (PCI_BASE_ADDRESS_0, large_bar),
            (PCI_BASE_ADDRESS_2, large_bar),
            (
                PCI_SUBSYSTEM_VENDOR_ID,
                PCI_VENDOR_ID_ATI | u32::from(model.subsystem_id) << 16,
            ),
            (PCI_CAPABILITY_LIST, POWER_MANAGEMENT as u32),
            // The flags of these two are their versions.
            (POWER_MANAGEMENT, capability(PCI_CAP_ID_PM, EXPRESS, 3)),
            (EXPRESS, capability(PCI_CAP_ID_EXP, MSI, 2)),
            (EXPRESS + PCI_EXP_LNKCAP, LINK),
            (EXPRESS + PCI_EXP_LNKCTL, LINK << 16),
            (
                EXPRESS + PCI_EXP_DEVCAP2,
                PCI_EXP_DEVCAP2_ATOMIC_COMP32 | PCI_EXP_DEVCAP2_ATOMIC_COMP64,
            ),
            (EXPRESS + PCI_EXP_LNKCAP2, SPEEDS_UP_TO_16_GT),
            (MSI, capability(PCI_CAP_ID_MSI, 0, PCI_MSI_FLAGS_64BIT)),
        ];
        let mut bytes = vec![0; SIZE];
        for (offset, word) in words {
            bytes[offset..][..4].copy_from_slice(&word.to_le_bytes());
        }
        Self(bytes)
    }

    /// Reads bytes that lie within [`SIZE`].
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.0[offset..][..bytes.len()]);
    }

    /// Writes those of the bytes that are writable.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        for (offset, &byte) in (offset..).zip(bytes) {
            if WRITABLE.contains(&(offset & !1)) {
                self.0[offset] = byte;
            }
        }
    }
}
