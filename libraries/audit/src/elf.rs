//! What the dynamic section of a library's file says.

use std::fs::File;
use std::path::{Path, PathBuf};

use object::LittleEndian as LE;
use object::elf::{DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::ReadCache;
use object::read::elf::{Dyn, FileHeader, SectionHeader};

/// The strings of a dynamic section.
pub struct Dynamic {
    table: Vec<u8>,
    /// Where in the table its RPATH or RUNPATH starts.
    search_path: Option<usize>,
}

impl Dynamic {
    /// Returns `None` unless it is a dynamically linked ELF file.
    pub fn read(path: &Path) -> Option<Self> {
        // Opening a FIFO would block.
        let file = &ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?);
        let sections = FileHeader64::<LE>::parse(file)
            .ok()?
            .sections(LE, file)
            .ok()?;
        let (entries, table) = sections.dynamic(LE, file).ok()??;
        let search_path = entries
            .iter()
            .find(|entry| [DT_RPATH, DT_RUNPATH].contains(&entry.d_tag(LE)))
            .map(|entry| entry.d_val(LE) as usize);
        let table = sections.section(table).ok()?.data(LE, file).ok()?.to_vec();
        Some(Self { table, search_path })
    }

    /// Its soname, its version nodes and all its other names.
    pub fn strings(&self) -> impl Iterator<Item = &str> {
        self.table
            .split(|&byte| byte == 0)
            .filter_map(|bytes| str::from_utf8(bytes).ok())
    }

    /// The directories of its RPATH or RUNPATH, for a file in the directory `origin`.
    pub fn search_path(&self, origin: &Path) -> Option<Vec<PathBuf>> {
        let list = self
            .table
            .get(self.search_path?..)?
            .split(|&byte| byte == 0)
            .next()?;
        let origin = origin.to_str()?;
        let expand = |entry: &str| {
            entry
                .replace("${ORIGIN}", origin)
                .replace("$ORIGIN", origin)
        };
        Some(
            str::from_utf8(list)
                .ok()?
                .split(':')
                .map(|entry| expand(entry).into())
                .collect(),
        )
    }
}
