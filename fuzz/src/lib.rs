//! What must hold for each parser of bytes from outside, whatever the bytes.
//!
//! `scripts/fuzz` drives these checks with libFuzzer, and `tests/` with seeded mutations. A check
//! panics if its parser does, or if the parser accepts something that its users could not rely on.

pub mod seeds;

use coxa_core::ipc::wire::{HandleBytes, IpcHandle, PoolFile, Reply, Request};
use device_rocm::topology::Node;
use device_rocm::{Mapping, Xnack};
use hsa_backend::code::{self, CodeObject, Image, KernelInfo, Note};
use hsa_backend::{Error, GpuModel, Occupancy};

/// One parser.
pub struct Parser {
    /// What `scripts/fuzz` calls it.
    pub name: &'static str,
    /// Returns whether it accepted the bytes.
    pub check: fn(&[u8]) -> bool,
    /// Inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// All of them.
pub const PARSERS: [Parser; 5] = [
    Parser {
        name: "bundles",
        check: bundle,
        seeds: seeds::bundles,
    },
    Parser {
        name: "elf",
        check: elf,
        seeds: seeds::code_objects,
    },
    Parser {
        name: "metadata",
        check: metadata,
        seeds: seeds::notes,
    },
    Parser {
        name: "handles",
        check: handle,
        seeds: seeds::handles,
    },
    Parser {
        name: "messages",
        check: message,
        seeds: seeds::messages,
    },
];

/// The parser of that name.
pub fn parser(name: &str) -> &'static Parser {
    PARSERS
        .iter()
        .find(|parser| parser.name == name)
        .unwrap_or_else(|| panic!("no parser is called {name}"))
}

fn gfx908() -> GpuModel {
    let mut node = Node::default();
    (
        node.target_version,
        node.wave_size,
        node.simds_per_cu,
        node.lds_size,
    ) = (90008, 64, 4, 64 << 10);
    GpuModel::new(node, Xnack::Off).expect("gfx908 is supported")
}

/// A refusal must be one of those that become `hipErrorInvalidImage` and `hipErrorNoBinaryForGpu`.
fn accepted<T>(outcome: Result<T, Error>) -> Option<T> {
    outcome
        .inspect_err(|error| {
            assert!(matches!(
                error,
                Error::InvalidCode(_) | Error::NoCodeForGpu { .. }
            ))
        })
        .ok()
}

/// HIP's API gives no length, so a parser that reads too far must fault here.
fn before_unmapped_page<T>(bytes: &[u8], body: impl FnOnce(Image<'_>) -> T) -> T {
    let pages = Mapping::anonymous(bytes.len().max(1) as u64, 0).expect("there is memory");
    let start = pages.address() + pages.size() - bytes.len() as u64;
    // SAFETY: the bytes fit at the end of the new mapping, which outlives `body`.
    body(unsafe {
        std::ptr::copy_nonoverlapping(bytes.as_ptr(), start as *mut u8, bytes.len());
        Image::at(start)
    })
}

fn bundle(bytes: &[u8]) -> bool {
    let gpu = gfx908();
    let select = |image: Image<'_>| {
        accepted(code::select(image, &gpu))
            .map(check_object)
            .is_some()
    };
    if let Some(targets) = accepted(code::targets(Image::new(bytes))) {
        assert!(targets.len() as u64 <= code::MAX_BUNDLE_ENTRIES);
    }
    let is_sound = select(Image::new(bytes));
    assert_eq!(code::select_in_file(bytes.to_vec(), &gpu).is_ok(), is_sound);
    before_unmapped_page(bytes, select) & is_sound
}

fn elf(bytes: &[u8]) -> bool {
    before_unmapped_page(bytes, |image| accepted(code::select(image, &gfx908())));
    // A file that is given away is laid out in its own memory, and must come out the same.
    let contents =
        |parsed: hsa_backend::Result<CodeObject>| Some(parsed.ok()?.contents_at(0).to_vec());
    assert!(contents(CodeObject::parse(bytes)) == contents(CodeObject::parse(bytes.to_vec())));
    accepted(CodeObject::parse(bytes))
        .map(check_object)
        .is_some()
}

fn check_object(mut object: CodeObject) {
    object.kernels().for_each(check_kernel);
    let contents = object.contents_at(0x7fff_ffff_f000).to_vec();
    assert!(contents.len() as u64 <= object.size() && object.size() <= code::MAX_LOADED_SIZE);
}

fn check_kernel(kernel: &KernelInfo) {
    assert!(kernel.explicit_size <= code::MAX_ARGUMENT_SIZE);
    assert!(
        kernel
            .parameters
            .iter()
            .all(|argument| argument.offset + argument.size <= kernel.explicit_size)
    );
    assert!((1..=1024).contains(&kernel.max_block_size));
    Occupancy::new(&gfx908(), kernel).workgroups(kernel.max_block_size, 0);
    code::demangle(&kernel.name);
}

fn metadata(bytes: &[u8]) -> bool {
    accepted(Note::parse(bytes)).is_some_and(|note| {
        let kernels = note
            .kernels
            .iter()
            .filter_map(|kernel| accepted(kernel.check(&code::Descriptor::default())));
        kernels.inspect(check_kernel).count() == note.kernels.len()
    })
}

fn handle(bytes: &[u8]) -> bool {
    let Some(given) = bytes.first_chunk() else {
        return false;
    };
    // No fuzzer would find the checksum, and so nothing behind it.
    let mut mended: HandleBytes = *given;
    mended[60..].copy_from_slice(&md5::compute(&given[..60])[..4]);
    if let Ok(handle) = IpcHandle::decode(&mended) {
        assert_eq!(IpcHandle::decode(&handle.encode()), Ok(handle));
    }
    IpcHandle::decode(given)
        .inspect(|_| assert_eq!(*given, mended))
        .is_ok()
}

fn message(bytes: &[u8]) -> bool {
    let request = Request::decode(bytes)
        .inspect(|read| assert_eq!(Request::decode(&read.encode()), Ok(*read)));
    let reply =
        Reply::decode(bytes).inspect(|read| assert_eq!(Reply::decode(&read.encode()), Ok(*read)));
    let pool = PoolFile::decode(bytes)
        .inspect(|read| assert_eq!(PoolFile::decode(&read.encode()), Ok(*read)));
    let readings = [request.is_ok(), reply.is_ok(), pool.is_ok()]
        .into_iter()
        .filter(|&is_ok| is_ok)
        .count();
    assert!(readings <= 1);
    readings == 1
}
