//! A launch, as the registers that a command processor programs.

use crate::Arch;
use crate::arch::Family;

/// The state that every workgroup of one launch starts from.
#[derive(Clone, Debug, Default)]
pub struct Dispatch {
    /// The address of the first instruction (`COMPUTE_PGM_LO` and `_HI`, shifted left by 8).
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1`: register counts and float modes.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`: which registers are initialised. `lds_bytes` replaces its LDS field.
    pub rsrc2: u32,
    /// `COMPUTE_USER_DATA_0` to `_15`.
    pub user_sgprs: [u32; 16],
    /// The grid in work-items, counted from group 0. The last group of a dimension may be partial.
    pub grid: [u64; 3],
    /// The size of a whole workgroup, in work-items.
    pub group_size: [u32; 3],
    /// LDS per workgroup. The core rounds it up to the allocation unit.
    pub lds_bytes: u32,
    /// Whether waves have 32 lanes and not 64.
    pub wave32: bool,
    /// The dies that take its workgroups in turn. 0 stands for 1.
    pub xccs: u32,
    /// Where the waves' private memory lies.
    pub scratch: Scratch,
    /// The base of the flat window onto LDS, or 0 if `SH_MEM_BASES` was never programmed.
    pub shared_aperture: u64,
    /// The base of the flat window onto scratch, or 0 likewise.
    pub private_aperture: u64,
    /// The handler that the kernel's own trap handler chains to.
    pub trap_handler: Option<TrapHandler>,
    /// Whether it is a graphics driver's. Its compressed images are then stored as plain ones,
    /// which is right until the driver clears one through its metadata.
    pub is_graphics: bool,
    /// Whether to stop at a register that is read before the `s_waitcnt` for its load.
    pub check_waits: bool,
    /// Whether to look for the kernel's own mistakes.
    pub checks: Checks,
}

/// How closely a launch's accesses to memory are watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    /// Not at all.
    #[default]
    Off,
    /// What it writes is noted, and nothing is reported. It is for the runtime's copies and fills.
    Writes,
    /// Its mistakes are reported too.
    All,
}

/// The private memory of a launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    /// The start of the queue's scratch memory. The core poisons each wave's part, unless this is
    /// 0. Before gfx942 and gfx11, waves take the address that they use from their user SGPRs.
    pub base: u64,
    /// The distance between two waves' parts: `COMPUTE_TMPRING_SIZE.WAVESIZE`, in bytes.
    pub bytes_per_wave: u32,
}

/// The arguments of `SET_TRAP_HANDLER`.
#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    /// The address of its code.
    pub entry: u64,
    /// The address that it finds in `ttmp[14:15]`.
    pub data: u64,
}

impl Dispatch {
    /// `PRIV` in `COMPUTE_PGM_RSRC1`.
    pub const PRIVILEGED: u32 = 1 << 20;

    /// The number of workgroups in each dimension.
    pub fn group_counts(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.group_size[axis].max(1).into()) as u32)
    }

    /// The size of workgroup `id`, which is partial at the end of the grid.
    pub fn size_of_group(&self, id: [u32; 3]) -> [u32; 3] {
        [0, 1, 2].map(|axis| {
            let whole = u64::from(self.group_size[axis]);
            self.grid[axis]
                .saturating_sub(u64::from(id[axis]) * whole)
                .min(whole) as u32
        })
    }

    /// The number of lanes in a wave.
    pub fn wave_size(&self) -> u32 {
        if self.wave32 { 32 } else { 64 }
    }

    /// The number of waves in a whole workgroup, and so the scratch slots that one takes.
    pub fn waves_per_group(&self) -> u32 {
        self.group_size
            .iter()
            .product::<u32>()
            .div_ceil(self.wave_size())
    }

    /// Whether its waves have a trap handler's rights: `PRIV` in `COMPUTE_PGM_RSRC1`.
    pub fn is_privileged(&self) -> bool {
        self.rsrc1 & Self::PRIVILEGED != 0
    }

    /// Whether its waves are given scratch memory.
    pub fn uses_scratch(&self) -> bool {
        self.rsrc2 & 1 != 0
    }
}

