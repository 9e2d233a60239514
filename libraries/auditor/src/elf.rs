//! What the dynamic section of a 64-bit ELF file says. It is read as the loader reads it, through the
//! program headers.

const E_PHOFF: usize = 32;
const E_PHNUM: usize = 56;
const PROGRAM_HEADER_SIZE: usize = 56;
const P_OFFSET: usize = 8;
const P_VADDR: usize = 16;
const P_FILESZ: usize = 32;
const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;

const ENTRY_SIZE: usize = 16;
const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;
const DT_SONAME: usize = 14;
const DT_RPATH: usize = 15;
const DT_RUNPATH: usize = 29;

pub struct Dynamic<'a> {
    entries: &'a [u8],
    strings: &'a [u8],
}

impl<'a> Dynamic<'a> {
    /// Returns `None` unless it is a dynamically linked file.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        file.strip_prefix(b"\x7fELF\x02")?;
        let count = u16::from_le_bytes(*file.get(E_PHNUM..)?.first_chunk()?);
        let headers = file
            .get(word(file, E_PHOFF)?..)?
            .chunks_exact(PROGRAM_HEADER_SIZE)
            .take(count.into());
        let of_type = |wanted: u32| {
            headers
                .clone()
                .filter(move |header| header.starts_with(&wanted.to_le_bytes()))
        };
        let contents = |header: &[u8]| {
            file.get(word(header, P_OFFSET)?..)?
                .get(..word(header, P_FILESZ)?)
        };

        let entries = contents(of_type(PT_DYNAMIC).next()?)?;
        let (address, size) = (value(entries, DT_STRTAB)?, value(entries, DT_STRSZ)?);
        let strings = of_type(PT_LOAD).find_map(|header| {
            contents(header)?
                .get(address.checked_sub(word(header, P_VADDR)?)?..)?
                .get(..size)
        })?;
        Some(Self { entries, strings })
    }

    pub fn soname(&self) -> Option<&'a [u8]> {
        self.string(DT_SONAME)
    }

    /// Its RUNPATH or RPATH.
    pub fn search_path(&self) -> Option<&'a [u8]> {
        self.string(DT_RUNPATH).or_else(|| self.string(DT_RPATH))
    }

    /// Whether this is one of its names, such as that of a version node.
    pub fn mentions(&self, name: &str) -> bool {
        self.strings
            .split(|&byte| byte == 0)
            .any(|string| string == name.as_bytes())
    }

    fn string(&self, tag: usize) -> Option<&'a [u8]> {
        self.strings
            .get(value(self.entries, tag)?..)?
            .split(|&byte| byte == 0)
            .next()
    }
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(usize::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn value(entries: &[u8], tag: usize) -> Option<usize> {
    let entry = entries
        .chunks_exact(ENTRY_SIZE)
        .find(|entry| word(entry, 0) == Some(tag))?;
    word(entry, size_of::<usize>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_refused_or_read_within_its_bytes() {
        let mut file = std::fs::read("/proc/self/exe").unwrap();
        let needs_libc = |file: &[u8]| {
            Dynamic::parse(file).is_some_and(|dynamic| {
                dynamic.soname();
                dynamic.search_path();
                dynamic.mentions("libc.so.6")
            })
        };
        assert!(needs_libc(&file));
        for at in 0..1024 {
            assert!(!needs_libc(&file[..at]));
            for damage in [0x01, 0x80, 0xff] {
                file[at] ^= damage;
                needs_libc(&file);
                file[at] ^= damage;
            }
        }
    }
}
