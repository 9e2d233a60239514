//! Executables: code objects on GPUs, and their symbols.

use std::collections::HashMap;
use std::sync::Arc;

use coxa_core::Core;
use coxa_core::memory::{Allocation, Backing, Kind};
use hsa_backend::code::{self, CodeObject, Image, Linkage, SymbolKind};
use hsa_backend::{Gpu, Module};
use parking_lot::Mutex;

use super::reader::Reader;
use crate::error::{Result, ensure, error};
use crate::handles::{Table, Tag};
use crate::status::Status;

pub static EXECUTABLES: Table<Executable> =
    Table::new(Tag::Executable, "executable", Status::INVALID_EXECUTABLE);
pub static LOADED_CODE: Table<LoadedCode> = Table::new(
    Tag::LoadedCode,
    "loaded code object",
    Status::INVALID_ARGUMENT,
);
pub static SYMBOLS: Table<Symbol> =
    Table::new(Tag::Symbol, "symbol", Status::INVALID_EXECUTABLE_SYMBOL);

pub struct Symbol {
    pub name: String,
    /// `None` for a variable that the application has defined for all agents.
    pub gpu: Option<usize>,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
}

/// A code object on one GPU.
pub struct LoadedCode {
    pub executable: u64,
    pub gpu: usize,
    pub address: u64,
    pub size: u64,
    pub reader: Arc<Reader>,
    pub linkage: Linkage,
}

pub struct Executable {
    /// The application's `hsa_profile_t`, which has no effect.
    pub profile: u32,
    /// Its `hsa_default_float_rounding_mode_t`, which has none either.
    pub rounding_mode: u32,
    /// It is not held while code is copied to a GPU.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_frozen: bool,
    /// The handles of its code objects.
    loaded: Vec<u64>,
    /// The handles of its symbols.
    symbols: HashMap<(Option<usize>, String), u64>,
}

impl State {
    fn check_unfrozen(&self) -> Result {
        ensure!(
            !self.is_frozen,
            FROZEN_EXECUTABLE,
            "the executable is frozen"
        );
        Ok(())
    }

    fn check_new(&self, gpu: Option<usize>, name: &str) -> Result {
        ensure!(
            !self.symbols.contains_key(&(gpu, name.into())),
            VARIABLE_ALREADY_DEFINED,
            "the executable has a symbol {name} already"
        );
        Ok(())
    }

    fn add(&mut self, symbol: Symbol) {
        self.symbols
            .insert((symbol.gpu, symbol.name.clone()), SYMBOLS.add(symbol));
    }

    /// The symbol of a GPU, or else the one for all agents.
    fn find(&self, gpu: Option<usize>, name: &str) -> Option<u64> {
        let of = |gpu| self.symbols.get(&(gpu, name.into())).copied();
        of(gpu).or_else(|| of(None))
    }
}

