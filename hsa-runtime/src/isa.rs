//! Instruction sets. Each is a target id, and equal ids have the same handle.

use hsa_backend::GpuModel;
use hsa_backend::code::TargetId;
use parking_lot::Mutex;

use crate::error::{Result, error};
use crate::handles::Tag;

const TRIPLE: &str = "amdgcn-amd-amdhsa--";

/// Those that have a handle, by its number. The supported processors and features are few.
static KNOWN: Mutex<Vec<Isa>> = Mutex::new(Vec::new());

#[derive(Clone, PartialEq, Eq)]
pub struct Isa {
    target: TargetId,
    /// The generic processor whose code also runs on it.
    generic: Option<&'static str>,
    pub wave_size: u32,
}

impl Isa {
    /// What a GPU runs: its own target, and then its family's.
    pub fn all_of(model: &GpuModel) -> Vec<Self> {
        let own = Self {
            target: model.target.clone(),
            generic: model.generation.generic_target,
            wave_size: model.node.wave_size,
        };
        let mut all = vec![own.clone()];
        if let Some(processor) = own.generic {
            let target = TargetId {
                processor: processor.into(),
                // LLVM's gfx9-generic has no such feature, though some of its GPUs have.
                sramecc: own.target.sramecc.filter(|_| processor != "gfx9-generic"),
                xnack: own.target.xnack,
            };
            all.push(Self { target, ..own });
        }
        all
    }

    pub fn from_name(name: &str) -> Result<Self> {
        let parse = || {
            let target = TargetId::from_triple(name).filter(|_| name.starts_with(TRIPLE))?;
            let generation = hsa_backend::generation::Generation::named(&target.processor)?;
            Some(Self {
                target,
                generic: generation.generic_target,
                wave_size: if generation.paired_cus { 32 } else { 64 },
            })
        };
        parse().ok_or_else(|| {
            error!(
                INVALID_ISA_NAME,
                "{name:?} names no supported instruction set"
            )
        })
    }

    pub fn handle(&self) -> u64 {
        let mut known = KNOWN.lock();
        let position = known.iter().position(|other| other.target == self.target);
        let number = position.unwrap_or_else(|| {
            known.push(self.clone());
            known.len() - 1
        });
        Tag::Isa.handle(number as u64)
    }

    pub fn get(handle: u64) -> Result<Self> {
        let number = Tag::Isa.number(handle);
        let found = number.and_then(|number| KNOWN.lock().get(number as usize).cloned());
        found.ok_or_else(|| error!(INVALID_ISA, "{handle:#x} names no instruction set"))
    }

    pub fn name(&self) -> String {
        format!("{TRIPLE}{}", self.target)
    }

    /// Whether code for this one runs on an agent with the other.
    pub fn runs_on(&self, agent: &Self) -> bool {
        self.target.fit(&agent.target, agent.generic).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_where_its_processor_or_family_and_its_features_fit() {
        let isa = |id: &str| Isa::from_name(&format!("{TRIPLE}{id}")).unwrap();
        let agent = isa("gfx942:sramecc+:xnack-");
        for fitting in ["gfx942", "gfx942:xnack-", "gfx9-4-generic"] {
            assert!(isa(fitting).runs_on(&agent), "{fitting}");
        }
        for other in ["gfx90a", "gfx942:xnack+", "gfx11-generic"] {
            assert!(!isa(other).runs_on(&agent), "{other}");
        }
        assert_eq!(isa("gfx942").handle(), isa("gfx942").handle());
        assert!(Isa::from_name("gfx942").is_err());
        assert!(Isa::from_name(&format!("{TRIPLE}gfx1")).is_err());
    }
}
