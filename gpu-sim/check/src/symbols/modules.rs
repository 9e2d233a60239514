//! The files that the loader has put into this process, and the process's own memory.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

/// The program or a shared library.
pub struct Module {
    pub path: PathBuf,
    /// What the loader has added to the addresses in the file.
    pub bias: u64,
    segments: Vec<Range<u64>>,
}

impl Module {
    pub fn all() -> Vec<Self> {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            all: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a module that stays loaded meanwhile, and `all` is the
            // vector below.
            let (info, name, headers, all) = unsafe {
                let info = &*info;
                (
                    info,
                    CStr::from_ptr(info.dlpi_name),
                    std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                    &mut *all.cast::<Vec<Module>>(),
                )
            };
            let segment = |header: &libc::Elf64_Phdr| {
                let start = info.dlpi_addr.wrapping_add(header.p_vaddr);
                start..start + header.p_memsz
            };
            let loaded = headers
                .iter()
                .filter(|header| header.p_type == libc::PT_LOAD);
            all.push(Module {
                path: OsStr::from_bytes(name.to_bytes()).into(),
                bias: info.dlpi_addr,
                segments: loaded.map(segment).collect(),
            });
            0
        }
        let mut all = Vec::<Self>::new();
        // SAFETY: `add` takes this vector.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
        // The loader gives the program no name, and a relative one may be from another directory.
        for module in all.iter_mut().filter(|module| module.path.is_relative()) {
            module.path = module.mapped_file().unwrap_or_default();
        }
        all
    }

    fn mapped_file(&self) -> Option<PathBuf> {
        let start = format!("{:x}-", self.segments.first()?.start & !0xfff);
        let maps = String::from_utf8_lossy(&std::fs::read("/proc/self/maps").ok()?).into_owned();
        let line = maps
            .lines()
            .find(|line| line.trim_start_matches('0').starts_with(&start))?;
        Some(line[line.find('/')?..].into())
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|range| range.contains(&address))
    }

    /// Whether its file's name begins with one of these.
    pub fn is_any_of(&self, prefixes: &[&str]) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        prefixes
            .iter()
            .any(|prefix| name.starts_with(prefix.as_bytes()))
    }
}

/// The contents of a file that the process has loaded code from.
pub fn map_file(path: &Path) -> Option<Mmap> {
    // SAFETY: whoever changed such a file in place would break the process anyway.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

/// Reads this process's memory, and fails where a plain load would crash.
pub struct OwnMemory(File);

impl OwnMemory {
    /// More than this is taken for a wild length.
    const MAX_READ: u64 = 4 << 30;

    pub fn open() -> Option<Self> {
        File::open("/proc/self/mem").ok().map(Self)
    }

    pub fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = (length <= Self::MAX_READ).then(|| vec![0; length as usize])?;
        self.0.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(address, 8)?.try_into().ok()?))
    }

    /// A C string no longer than a path, without its NUL.
    pub fn text(&self, address: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let length = self.0.read_at(&mut bytes, address).ok()?;
        bytes.truncate(bytes[..length].iter().position(|&byte| byte == 0)?);
        Some(bytes)
    }
}