impl Executable {
    pub fn new(profile: u32, rounding_mode: u32) -> Self {
        Self {
            profile,
            rounding_mode,
            state: Mutex::default(),
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.state.lock().is_frozen
    }

    pub fn freeze(&self) -> Result {
        let mut state = self.state.lock();
        state.check_unfrozen()?;
        state.is_frozen = true;
        Ok(())
    }

    /// Defines a variable for the code objects that are loaded afterwards.
    pub fn define(
        &self,
        gpu: Option<usize>,
        name: &str,
        address: u64,
        is_constant: bool,
    ) -> Result {
        let mut state = self.state.lock();
        state.check_unfrozen()?;
        state.check_new(gpu, name)?;
        state.add(Symbol {
            name: name.into(),
            gpu,
            address,
            size: 0,
            kind: SymbolKind::Variable {
                alignment: 0,
                is_constant,
            },
        });
        Ok(())
    }

    /// Loads a code object, and returns the handle of that. `own_handle` is the executable's.
    pub fn load(
        &self,
        core: &Core,
        own_handle: u64,
        gpu: &'static Gpu,
        reader: Arc<Reader>,
    ) -> Result<u64> {
        let index = gpu.index();
        ensure!(
            reader.bytes.starts_with(b"\x7fELF"),
            INVALID_CODE_OBJECT,
            "it is no ELF file; HSA takes no offload bundles"
        );
        let object = self.link(gpu, &reader)?;
        let linkage = Linkage::read(&reader.bytes, &object)?;
        let module = match Module::load_as_is(gpu, object).map_err(coxa_core::Error::from) {
            Err(error) if error.is_out_of_memory() => {
                core.memory.reclaimer.trim(index);
                Module::load_as_is(gpu, self.link(gpu, &reader)?)?
            }
            module => module?,
        };
        let (address, size) = (module.memory().address(), module.memory().size());

        let mut state = self.state.lock();
        state.check_unfrozen()?;
        for symbol in &linkage.symbols {
            state.check_new(Some(index), &symbol.name)?;
        }
        // It is an allocation, so that the addresses of its variables work in copies and queries.
        core.memory.publish(Allocation::new(
            address,
            size,
            Kind::Code,
            index,
            Backing::Code(module),
        ))?;
        for symbol in &linkage.symbols {
            state.add(Symbol {
                name: symbol.name.clone(),
                gpu: Some(index),
                address: address + symbol.offset,
                size: symbol.size,
                kind: symbol.kind,
            });
        }
        let ends = linkage
            .segments
            .iter()
            .map(|segment| segment.offset + segment.size);
        let handle = LOADED_CODE.add(LoadedCode {
            executable: own_handle,
            gpu: index,
            address,
            size: ends.max().unwrap_or(0),
            reader,
            linkage,
        });
        state.loaded.push(handle);
        Ok(handle)
    }

    /// Parses a code object, and gives it the variables that it needs from this executable.
    fn link(&self, gpu: &Gpu, reader: &Reader) -> Result<CodeObject> {
        let mut object = code::select(Image::new(&reader.bytes), gpu.model())?;
        let state = self.state.lock();
        state.check_unfrozen()?;
        object.link(|name| {
            Some(
                SYMBOLS
                    .get(state.find(Some(gpu.index()), name)?)
                    .ok()?
                    .address,
            )
        });
        match object.undefined_symbol() {
            None => Ok(object),
            Some(name) => Err(error!(
                VARIABLE_UNDEFINED,
                "the code needs {name}; define it before loading"
            )),
        }
    }

    pub fn symbol(&self, gpu: Option<usize>, name: &str) -> Result<u64> {
        let found = self.state.lock().find(gpu, name);
        // Programs ask for symbols that their code may lack.
        found.ok_or_else(|| {
            error!(INVALID_SYMBOL_NAME, "the executable has no symbol {name:?}").expected()
        })
    }

    /// The handles of the symbols whose GPU is wanted, in the order of their definition.
    pub fn symbols(&self, is_wanted: impl Fn(Option<usize>) -> bool) -> Vec<u64> {
        let state = self.state.lock();
        let wanted = state.symbols.iter().filter(|((gpu, _), _)| is_wanted(*gpu));
        let mut handles: Vec<_> = wanted.map(|(_, &handle)| handle).collect();
        handles.sort_unstable();
        handles
    }

    pub fn loaded_code(&self) -> Vec<u64> {
        self.state.lock().loaded.clone()
    }

    /// Frees its code. As HSA requires, none of its kernels may be running.
    pub fn unload(&self) -> Result {
        let mut state = self.state.lock();
        state.is_frozen = true;
        let symbols = std::mem::take(&mut state.symbols);
        let loaded = std::mem::take(&mut state.loaded);
        drop(state);
        for handle in symbols.into_values() {
            SYMBOLS.remove(handle)?;
        }
        for handle in loaded {
            let address = LOADED_CODE.remove(handle)?.address;
            // After a trap, other waves may still be running the code.
            if let Some(core) = Core::started().filter(|core| core.system.check().is_ok()) {
                core.memory
                    .allocations
                    .remove(address, |kind| kind == Kind::Code)?;
            }
        }
        Ok(())
    }
}
