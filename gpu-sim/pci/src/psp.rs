//! The security processor (PSP), through which the driver loads firmware and joins a hive.
//!
//! Every command succeeds at once, and only the xGMI application has anything to say. The layouts
//! are those of `psp_gfx_if.h` and `ta_xgmi_if.h`.

use crate::hub::{Hub, Space};
use crate::model::RegisterMap;
use crate::registers::Registers;
use crate::stop::Stop;

/// The bootloader's command that starts the secure OS, from `amdgpu_psp.h`.
pub const PSP_BL_LOAD_SOSDRV: u32 = 0x2_0000;

/// The size of `struct psp_gfx_rb_frame`, and where its fields are.
const FRAME_SIZE: u64 = 64;
const FRAME_CMD_BUF_ADDR: u64 = 0;
const FRAME_FENCE_ADDR: u64 = 12;
const FRAME_FENCE_VALUE: u64 = 20;

/// Where `struct psp_gfx_cmd_resp` has `cmd_id`, and `cmd_load_ta.cmd_buf_phy_addr_lo`.
const COMMAND_ID: u64 = 8;
const COMMAND_SHARED_BUFFER: u64 = 40;
const GFX_CMD_ID_LOAD_TA: u32 = 1;
const GFX_CMD_ID_INVOKE_CMD: u32 = 3;

/// Where `struct ta_xgmi_shared_memory` has `xgmi_in_message` and `xgmi_out_message`.
const XGMI_INPUT: u64 = 16;
const XGMI_OUTPUT: u64 = 1048;
const TA_COMMAND_XGMI_GET_NODE_ID: u32 = 1;
const TA_COMMAND_XGMI_GET_HIVE_ID: u32 = 2;
const TA_COMMAND_XGMI_GET_TOPOLOGY_INFO: u32 = 3;
const TA_XGMI_MAX_CONNECTED_NODES: u32 = 64;
/// All the GPUs of a guest are in one hive, so any number but 0 will do.
const HIVE_ID: u64 = 0x7d3a_91c4_5be2_0f61;

/// The security processor of one GPU.
pub struct Psp {
    /// The GPU's name in its hive.
    node_id: u64,
    /// Whether the bootloader has started the secure OS.
    pub is_alive: bool,
    /// The buffer that the driver shares with the xGMI application, the only one in the firmware.
    xgmi_buffer: u64,
}

impl Psp {
    /// As it is after power-on.
    pub fn new(node_id: u64) -> Self {
        Self {
            node_id,
            is_alive: false,
            xgmi_buffer: 0,
        }
    }

    /// Runs the frame before the ring's write pointer. The driver waits for each before it adds
    /// another.
    pub fn run_last_frame(
        &mut self,
        map: &RegisterMap,
        registers: &Registers,
        hub: Hub,
    ) -> Result<(), Stop> {
        let ring_size = u64::from(registers.get(map.mp0_smn_c2pmsg_71)).max(FRAME_SIZE);
        let written = 4 * u64::from(registers.get(map.mp0_smn_c2pmsg_67));
        let offset = (written + ring_size - FRAME_SIZE) % ring_size;
        let frame = registers.pair(map.mp0_smn_c2pmsg_69).wrapping_add(offset);

        // The driver has cleared the response, and a status of 0 is success.
        let command = hub.load_pair(field(frame, FRAME_CMD_BUF_ADDR))?;
        match hub.load(Space::Kernel, field(command, COMMAND_ID))? {
            GFX_CMD_ID_LOAD_TA => {
                self.xgmi_buffer = hub.load_pair(field(command, COMMAND_SHARED_BUFFER))?
            }
            GFX_CMD_ID_INVOKE_CMD => self.invoke_xgmi(hub)?,
            _ => {}
        }
        let fence_value: u32 = hub.load(Space::Kernel, field(frame, FRAME_FENCE_VALUE))?;
        hub.store(
            Space::Kernel,
            hub.load_pair(field(frame, FRAME_FENCE_ADDR))?,
            fence_value,
        )
    }

    fn invoke_xgmi(&self, hub: Hub) -> Result<(), Stop> {
        let input = field(self.xgmi_buffer, XGMI_INPUT);
        let output = field(self.xgmi_buffer, XGMI_OUTPUT);
        match hub.load(Space::Kernel, self.xgmi_buffer)? {
            TA_COMMAND_XGMI_GET_NODE_ID => hub.store(Space::Kernel, output, self.node_id),
            TA_COMMAND_XGMI_GET_HIVE_ID => hub.store(Space::Kernel, output, HIVE_ID),
            TA_COMMAND_XGMI_GET_TOPOLOGY_INFO => self.describe_topology(hub, input, output),
            _ => Ok(()),
        }
    }

    /// Answers a list of `struct ta_xgmi_node_info` with the same list, in which each peer is one
    /// hop away.
    fn describe_topology(&self, hub: Hub, input: u64, output: u64) -> Result<(), Stop> {
        const FIRST_NODE: u64 = 8;
        const NODE_SIZE: u64 = 16;
        const NUM_HOPS: u64 = 8;
        const IS_SHARING_ENABLED: u8 = 1;
        let count = hub
            .load::<u32>(Space::Kernel, input)?
            .min(TA_XGMI_MAX_CONNECTED_NODES);
        hub.store(Space::Kernel, output, count)?;
        for index in 0..u64::from(count) {
            let node = FIRST_NODE + index * NODE_SIZE;
            let node_id: u64 = hub.load(Space::Kernel, field(input, node))?;
            let hops = u8::from(node_id != self.node_id);
            hub.store(Space::Kernel, field(output, node), node_id)?;
            hub.store(
                Space::Kernel,
                field(output, node + NUM_HOPS),
                [hops, IS_SHARING_ENABLED],
            )?;
        }
        Ok(())
    }
}

/// The guest chooses the addresses, so a sum may wrap.
fn field(structure: u64, offset: u64) -> u64 {
    structure.wrapping_add(offset)
}
