//! The libraries that Coxa stands in for, and the names under which packages ship them.

use core::sync::atomic::AtomicU8;

use crate::path;

/// One of AMD's libraries.
pub struct Family {
    /// Its name up to `.so`.
    pub stem: &'static str,
    /// The major version for a caller that gives no hint of any.
    pub default_major: u8,
    /// The first version node that each major version brought, from the newest on.
    pub first_nodes: &'static [(&'static str, u8)],
    /// The major version that this process asked for first, or 0.
    pub first_major: AtomicU8,
}

static FAMILIES: [Family; 2] = [
    Family {
        stem: "libamdhip64",
        default_major: 6,
        first_nodes: &[("hip_6.5", 7), ("hip_6.0", 6), ("hip_4.2", 5)],
        first_major: AtomicU8::new(0),
    },
    Family {
        stem: "libhsa-runtime64",
        default_major: 1,
        first_nodes: &[("ROCR_1", 1)],
        first_major: AtomicU8::new(0),
    },
];

/// What a file's name says.
pub struct Request {
    pub family: &'static Family,
    pub major: Option<u8>,
}

/// Understands `libamdhip64.so`, `libamdhip64.so.6`, `libamdhip64.so.6.4.60400`, and the same with
/// the hash that auditwheel puts after the stem.
pub fn parse(name: &[u8]) -> Option<Request> {
    let (stem, version) = str::from_utf8(path::file_name(name))
        .ok()?
        .split_once(".so")?;
    let (family, suffix) = FAMILIES
        .iter()
        .find_map(|family| Some((family, stem.strip_prefix(family.stem)?)))?;
    let is_hashes = suffix.starts_with('-')
        && suffix
            .chars()
            .all(|letter| letter == '-' || letter.is_ascii_hexdigit());
    if !suffix.is_empty() && !is_hashes {
        return None;
    }
    let major = match version {
        "" => None,
        _ => Some(version.strip_prefix('.')?.split('.').next()?.parse().ok()?),
    };
    Some(Request { family, major })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runtimes_names_are_understood() {
        let hip = |major| Some(("libamdhip64", major));
        for (name, expected) in [
            ("libamdhip64.so", hip(None)),
            ("/a.so/lib/libamdhip64.so.7", hip(Some(7))),
            ("libamdhip64.so.6.4.60400", hip(Some(6))),
            ("libamdhip64-0a1b2c3d.so.6.2.60204", hip(Some(6))),
            (
                "libhsa-runtime64.so.1.18.0",
                Some(("libhsa-runtime64", Some(1))),
            ),
            ("libamdhip64-wrapper.so", None),
            ("libamdhip64_6.so", None),
            ("libamdhip64.so.old", None),
            ("libamdhip64.so.6/libc.so.6", None),
        ] {
            let parsed = parse(name.as_bytes()).map(|found| (found.family.stem, found.major));
            assert_eq!(parsed, expected, "{name}");
        }
    }
}
