//! Sound inputs to start from, made from Coxa's own GPU programs and encoders.

use std::io::Read;

use coxa_core::ipc::wire::{IpcHandle, Object, Open, PoolFile, Reply, Request};
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};

/// A code object for gfx908.
pub const GFX908: &[u8] = include_bytes!("../../hsa-backend/programs/gfx908.hsaco");
const GENERIC: &[u8] = include_bytes!("../../hsa-backend/programs/gfx10-3-generic.hsaco");
const OBJECTS: [Object; 3] = [Object::Memory, Object::Event, Object::PoolMemory];

pub(crate) fn code_objects() -> Vec<Vec<u8>> {
    vec![GFX908.into(), GENERIC.into()]
}

pub(crate) fn notes() -> Vec<Vec<u8>> {
    let note_of = |file: &[u8]| {
        let segments = FileHeader64::<LE>::parse(file)
            .ok()?
            .program_headers(LE, file)
            .ok()?;
        let mut notes = segments
            .iter()
            .find_map(|segment| segment.notes(LE, file).ok()?)?;
        Some(notes.next().ok()??.desc().to_vec())
    };
    [GFX908, GENERIC]
        .map(|file| note_of(file).expect("it has a note"))
        .into()
}

fn plain_bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut header = [
        &b"__CLANG_OFFLOAD_BUNDLE__"[..],
        &entries.len().to_le_bytes(),
    ]
    .concat();
    let start = header.len()
        + entries
            .iter()
            .map(|(name, _)| 24 + name.len())
            .sum::<usize>();
    let mut contents = Vec::new();
    for (name, code) in entries {
        header.extend(
            [start + contents.len(), code.len(), name.len()]
                .map(usize::to_le_bytes)
                .as_flattened(),
        );
        header.extend(name.as_bytes());
        contents.extend_from_slice(code);
    }
    [header, contents].concat()
}

fn compressed_bundle(plain: &[u8], version: u8, method: u8) -> Vec<u8> {
    let mut packed = Vec::new();
    if method == 0 {
        flate2::read::ZlibEncoder::new(plain, Default::default())
            .read_to_end(&mut packed)
            .expect("it is memory");
    } else {
        packed = zstd::encode_all(plain, 1).expect("memory can be written");
    }
    let (total_width, size_width) = [(0, 4), (4, 4), (8, 8)][usize::from(version) - 1];
    let total = 16 + total_width + size_width + packed.len();
    let (total, size) = (
        &total.to_le_bytes()[..total_width],
        &plain.len().to_le_bytes()[..size_width],
    );
    [
        b"CCOB",
        &[version, 0, method, 0],
        total,
        size,
        &md5::compute(plain)[..8],
        &packed,
    ]
    .concat()
}

pub(crate) fn bundles() -> Vec<Vec<u8>> {
    let plain = plain_bundle(&[
        ("host-x86_64-unknown-linux-gnu", &[]),
        ("hipv4-amdgcn-amd-amdhsa--gfx908:sramecc+:xnack+", &[]),
        ("hipv4-amdgcn-amd-amdhsa--gfx9-generic", &[]),
        ("hipv4-amdgcn-amd-amdhsa--gfx908", GFX908),
    ]);
    let compressed = [(1, 0), (2, 1), (3, 1)]
        .map(|(version, method)| compressed_bundle(&plain, version, method));
    compressed.into_iter().chain([plain]).collect()
}

pub(crate) fn handles() -> Vec<Vec<u8>> {
    let handle = |object| IpcHandle {
        object,
        host: [1; 8],
        broker: [2; 16],
        secret: [3; 16],
        pid: 4,
        any_user: false,
        pool: [5; 8],
    };
    OBJECTS.map(|object| handle(object).encode().into()).into()
}

pub(crate) fn messages() -> Vec<Vec<u8>> {
    let granted = Reply::Granted {
        buffer_serial: 1,
        offset: 4096,
        size: 100,
        flags: 3,
    };
    let replies = [
        granted,
        Reply::Unknown,
        Reply::Denied,
        Reply::Failed(12),
        Reply::Panicked,
    ]
    .map(|reply| reply.encode().into());
    let open = |object| {
        Request::Open(Open {
            object,
            secret: [3; 16],
            wants_descriptor: true,
        })
        .encode()
        .into()
    };
    let close = Request::Close([3; 16]).encode().into();
    let pool = PoolFile {
        name: [5; 8],
        gpu_id: 6,
    }
    .encode()
    .into();
    OBJECTS
        .map(open)
        .into_iter()
        .chain(replies)
        .chain([close, pool])
        .collect()
}
