//! The environment variables. Spaces and letter case do not matter; a value that cannot be
//! understood is reported and has no effect.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

/// How long a wait goes without progress before it says so, unless the user has chosen.
const DEFAULT_STALL_NOTICE: Duration = Duration::from_secs(30);
const MAX_HW_QUEUES: u32 = 32;

/// What the user has set. `docs/settings.md` describes each variable.
pub struct Settings {
    /// `ROCR_VISIBLE_DEVICES`, which lists the GPUs of the whole process, with its value.
    pub process_devices: Option<(&'static str, String)>,
    /// The variable that picks HIP's devices from those, with its value.
    pub hip_devices: Option<(&'static str, String)>,
    /// `HSA_XNACK`: whether GPUs retry an access after a page fault.
    pub xnack: bool,
    /// `HSA_ENABLE_SDMA`: whether copies may use the copy engines.
    pub use_sdma: bool,
    /// `HSA_FORCE_FINE_GRAIN_PCIE`: whether HSA lists a fine-grained pool for a GPU with no xGMI.
    pub fine_grain_pcie: bool,
    /// `GPU_MAX_HW_QUEUES`.
    pub max_queues: Option<usize>,
    /// `COXA_GUARD`: whether each allocation ends at an unmapped page.
    pub guard: bool,
    /// `HIP_LAUNCH_BLOCKING`: whether a launch waits for its kernel.
    pub launch_blocking: bool,
    /// `HIP_HOST_COHERENT`: whether pinned memory is coherent unless its flags say otherwise.
    pub host_coherent: bool,
    /// `HIP_HIDDEN_FREE_MEM`: how much less free memory is reported than there is.
    pub hidden_free_bytes: u64,
    /// `COXA_STALL_NOTICE`.
    pub stall_notice: Option<Duration>,
    /// `COXA_WAIT_TIMEOUT`.
    pub wait_timeout: Option<Duration>,
    /// `COXA_IPC_DIR`: where the socket files of IPC go.
    pub ipc_directory: PathBuf,
    /// `COXA_IPC_ANY_USER`: whether other users may open this process's IPC handles.
    pub ipc_any_user: bool,
}

impl Settings {
    pub(crate) fn from_environment() -> Self {
        // An empty list is kept, because it hides every GPU, as it does on CUDA.
        let list = |name| Some((name, text(name)?));
        let count = |name| setting(name, "a whole number", |value| value.parse::<u32>().ok());
        Self {
            process_devices: list("ROCR_VISIBLE_DEVICES"),
            hip_devices: list("HIP_VISIBLE_DEVICES").or_else(|| list("CUDA_VISIBLE_DEVICES")),
            xnack: switch("HSA_XNACK").unwrap_or(false),
            use_sdma: switch("HSA_ENABLE_SDMA").unwrap_or(true),
            fine_grain_pcie: switch("HSA_FORCE_FINE_GRAIN_PCIE").unwrap_or(false),
            max_queues: count("GPU_MAX_HW_QUEUES")
                .map(|count| count.clamp(1, MAX_HW_QUEUES) as usize),
            guard: switch("COXA_GUARD").unwrap_or(false),
            launch_blocking: switch("HIP_LAUNCH_BLOCKING").unwrap_or(false),
            host_coherent: switch("HIP_HOST_COHERENT").unwrap_or(false),
            hidden_free_bytes: u64::from(count("HIP_HIDDEN_FREE_MEM").unwrap_or(0)) << 20,
            stall_notice: seconds("COXA_STALL_NOTICE").unwrap_or(Some(DEFAULT_STALL_NOTICE)),
            wait_timeout: seconds("COXA_WAIT_TIMEOUT").flatten(),
            ipc_directory: path("COXA_IPC_DIR").unwrap_or_else(|| "/tmp".into()),
            ipc_any_user: switch("COXA_IPC_ANY_USER").unwrap_or(false),
        }
    }
}

/// The path in a variable, made absolute so that it survives a `chdir`.
pub(crate) fn path(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    std::path::absolute(OsStr::from_bytes(value.as_bytes().trim_ascii())).ok()
}

/// The target version whose code the GPU of this topology node is to run, if the user has set one.
pub(crate) fn overridden_version(node: u32) -> Option<u32> {
    let read = |name: &str| setting(name, "a version such as 10.3.0", parse_version);
    read(&format!("HSA_OVERRIDE_GFX_VERSION_{node}")).or_else(|| read("HSA_OVERRIDE_GFX_VERSION"))
}

/// Turns "10.3.0" into 100300, which is how the topology gives `gfx_target_version`.
fn parse_version(value: &str) -> Option<u32> {
    let parts: Option<Vec<u32>> = value
        .split('.')
        .map(|part| part.trim().parse().ok())
        .collect();
    match parts?[..] {
        [major @ ..64, minor @ ..16, stepping @ ..16] => {
            Some(major * 10000 + minor * 100 + stepping)
        }
        _ => None,
    }
}

/// The filter for env_logger.
pub(crate) fn log_filter() -> String {
    let amd_level = text("AMD_LOG_LEVEL").filter(|level| !level.is_empty());
    // This complaint cannot go through the logger, which is only being set up.
    let ignore =
        |name, value, expected| eprintln!("coxa: {name}={value:?} is ignored: expected {expected}");
    let default = match amd_level
        .as_ref()
        .map_or(Ok(0), |level| level.parse::<u32>())
    {
        Ok(0..=2) => "warn",
        Ok(3) => "debug",
        Ok(_) => "trace",
        Err(_) => {
            ignore(
                "AMD_LOG_LEVEL",
                amd_level.unwrap_or_default(),
                "a whole number",
            );
            "warn"
        }
    };
    let Some(chosen) = text("COXA_LOG").filter(|filter| !filter.is_empty()) else {
        return default.into();
    };
    match parse_switch(&chosen) {
        Some(true) => "info".into(),
        Some(false) => "off".into(),
        None if chosen.contains('=') || chosen.parse::<log::LevelFilter>().is_ok() => {
            format!("{default},{chosen}")
        }
        None if chosen == "warning" => "warn".into(),
        None => {
            ignore("COXA_LOG", chosen, "off, error, warn, info, debug or trace");
            default.into()
        }
    }
}

fn text(name: &str) -> Option<String> {
    Some(
        std::env::var_os(name)?
            .to_string_lossy()
            .trim()
            .to_lowercase(),
    )
}

fn setting<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let value = text(name).filter(|value| !value.is_empty())?;
    let parsed = parse(&value);
    if parsed.is_none() {
        log::warn!("{name}={value:?} is ignored: expected {expected}");
    }
    parsed
}

fn switch(name: &str) -> Option<bool> {
    setting(name, "1 or 0", parse_switch)
}

fn parse_switch(value: &str) -> Option<bool> {
    match value {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// A time. The outer `None` means that the variable is not set, and the inner one means "never".
fn seconds(name: &str) -> Option<Option<Duration>> {
    setting(name, "a number of seconds", parse_seconds)
}

fn parse_seconds(value: &str) -> Option<Option<Duration>> {
    if parse_switch(value) == Some(false) {
        return Some(None);
    }
    let time =
        Duration::try_from_secs_f64(value.trim_end_matches('s').trim_end().parse().ok()?).ok()?;
    Some(Some(time).filter(|time| !time.is_zero()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_has_three_numbers() {
        assert_eq!(
            ["10.3.0", "9. 0. 10"].map(parse_version),
            [Some(100300), Some(90010)]
        );
        assert_eq!(
            ["10.3", "gfx1030", "11.0.0.0", "11.0.999"].map(parse_version),
            [None; 4]
        );
    }

    #[test]
    fn seconds_are_read_as_people_write_them() {
        assert_eq!(
            parse_seconds("1.5 s"),
            Some(Some(Duration::from_millis(1500)))
        );
        assert_eq!(["0", "0.0", "off"].map(parse_seconds), [Some(None); 3]);
        assert_eq!(
            ["-1", "soon", "nan", "1e99", "5ms"].map(parse_seconds),
            [None; 5]
        );
    }
}
