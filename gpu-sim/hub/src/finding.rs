//! A bug in a program's kernel or in its use of memory. `--check-json` writes these types as they
//! are, so their fields are an interface: `docs/checking.md` lists them.

use serde::{Deserialize, Serialize};

/// One bug, as it first showed at one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// What is wrong.
    pub kind: Kind,
    /// How many threads' accesses, racing blocks, trapping waves or leaked allocations it stands for.
    pub count: u64,
    /// The process in which it happened.
    pub process: u32,
    /// The kernel's demangled name.
    pub kernel: Option<String>,
    /// The thread that did it.
    pub thread: Option<Thread>,
    /// For a race, the thread whose write it raced with.
    pub other_thread: Option<Thread>,
    /// The allocation that holds the address or is nearest to it, or the first that was leaked.
    pub allocation: Option<Allocation>,
    /// For an access to shared memory, how much of that a block has.
    pub shared_size: Option<SharedSize>,
    /// For a fault or a trap, why it happened.
    pub cause: Option<String>,
    /// For a leak, the size of all its allocations.
    pub leaked_bytes: Option<u64>,
}

impl Finding {
    /// A finding of this process that says nothing but its kind.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            count: 0,
            process: std::process::id(),
            kernel: None,
            thread: None,
            other_thread: None,
            allocation: None,
            shared_size: None,
            cause: None,
            leaked_bytes: None,
        }
    }

    /// The stacks that say where it is: those of its threads, or for a leak that of the allocation.
    pub fn stacks(&self) -> impl Iterator<Item = &[Frame]> {
        let threads = self.thread.iter().chain(&self.other_thread);
        let leaked = self.allocation.iter().filter(|_| self.kind == Kind::Leak);
        let stacks = threads.map(|thread| &thread.stack[..]);
        stacks.chain(leaked.map(|allocation| &allocation.made.stack[..]))
    }
}

/// A kind of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// An access outside every live allocation, or past a block's shared memory.
    OutOfBounds,
    /// A read of device memory that nothing has written.
    Uninitialized,
    /// Two waves use the same shared memory with no barrier between, and one writes it.
    Race,
    /// An allocation that was never freed.
    Leak,
    /// A page fault.
    Fault,
    /// A failed assertion, or another trap.
    Trap,
}

/// A thread of a kernel, at one instruction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// `threadIdx`.
    pub thread: [u32; 3],
    /// What the instruction does with memory.
    pub access: Option<Access>,
    /// Where it is, the innermost frame first.
    pub stack: Vec<Frame>,
}

/// One thread's access to memory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Access {
    /// What it does.
    pub operation: Operation,
    /// Which memory it is to.
    pub space: Space,
    /// Its first byte. In shared memory this is an offset.
    pub address: u64,
    /// Its bytes. A page fault does not tell them.
    pub size: Option<u32>,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    /// A load.
    Read,
    /// A store.
    Write,
    /// A read-modify-write.
    Atomic,
    /// The fetch of an instruction.
    Fetch,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Space {
    /// Device or host memory.
    Global,
    /// A block's shared memory.
    Shared,
}

/// The bytes of shared memory that a block has.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SharedSize {
    /// Those of the kernel's `__shared__` variables.
    #[serde(rename = "static")]
    pub fixed: u32,
    /// Those that the launch has added.
    pub dynamic: u32,
}

/// An allocation of the program's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allocation {
    /// Its first byte.
    pub address: u64,
    /// The bytes that were asked for.
    pub size: u64,
    /// What made it.
    pub made: Call,
    /// What freed it, if it was freed before the access.
    pub freed: Option<Call>,
}

/// A call of the runtime's API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// Its name.
    pub call: String,
    /// Where the program made it, the innermost frame first.
    pub stack: Vec<Frame>,
}

/// A place in the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    /// The demangled name of its function.
    pub function: Option<String>,
    /// The source file, if the code was built with `-g`.
    pub file: Option<String>,
    /// The line in that.
    pub line: Option<u32>,
    /// The column in that.
    pub column: Option<u32>,
    /// The instruction's distance from the start of its function, or without one, of its module.
    pub offset: u64,
    /// For the host's code, the program or library that it is in.
    pub module: Option<String>,
}
