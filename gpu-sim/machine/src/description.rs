//! Reads a machine from its TOML file.

use std::fs::File;
use std::io::Read;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::{Chip, Gpu, Kernel, Links, Machine};

/// The built-in machines, by name.
pub const PRESETS: [(&str, &str); 11] = [
    ("rx6800xt", include_str!("../presets/rx6800xt.toml")),
    ("2xmi100", include_str!("../presets/2xmi100.toml")),
    ("mi250x", include_str!("../presets/mi250x.toml")),
    ("radeonvii", include_str!("../presets/radeonvii.toml")),
    ("mi300x", include_str!("../presets/mi300x.toml")),
    ("rx7900xtx", include_str!("../presets/rx7900xtx.toml")),
    ("rx9070xt", include_str!("../presets/rx9070xt.toml")),
    ("strix-halo", include_str!("../presets/strix-halo.toml")),
    ("small-bar", include_str!("../presets/small-bar.toml")),
    ("no-peers", include_str!("../presets/no-peers.toml")),
    ("none", include_str!("../presets/none.toml")),
];

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_GPUS: usize = 16;
const MIB: u64 = 1 << 20;
const MEMORY_MIB: RangeInclusive<u64> = 64..=1 << 22;

/// Why a machine could not be had.
#[derive(Debug, thiserror::Error)]
pub enum DescriptionError {
    /// The name is no preset, and no file could be read under it.
    #[error("`{name}` is not a preset ({}), and cannot be read as a machine file: {cause}", PRESETS.map(|preset| preset.0).join(", "))]
    Unreadable {
        /// What the user asked for.
        name: String,
        /// What reading it gave.
        cause: std::io::Error,
    },
    /// The file has a mistake.
    #[error("{name}, line {line}: {message}")]
    Mistake {
        /// The file.
        name: String,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        message: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MachineTable {
    kernel: Option<Spanned<Value>>,
    stable_fixes: Option<bool>,
    #[serde(default)]
    svm: bool,
    pcie_atomics: Option<bool>,
    #[serde(default)]
    iommu: bool,
    links: Option<Spanned<Value>>,
    host_memory_mib: Option<Spanned<u64>>,
    #[serde(default)]
    gpu: Vec<Spanned<GpuTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GpuTable {
    chip: Spanned<Value>,
    compute_units: Spanned<u64>,
    vram_mib: Spanned<u64>,
    bar_mib: Option<Spanned<u64>>,
    target_version: Option<Spanned<u64>>,
    #[serde(default)]
    denied: bool,
    render_node: Option<bool>,
    serial_number: Option<bool>,
}

/// A message, and the bytes of the file that it is about.
type Mistake = (Range<usize>, String);

impl Machine {
    /// The preset of that name, or else the machine in that file.
    pub fn load(name: &str) -> Result<Self, DescriptionError> {
        if let Some((_, text)) = PRESETS
            .iter()
            .find(|preset| preset.0.eq_ignore_ascii_case(name.trim()))
        {
            return Self::parse(name, text);
        }
        let unreadable = |cause| DescriptionError::Unreadable {
            name: name.into(),
            cause,
        };
        let mut text = String::new();
        File::open(name)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .map_err(unreadable)?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(unreadable(std::io::Error::other("it is larger than 1 MiB")));
        }
        Self::parse(name, &text)
    }

    /// The machine that `text` describes. `name` is for messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, DescriptionError> {
        toml::from_str(text)
            .map_err(|error| (error.span().unwrap_or_default(), plainly(error.message())))
            .and_then(|table: MachineTable| table.check(text))
            .map_err(|(span, message)| DescriptionError::Mistake {
                name: name.into(),
                line: 1 + text
                    .bytes()
                    .take(span.start)
                    .filter(|&byte| byte == b'\n')
                    .count(),
                message,
            })
    }
}

impl MachineTable {
    fn check(self, text: &str) -> Result<Machine, Mistake> {
        if let Some(extra) = self.gpu.get(MAX_GPUS) {
            return Err((
                extra.span(),
                format!("a machine has at most {MAX_GPUS} GPUs"),
            ));
        }
        let links = self
            .links
            .as_ref()
            .map_or(Ok(Links::None), |value| word(text, value))?;
        let mut gpus: Vec<Gpu> = Vec::new();
        for (index, table) in self.gpu.iter().map(Spanned::get_ref).enumerate() {
            let gpu = table.check(text, index)?;
            if links == Links::Xgmi && gpu.chip.xgmi_engines == 0 {
                return Err((
                    table.chip.span(),
                    format!("{} has no xGMI links: use pcie or none", gpu.chip.target),
                ));
            }
            if links == Links::Xgmi && gpus.first().is_some_and(|first| first.chip != gpu.chip) {
                return Err((
                    table.chip.span(),
                    "the GPUs of an xGMI hive must have the same chip".into(),
                ));
            }
            gpus.push(gpu);
        }
        let host_memory = self.host_memory_mib.map_or(Ok(65_536), |mib| {
            number("host_memory_mib", &mib, MEMORY_MIB)
        })?;
        Ok(Machine {
            kernel: self
                .kernel
                .as_ref()
                .map_or(Ok(Kernel::Linux6_12), |value| word(text, value))?,
            stable_fixes: self.stable_fixes.unwrap_or(true),
            svm: self.svm,
            pcie_atomics: self.pcie_atomics.unwrap_or(true),
            iommu: self.iommu,
            links,
            host_memory: host_memory * MIB,
            gpus,
        })
    }
}

impl GpuTable {
    fn check(&self, text: &str, index: usize) -> Result<Gpu, Mistake> {
        let chip: &Chip = word(text, &self.chip)?;
        let arrays = u64::from(chip.arrays() * chip.xccs);
        let units = arrays..=arrays * u64::from(chip.units_per_array);
        let vram = number("vram_mib", &self.vram_mib, MEMORY_MIB)?;
        let bar = self
            .bar_mib
            .as_ref()
            .map_or(Ok(vram), |mib| number("bar_mib", mib, MEMORY_MIB))?;
        Ok(Gpu {
            index,
            chip,
            target_version: match &self.target_version {
                Some(version) => number("target_version", version, 70_000..=999_999)? as u32,
                None => chip.target_version,
            },
            compute_units: number("compute_units", &self.compute_units, units)? as u32,
            vram: vram * MIB,
            visible_vram: bar.min(vram) * MIB,
            denied: self.denied,
            has_render_node: self.render_node.unwrap_or(true),
            has_serial_number: self.serial_number.unwrap_or(!chip.is_apu),
        })
    }
}

/// Serde's message, in TOML's terms. The GPUs are the only sequence.
fn plainly(message: &str) -> String {
    message
        .replace(
            "expected a sequence",
            "expected [[gpu]], in double brackets, before each GPU",
        )
        .replace("expected u64", "expected a whole number")
}

/// Parses a setting that names one of a few things. A release may be typed without its quotes.
fn word<T: FromStr<Err = String>>(file: &str, value: &Spanned<Value>) -> Result<T, Mistake> {
    match value.get_ref() {
        Value::String(text) => text.parse(),
        Value::Float(_) | Value::Integer(_) => file[value.span()].parse(),
        other => Err(format!("expected a string, found {}", other.type_str())),
    }
    .map_err(|message| (value.span(), message))
}

fn number(key: &str, value: &Spanned<u64>, allowed: RangeInclusive<u64>) -> Result<u64, Mistake> {
    let (number, low, high) = (*value.get_ref(), allowed.start(), allowed.end());
    if allowed.contains(&number) {
        Ok(number)
    } else {
        Err((
            value.span(),
            format!("{key} is {number}, but must be between {low} and {high}"),
        ))
    }
}
