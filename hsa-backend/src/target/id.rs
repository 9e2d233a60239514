//! Target ids such as `gfx90a:sramecc+:xnack-`.

use std::fmt;

/// A processor and its features. In code, `None` means that either setting will do; in a GPU, that
/// it has no such feature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetId {
    /// LLVM's name for the processor.
    pub processor: String,
    /// Whether on-chip memories have ECC.
    pub sramecc: Option<bool>,
    /// Whether page faults are retried.
    pub xnack: Option<bool>,
}

impl TargetId {
    /// Finds the id at the end of a bundle entry's name or of a full target triple. What stands
    /// on either side of `amdhsa` has changed between compilers.
    pub fn from_triple(triple: &str) -> Option<Self> {
        let (_, after) = triple.split_once("-amdhsa-")?;
        let mut parts = after[after.find("gfx")?..].split(':');
        let mut id = Self {
            processor: parts.next()?.into(),
            sramecc: None,
            xnack: None,
        };
        for feature in parts {
            match feature {
                "sramecc+" | "sramecc-" => id.sramecc = Some(feature.ends_with('+')),
                "xnack+" | "xnack-" => id.xnack = Some(feature.ends_with('+')),
                _ => return None,
            }
        }
        Some(id)
    }

    /// How well code with this id suits a GPU, whose family's generic target is `generic`. A higher
    /// score is more specific, and `None` means that it cannot run.
    pub fn fit(&self, gpu: &Self, generic: Option<&str>) -> Option<u32> {
        // The exact processor outweighs both features.
        let mut score = match self.processor.as_str() {
            exact if exact == gpu.processor => 4,
            family if Some(family) == generic => 0,
            _ => return None,
        };
        for (wanted, actual) in [(self.sramecc, gpu.sramecc), (self.xnack, gpu.xnack)] {
            match wanted {
                Some(setting) if setting != actual.unwrap_or(false) => return None,
                Some(_) => score += 1,
                None => {}
            }
        }
        Some(score)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = setting {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> TargetId {
        TargetId::from_triple(&format!("hipv4-amdgcn-amd-amdhsa--{text}")).unwrap()
    }

    #[test]
    fn every_compiler_s_spelling_of_a_triple_is_understood() {
        for triple in [
            "hip-amdgcn-amd-amdhsa-gfx942",
            "hipv4-amdgcn-amd-amdhsa-unknown-gfx942",
            "hip-amdgpu9.42-amd-amdhsa-unknown-gfx942",
            "amdgcn--amdhsa-amdgiz-gfx942",
        ] {
            assert_eq!(
                TargetId::from_triple(triple),
                Some(id("gfx942")),
                "{triple}"
            );
        }
    }

    #[test]
    fn the_most_specific_compatible_code_wins() {
        let gpu = id("gfx90a:sramecc+:xnack-");
        assert_eq!(gpu.to_string(), "gfx90a:sramecc+:xnack-");
        let fit = |code| id(code).fit(&gpu, Some("gfx9-generic"));
        assert!(fit("gfx90a:xnack-") > fit("gfx90a") && fit("gfx90a") > fit("gfx9-generic:xnack-"));
        assert!(fit("gfx9-generic").is_some());
        assert_eq!(
            [fit("gfx90a:xnack+"), fit("gfx90a:sramecc-"), fit("gfx908")],
            [None; 3]
        );
        assert_eq!(TargetId::from_triple("host-x86_64-unknown-linux-gnu"), None);
    }
}