/// The 64 bytes at a kernel's `.kd` symbol.
#[derive(Clone, Copy, Debug)]
pub struct KernelDescriptor {
    /// Static LDS, in bytes.
    pub group_segment_size: u32,
    /// Fixed private memory per work-item, in bytes.
    pub private_segment_size: u32,
    /// The bytes of its arguments, hidden ones included.
    pub kernarg_size: u32,
    /// The address of the first instruction.
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1`.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`.
    pub rsrc2: u32,
    /// Which user SGPRs the kernel wants, and its wave size.
    pub properties: u16,
    /// How many words of the arguments it wants in scalar registers, and from which word on.
    pub preload: u16,
}

/// What an AQL packet and its queue contribute to a launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct AqlLaunch {
    /// The address of the packet in the ring.
    pub packet_address: u64,
    /// The packet's index in the queue.
    pub dispatch_id: u64,
    /// The address of the `amd_queue_t`.
    pub queue_address: u64,
    /// The packet's `kernarg_address`.
    pub kernarg_address: u64,
    /// The packet's grid, in work-items.
    pub grid: [u32; 3],
    /// The packet's workgroup size.
    pub group_size: [u32; 3],
    /// The packet's `group_segment_size`.
    pub group_segment_size: u32,
    /// The packet's `private_segment_size`.
    pub private_segment_size: u32,
    /// The queue's `scratch_resource_descriptor`.
    pub scratch_descriptor: [u32; 4],
    /// The queue's scratch address and wave size.
    pub scratch: Scratch,
    /// The words that [`KernelDescriptor::preloaded_arguments`] names.
    pub preloaded: [u32; 16],
}

impl KernelDescriptor {
    /// Reads the descriptor found at GPU address `address`.
    pub fn parse(address: u64, bytes: &[u8; 64]) -> Self {
        let words = bytes.as_chunks::<4>().0;
        let word = |offset: usize| u32::from_le_bytes(words[offset / 4]);
        Self {
            group_segment_size: word(0),
            private_segment_size: word(4),
            kernarg_size: word(8),
            entry: address.wrapping_add(u64::from(word(16)) | u64::from(word(20)) << 32),
            rsrc1: word(48),
            rsrc2: word(52),
            properties: word(56) as u16,
            preload: (word(56) >> 16) as u16,
        }
    }

    /// Whether the kernel was compiled for waves of 32 lanes.
    pub fn wave32(&self) -> bool {
        self.properties & 1 << 10 != 0
    }

    /// The offset in bytes and the number of the words of its arguments that firmware loads for it.
    pub fn preloaded_arguments(&self, arch: Arch) -> (u64, usize) {
        let words = if arch.traits().preloads_arguments {
            (self.preload & 127).min(16)
        } else {
            0
        };
        (4 * u64::from(self.preload >> 7), words.into())
    }

    /// The registers that firmware programs for this kernel. The apertures and the trap handler
    /// belong to the process, and are left for the caller to fill in.
    pub fn dispatch(&self, arch: Arch, launch: &AqlLaunch) -> Dispatch {
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let rdna = arch.traits().family != Family::Gfx9;
        let wave32 = rdna && self.wave32();
        let mut scratch_descriptor = launch.scratch_descriptor;
        if rdna {
            // The index stride depends on the kernel's wave size, so firmware fills it in.
            scratch_descriptor[3] =
                scratch_descriptor[3] & !(3 << 21) | if wave32 { 2 << 21 } else { 3 << 21 };
        }
        let offered: [&[u32]; 7] = [
            &scratch_descriptor,
            &halves(launch.packet_address),
            &halves(launch.queue_address),
            &halves(launch.kernarg_address),
            &halves(launch.dispatch_id),
            &halves(launch.scratch.base),
            &[launch.private_segment_size.wrapping_add(3) & !3],
        ];
        let wanted = offered
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| self.properties >> bit & 1 != 0);
        let mut user_sgprs = [0; 16];
        let preloaded = &launch.preloaded[..self.preloaded_arguments(arch).1];
        for (sgpr, value) in user_sgprs
            .iter_mut()
            .zip(wanted.flat_map(|(_, words)| words).chain(preloaded))
        {
            *sgpr = *value;
        }
        Dispatch {
            // Such a kernel starts with 256 bytes of code for firmware that cannot preload.
            entry: self
                .entry
                .wrapping_add(if preloaded.is_empty() { 0 } else { 256 }),
            rsrc1: self.rsrc1,
            rsrc2: self.rsrc2,
            user_sgprs,
            grid: launch.grid.map(u64::from),
            group_size: launch.group_size,
            lds_bytes: launch.group_segment_size,
            wave32,
            scratch: launch.scratch,
            check_waits: true,
            ..Dispatch::default()
        }
    }
}
