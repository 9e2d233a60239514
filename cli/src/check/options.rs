//! The options of `coxa run --check`.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use gpu_sim_hub::finding::{Finding, Kind};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

const DEFAULT_LIMIT: usize = 20;

/// Each of these options turns the check on.
#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Finding bugs in kernels")]
pub struct CheckArgs {
    /// Run on a simulated GPU, and report accesses out of bounds, reads of unwritten memory and
    /// races on shared memory. Exits with status 70 if there are any
    #[arg(long, overrides_with = "check")]
    check: bool,
    /// Also report allocations that are never freed
    #[arg(long, overrides_with = "check_leaks")]
    pub check_leaks: bool,
    /// Also write the reports to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    pub check_json: Option<PathBuf>,
    /// Show at most N reports [default: 20]
    #[arg(long, value_name = "N")]
    check_limit: Option<usize>,
    /// Leave out one kind of report, such as race, or only where TEXT is in the name of the kernel,
    /// a function or a file
    #[arg(long, value_name = "KIND[:TEXT]")]
    check_ignore: Vec<Ignored>,
}

impl CheckArgs {
    pub fn is_on(&self) -> bool {
        *self != Self::default()
    }

    pub fn limit(&self) -> usize {
        self.check_limit.unwrap_or(DEFAULT_LIMIT)
    }

    pub fn ignores(&self, finding: &Finding) -> bool {
        let names: Vec<&String> = finding
            .stacks()
            .flatten()
            .flat_map(|frame| [&frame.function, &frame.file, &frame.module])
            .chain([&finding.kernel])
            .flatten()
            .collect();
        self.check_ignore.iter().any(|Ignored { kind, text }| {
            *kind == finding.kind
                && (text.is_empty() || names.iter().any(|name| name.contains(text)))
        })
    }
}

#[derive(Clone, PartialEq)]
struct Ignored {
    kind: Kind,
    text: String,
}

impl FromStr for Ignored {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        let (kind, text) = given.split_once(':').unwrap_or((given, ""));
        let kind = kind.trim().to_ascii_lowercase().replace("ised", "ized");
        Ok(Self {
            kind: Kind::deserialize(StrDeserializer::new(&kind))?,
            text: text.trim().into(),
        })
    }
}
