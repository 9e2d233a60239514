//! `hsa_status_t`.

use std::ffi::CStr;

/// A call's result in C. An application's callback may return any value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

macro_rules! statuses {
    ($($constant:ident = $code:literal, $text:literal;)*) => {
        #[allow(dead_code, reason = "some codes are only described, never returned")]
        impl Status {
            $(pub const $constant: Self = Self($code);)*
        }

        impl Status {
            /// Its name, a colon and a sentence, if it is a known code.
            pub fn description(self) -> Option<&'static CStr> {
                match self.0 {
                    $($code => Some($text),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0, c"HSA_STATUS_SUCCESS: The call succeeded.";
    INFO_BREAK = 1, c"HSA_STATUS_INFO_BREAK: A callback ended the iteration early.";
    ERROR = 0x1000, c"HSA_STATUS_ERROR: The call failed.";
    INVALID_ARGUMENT = 0x1001, c"HSA_STATUS_ERROR_INVALID_ARGUMENT: An argument is wrong.";
    INVALID_QUEUE_CREATION = 0x1002, c"HSA_STATUS_ERROR_INVALID_QUEUE_CREATION: The agent has no such queue.";
    INVALID_ALLOCATION = 0x1003, c"HSA_STATUS_ERROR_INVALID_ALLOCATION: The memory cannot be allocated, or is not such an allocation.";
    INVALID_AGENT = 0x1004, c"HSA_STATUS_ERROR_INVALID_AGENT: The agent is not valid here.";
    INVALID_REGION = 0x1005, c"HSA_STATUS_ERROR_INVALID_REGION: The handle names no region.";
    INVALID_SIGNAL = 0x1006, c"HSA_STATUS_ERROR_INVALID_SIGNAL: The handle names no signal.";
    INVALID_QUEUE = 0x1007, c"HSA_STATUS_ERROR_INVALID_QUEUE: The pointer is no usable queue.";
    OUT_OF_RESOURCES = 0x1008, c"HSA_STATUS_ERROR_OUT_OF_RESOURCES: Memory, queues or another resource have run out, or no GPU can be used.";
    INVALID_PACKET_FORMAT = 0x1009, c"HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: A packet is malformed.";
    RESOURCE_FREE = 0x100a, c"HSA_STATUS_ERROR_RESOURCE_FREE: A resource could not be released.";
    NOT_INITIALIZED = 0x100b, c"HSA_STATUS_ERROR_NOT_INITIALIZED: hsa_init has not been called.";
    REFCOUNT_OVERFLOW = 0x100c, c"HSA_STATUS_ERROR_REFCOUNT_OVERFLOW: hsa_init has been called too often.";
    INCOMPATIBLE_ARGUMENTS = 0x100d, c"HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS: The arguments do not fit together.";
    INVALID_INDEX = 0x100e, c"HSA_STATUS_ERROR_INVALID_INDEX: An index is out of range.";
    INVALID_ISA = 0x100f, c"HSA_STATUS_ERROR_INVALID_ISA: The handle names no instruction set.";
    INVALID_CODE_OBJECT = 0x1010, c"HSA_STATUS_ERROR_INVALID_CODE_OBJECT: The code object is damaged or unsupported.";
    INVALID_EXECUTABLE = 0x1011, c"HSA_STATUS_ERROR_INVALID_EXECUTABLE: The handle names no executable.";
    FROZEN_EXECUTABLE = 0x1012, c"HSA_STATUS_ERROR_FROZEN_EXECUTABLE: The executable can no longer be changed.";
    INVALID_SYMBOL_NAME = 0x1013, c"HSA_STATUS_ERROR_INVALID_SYMBOL_NAME: No symbol has that name.";
    VARIABLE_ALREADY_DEFINED = 0x1014, c"HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED: The symbol has a definition already.";
    VARIABLE_UNDEFINED = 0x1015, c"HSA_STATUS_ERROR_VARIABLE_UNDEFINED: The code needs a variable that nothing defines.";
    EXCEPTION = 0x1016, c"HSA_STATUS_ERROR_EXCEPTION: A kernel trapped.";
    INVALID_ISA_NAME = 0x1017, c"HSA_STATUS_ERROR_INVALID_ISA_NAME: No instruction set has that name.";
    INVALID_CODE_SYMBOL = 0x1018, c"HSA_STATUS_ERROR_INVALID_CODE_SYMBOL: The handle names no symbol of a code object.";
    INVALID_EXECUTABLE_SYMBOL = 0x1019, c"HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL: The handle names no symbol of an executable.";
    INVALID_FILE = 0x1020, c"HSA_STATUS_ERROR_INVALID_FILE: The file cannot be read.";
    INVALID_CODE_OBJECT_READER = 0x1021, c"HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER: The handle names no code object reader.";
    INVALID_CACHE = 0x1022, c"HSA_STATUS_ERROR_INVALID_CACHE: The handle names no cache.";
    INVALID_WAVEFRONT = 0x1023, c"HSA_STATUS_ERROR_INVALID_WAVEFRONT: The handle names no wavefront.";
    INVALID_SIGNAL_GROUP = 0x1024, c"HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP: The handle names no signal group.";
    INVALID_RUNTIME_STATE = 0x1025, c"HSA_STATUS_ERROR_INVALID_RUNTIME_STATE: The runtime cannot be used in this process.";
    FATAL = 0x1026, c"HSA_STATUS_ERROR_FATAL: This process can run no more GPU work.";
    IMAGE_FORMAT_UNSUPPORTED = 0x3000, c"HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED: An image cannot have that format.";
    IMAGE_SIZE_UNSUPPORTED = 0x3001, c"HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED: An image cannot have that size.";
    IMAGE_PITCH_UNSUPPORTED = 0x3002, c"HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED: An image cannot have that pitch.";
    SAMPLER_DESCRIPTOR_UNSUPPORTED = 0x3003, c"HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED: The sampler's modes do not go together.";
    INVALID_MEMORY_POOL = 40, c"HSA_STATUS_ERROR_INVALID_MEMORY_POOL: The handle names no memory pool.";
    MEMORY_APERTURE_VIOLATION = 41, c"HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: A kernel used an address outside its address space.";
    ILLEGAL_INSTRUCTION = 42, c"HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: A kernel met bytes that are no instruction.";
    MEMORY_FAULT = 43, c"HSA_STATUS_ERROR_MEMORY_FAULT: A GPU touched memory that it may not.";
    CU_MASK_REDUCED = 44, c"HSA_STATUS_CU_MASK_REDUCED: The queue got fewer compute units than were asked for.";
    OUT_OF_REGISTERS = 45, c"HSA_STATUS_ERROR_OUT_OF_REGISTERS: A workgroup needs more registers than the GPU has.";
    RESOURCE_BUSY = 46, c"HSA_STATUS_ERROR_RESOURCE_BUSY: The resource is in use.";
    NOT_SUPPORTED = 47, c"HSA_STATUS_ERROR_NOT_SUPPORTED: Coxa or this kernel cannot do that.";
}

impl Status {
    /// Its name in C.
    pub fn name(self) -> &'static str {
        let description = self.description().and_then(|text| text.to_str().ok());
        let name = description.and_then(|text| text.split(':').next());
        name.unwrap_or("an unknown status")
    }
}
