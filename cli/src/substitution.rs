//! The variables that give Coxa to a process and all its descendants, however they ask for HIP.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::files::{AUDITOR, LINK_NAME};

/// With an auditor, glibc lays out static thread-local storage before it has seen a program's
/// libraries, and keeps only 1,664 bytes for them. jemalloc alone takes 2,632.
const STATIC_TLS_TUNABLE: &str = "glibc.rtld.optional_static_tls";
const SPARE_STATIC_TLS: u64 = 4096;
/// Triton refuses a runtime that is not the very file of ROCm's wheel, unless this names one.
const TRITON_RUNTIME: &str = "TRITON_LIBHIP_PATH";
/// With any auditor, glibc's clean-up for Valgrind frees two blocks that it never allocated.
const VALGRIND_OPTION: &str = "--run-libc-freeres=no";

/// What a variable was set to before.
pub type Inherited = fn(&str) -> Option<OsString>;

/// The value that this process has.
pub fn inherited(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Each variable with its new value, for Coxa's libraries in `ours` and a program whose libraries
/// are known to need so many bytes of static thread-local storage.
pub fn variables(ours: &Path, static_tls: u64, before: Inherited) -> Vec<(&'static str, OsString)> {
    // The last auditor has the last word. Another Coxa's is dropped, since a process has one Coxa.
    let auditors = list_with(before("LD_AUDIT"), AUDITOR, ours.join(AUDITOR).as_os_str());

    let tunables = before("GLIBC_TUNABLES");
    let chosen = tunables.as_deref().and_then(static_tls_in).unwrap_or(0);
    let bytes = chosen.max(static_tls + SPARE_STATIC_TLS);
    let setting = format!("{STATIC_TLS_TUNABLE}={bytes}");
    // Of two options the later wins, which is the user's.
    let valgrind_options = match before("VALGRIND_OPTS") {
        Some(options) if options.as_bytes().starts_with(VALGRIND_OPTION.as_bytes()) => options,
        Some(options) => [VALGRIND_OPTION.as_ref(), &*options].join(OsStr::new(" ")),
        None => VALGRIND_OPTION.into(),
    };
    vec![
        ("LD_AUDIT", auditors),
        ("VALGRIND_OPTS", valgrind_options),
        (
            "GLIBC_TUNABLES",
            list_with(tunables, STATIC_TLS_TUNABLE, setting.as_ref()),
        ),
        (
            TRITON_RUNTIME,
            before(TRITON_RUNTIME).unwrap_or_else(|| ours.join(LINK_NAME).into()),
        ),
    ]
}

fn static_tls_in(tunables: &OsStr) -> Option<u64> {
    let settings = tunables.to_str()?.rsplit(':');
    let value = settings
        .filter_map(|setting| setting.split_once('='))
        .find_map(|(name, value)| (name == STATIC_TLS_TUNABLE).then_some(value))?;
    match value.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => value.parse().ok(),
    }
}

/// A list with `entry` at its end, and without the entries that mention `replaced`.
fn list_with(list: Option<OsString>, replaced: &str, entry: &OsStr) -> OsString {
    let list = list.unwrap_or_default();
    let mut entries: Vec<_> = list
        .as_bytes()
        .split(|&byte| byte == b':')
        .map(OsStr::from_bytes)
        .filter(|old| !old.is_empty() && !old.to_string_lossy().contains(replaced))
        .collect();
    entries.push(entry);
    entries.join(OsStr::new(":"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_settings_stay() {
        let before = |name: &str| match name {
            "LD_AUDIT" => Some("/old/libcoxa_audit.so:other.so".into()),
            "GLIBC_TUNABLES" => Some("glibc.rtld.optional_static_tls=0x10000:a.b=1".into()),
            "VALGRIND_OPTS" => Some("-q".into()),
            _ => Some("/mine/libamdhip64.so".into()),
        };
        let values: Vec<_> = variables(Path::new("/p"), 100, before)
            .into_iter()
            .map(|(_, value)| value)
            .collect();
        let tunables = "a.b=1:glibc.rtld.optional_static_tls=65536";
        assert_eq!(
            values,
            [
                "other.so:/p/libcoxa_audit.so",
                "--run-libc-freeres=no -q",
                tunables,
                "/mine/libamdhip64.so"
            ]
        );
    }
}
