//! The environment variables. Spaces and letter case do not matter; a value that cannot be understood
//! is reported and has no effect.

use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    /// Lists of devices. Each picks from what the one before left.
    pub visible_devices: Vec<(&'static str, String)>,
    pub xnack: bool,
    pub use_sdma: bool,
    pub max_queues: Option<usize>,
    pub guard: bool,
    pub launch_blocking: bool,
    pub host_coherent: bool,
    pub hidden_free_bytes: u64,
    pub stall_notice: Option<Duration>,
    pub wait_timeout: Option<Duration>,
    pub ipc_directory: PathBuf,
    pub ipc_any_user: bool,
}

impl Settings {
    pub fn from_environment() -> Self {
        let list = |name| Some((name, text(name)?));
        // As on CUDA, an empty list hides every GPU.
        let for_hip = list("HIP_VISIBLE_DEVICES").or_else(|| list("CUDA_VISIBLE_DEVICES"));
        let count = |name| setting(name, "a whole number", |value| value.parse::<u32>().ok());
        let directory = std::env::var_os("COXA_IPC_DIR")
            .map(|path| path.to_str().map_or(path.clone(), |text| text.trim().into()));
        Self {
            visible_devices: list("ROCR_VISIBLE_DEVICES").into_iter().chain(for_hip).collect(),
            xnack: switch("HSA_XNACK").unwrap_or(false),
            use_sdma: switch("HSA_ENABLE_SDMA").unwrap_or(true),
            max_queues: count("GPU_MAX_HW_QUEUES").map(|count| count.clamp(1, 32) as usize),
            guard: switch("COXA_GUARD").unwrap_or(false),
            launch_blocking: switch("HIP_LAUNCH_BLOCKING").unwrap_or(false),
            host_coherent: switch("HIP_HOST_COHERENT").unwrap_or(false),
            hidden_free_bytes: u64::from(count("HIP_HIDDEN_FREE_MEM").unwrap_or(0)) << 20,
            stall_notice: seconds("COXA_STALL_NOTICE").unwrap_or(Some(Duration::from_secs(30))),
            wait_timeout: seconds("COXA_WAIT_TIMEOUT").flatten(),
            ipc_directory: directory
                .and_then(|path| std::path::absolute(path).ok())
                .unwrap_or_else(|| "/tmp".into()),
            ipc_any_user: switch("COXA_IPC_ANY_USER").unwrap_or(false),
        }
    }
}

/// The target version whose code the GPU of this topology node is to run, if the user has set one.
pub fn overridden_version(node: u32) -> Option<u32> {
    let read = |name: &str| setting(name, "a version such as 10.3.0", parse_version);
    read(&format!("HSA_OVERRIDE_GFX_VERSION_{node}")).or_else(|| read("HSA_OVERRIDE_GFX_VERSION"))
}

fn parse_version(value: &str) -> Option<u32> {
    let parts: Option<Vec<u32>> = value.split('.').map(|part| part.trim().parse().ok()).collect();
    match parts?[..] {
        [major @ ..64, minor @ ..16, stepping @ ..16] => Some(major * 10000 + minor * 100 + stepping),
        _ => None,
    }
}

/// The filter for env_logger.
pub fn log_filter() -> String {
    let amd_level = text("AMD_LOG_LEVEL").filter(|level| !level.is_empty());
    // The logger does not exist yet.
    let ignore = |name, value, expected| eprintln!("coxa: {name}={value:?} is ignored: expected {expected}");
    let default = match amd_level.as_ref().map_or(Ok(0), |level| level.parse::<u32>()) {
        Ok(0..=2) => "warn",
        Ok(3) => "debug",
        Ok(_) => "trace",
        Err(_) => {
            ignore("AMD_LOG_LEVEL", amd_level.unwrap_or_default(), "a whole number");
            "warn"
        }
    };
    let Some(chosen) = text("COXA_LOG").filter(|filter| !filter.is_empty()) else { return default.into() };
    match parse_switch(&chosen) {
        Some(on) => if on { "info" } else { "off" }.into(),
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
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_lowercase())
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

/// A time; the inner `None` is "never".
fn seconds(name: &str) -> Option<Option<Duration>> {
    setting(name, "a number of seconds", parse_seconds)
}

fn parse_seconds(value: &str) -> Option<Option<Duration>> {
    if parse_switch(value) == Some(false) {
        return Some(None);
    }
    let time = Duration::try_from_secs_f64(value.trim_end_matches('s').trim_end().parse().ok()?).ok()?;
    Some(Some(time).filter(|time| !time.is_zero()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_has_three_numbers() {
        assert_eq!(["10.3.0", "9. 0. 10"].map(parse_version), [Some(100300), Some(90010)]);
        assert_eq!(["10.3", "gfx1030", "11.0.0.0", "11.0.999"].map(parse_version), [None; 4]);
    }

    #[test]
    fn seconds_are_read_as_people_write_them() {
        assert_eq!(parse_seconds("1.5 s"), Some(Some(Duration::from_millis(1500))));
        assert_eq!(["0", "0.0", "off"].map(parse_seconds), [Some(None); 3]);
        assert_eq!(["-1", "soon", "nan", "1e99", "5ms"].map(parse_seconds), [None; 5]);
    }
}
