//! The Linux releases that the simulator models.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A Linux release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kernel {
    /// Linux 6.1, Debian 12's.
    Linux6_1,
    /// Linux 6.12, Debian 13's.
    Linux6_12,
}

impl Kernel {
    /// The minor version of its KFD interface.
    pub fn kfd_minor(self) -> u32 {
        match self {
            Self::Linux6_1 => 11,
            Self::Linux6_12 => 17,
        }
    }

    /// The minor version of its amdgpu DRM interface.
    pub fn drm_minor(self) -> u32 {
        match self {
            Self::Linux6_1 => 49,
            Self::Linux6_12 => 61,
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linux6_1 => "6.1",
            Self::Linux6_12 => "6.12",
        })
    }
}

impl FromStr for Kernel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "6.1" => Ok(Self::Linux6_1),
            "6.12" => Ok(Self::Linux6_12),
            _ => Err(format!("unknown kernel release `{text}`: use 6.1 or 6.12")),
        }
    }
}
