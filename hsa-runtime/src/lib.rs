//! What HSA means. This is the second front end on the core, beside HIP's, and behind
//! `libhsa-runtime64.so.1`.
//!
//! HIP does not go through it. The two share the GPUs, the heaps and the registry of allocations,
//! so a pointer from either is known to the other. Unlike HIP's streams, HSA's queues are filled by
//! the application, and the runtime never learns which memory or code their packets use.
//!
//! A module uses only those in the rows below it:
//!
//! | Modules | Hold |
//! |---|---|
//! | [`api`] | The C calls, which check, convert and make one call |
//! | `session` | What `hsa_init` starts and the last `hsa_shut_down` frees |
//! | `memory`, `executable`, `image` | Pointers, locks, and who is told of a free; loaded code; images and samplers |
//! | `copy`, `queue` | Copies with signals; the application's queues, and the thread that serves them |
//! | `signal`, `pool`, `isa` | Signals, waits and handlers; memory pools; instruction sets |
//! | `agent`, `handles`, `clock` | The CPUs and GPUs; objects by handle; the system clock |
//! | `error`, `status` | An `hsa_status_t` with its cause |

mod agent;
pub mod api;
mod clock;
mod copy;
mod error;
mod executable;
mod handles;
mod image;
mod isa;
mod memory;
mod pool;
mod queue;
mod session;
mod signal;
mod status;
