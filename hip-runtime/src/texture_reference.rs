//! Texture references: global variables that stand for a texture.
//!
//! A reference is a structure on the host, and a copy of it in each device's module, from which a
//! kernel takes the handle of a texture object. Binding makes that object and writes both.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};

use hsa_backend::image::TexelFormat;
use parking_lot::Mutex;

use crate::code::{self, MODULES, Module};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::handles::Handle;
use crate::image::{ArrayFormat, ChannelFormat, Resource, Sampling, Texture};
use crate::runtime::Runtime;
use crate::transfer::{Direction, Transfer};

/// `textureReference`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Fields {
    pub normalized: c_int,
    pub read_mode: u32,
    pub filter: u32,
    pub address_modes: [u32; 3],
    pub channel_format: ChannelFormat,
    pub srgb: c_int,
    pub anisotropy: c_uint,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_limits: [f32; 2],
    object: Handle<Texture>,
    pub channels: c_uint,
    pub format: u32,
}

impl Fields {
    /// The reference of a module starts as in CUDA: one unsigned byte, which is read as a float.
    const OF_MODULE: Self = Self {
        normalized: 0,
        read_mode: Sampling::READ_NORMALIZED,
        filter: 0,
        address_modes: [Sampling::CLAMP; 3],
        channel_format: ChannelFormat {
            bits: [8, 0, 0, 0],
            kind: 1,
        },
        srgb: 0,
        anisotropy: 0,
        mipmap_filter: 0,
        level_bias: 0.0,
        level_limits: [0.0; 2],
        object: Handle::NULL,
        channels: 1,
        format: 1,
    };

    pub fn array_format(&self) -> ArrayFormat {
        ArrayFormat {
            code: self.format,
            channels: self.channels,
        }
    }

    fn set_format(&mut self, format: TexelFormat) {
        ArrayFormat {
            code: self.format,
            channels: self.channels,
        } = format.into();
        self.channel_format = format.into();
    }

    fn sampling(&self, border: [f32; 4]) -> Sampling {
        Sampling {
            address_modes: self.address_modes,
            filter: self.filter,
            read_mode: self.read_mode,
            srgb: self.srgb,
            border,
            normalized: self.normalized,
            anisotropy: self.anisotropy,
            mipmap_filter: self.mipmap_filter,
            level_bias: self.level_bias,
            level_limits: self.level_limits,
        }
    }
}

/// What a reference stands for on one device.
#[derive(Clone, Copy)]
pub struct Binding {
    pub resource: Resource,
    /// The format in which an array is read, if not its own.
    pub format: Option<TexelFormat>,
    /// How far into the texture the address that was bound lies.
    pub offset: u64,
}

/// What the runtime knows of a reference besides its fields.
#[derive(Default)]
struct Record {
    border: [f32; 4],
    /// By device.
    bindings: BTreeMap<usize, (Binding, Handle<Texture>)>,
    of_module: Option<OfModule>,
}

/// A reference that `hipModuleGetTexRef` has made.
struct OfModule {
    module: Handle<Module>,
    name: String,
    /// The application has its address, and it is only touched through that.
    _fields: Box<std::cell::UnsafeCell<Fields>>,
}

/// By the address of the fields.
static RECORDS: Mutex<BTreeMap<u64, Record>> = Mutex::new(BTreeMap::new());

/// The address of the reference that a module has under `name`.
pub fn of_module(module: Handle<Module>, name: &str) -> Result<u64> {
    let (_, size) = MODULES.get(module)?.variable(name)?;
    ensure!(
        size == size_of::<Fields>() as u64,
        NotFound,
        "the variable {name} is not a texture"
    );
    let mut records = RECORDS.lock();
    let is_it = |own: &OfModule| own.module == module && own.name == name;
    if let Some((&address, _)) = records
        .iter()
        .find(|(_, record)| record.of_module.as_ref().is_some_and(is_it))
    {
        return Ok(address);
    }
    let fields = Box::new(std::cell::UnsafeCell::new(Fields::OF_MODULE));
    let address = fields.get() as u64;
    let of_module = Some(OfModule {
        module,
        name: name.into(),
        _fields: fields,
    });
    records.insert(
        address,
        Record {
            of_module,
            ..Record::default()
        },
    );
    Ok(address)
}

/// Frees the references of a module that is unloaded.
pub fn forget_module(runtime: &Runtime, module: Handle<Module>) -> Result {
    let is_its = |_: &u64, record: &mut Record| {
        record
            .of_module
            .as_ref()
            .is_some_and(|own| own.module == module)
    };
    let removed: Vec<_> = RECORDS.lock().extract_if(.., is_its).collect();
    let mut bindings = removed
        .iter()
        .flat_map(|(_, record)| record.bindings.values());
    bindings.try_for_each(|&(_, object)| Texture::destroy(&runtime.memory, object))
}

/// Forgets what is bound on a device that is reset. The objects go with the device's others.
pub fn forget_device(device: &Device) {
    for record in RECORDS.lock().values_mut() {
        record.bindings.remove(&device.index());
    }
}

/// A reference that has been looked up, on the device where it acts.
pub struct Reference {
    runtime: &'static Runtime,
    device: &'static Device,
    host_address: u64,
    device_address: u64,
}

impl Reference {
    /// That of a module acts on the module's device, and that of the program on `current`.
    pub fn find(
        runtime: &'static Runtime,
        current: &'static Device,
        host_address: u64,
    ) -> Result<Self> {
        ensure!(
            host_address != 0,
            InvalidValue,
            "the texture reference is null"
        );
        let of_module = RECORDS.lock().get(&host_address).and_then(|record| {
            let own = record.of_module.as_ref()?;
            Some((own.module, own.name.clone()))
        });
        let (device, (device_address, size)) = match of_module {
            Some((module, name)) => {
                let module = MODULES.get(module)?;
                (module.device, module.variable(&name)?)
            }
            None => (
                current,
                code::variable_of(runtime.devices, current, host_address)?,
            ),
        };
        device.images()?;
        ensure!(
            size == size_of::<Fields>() as u64,
            InvalidTexture,
            "the variable at {host_address:#x} is not a texture"
        );
        Ok(Self {
            runtime,
            device,
            host_address,
            device_address,
        })
    }

    pub fn fields(&self) -> Fields {
        // SAFETY: `find` has seen that this is a loaded program's variable of that size, or ours.
        unsafe { (self.host_address as *const Fields).read_unaligned() }
    }

    fn store(&self, fields: Fields) {
        // SAFETY: as in `fields`. A texture has a constructor, so it is never in read-only memory.
        unsafe { (self.host_address as *mut Fields).write_unaligned(fields) }
    }

    fn with_record<T>(&self, action: impl FnOnce(&mut Record) -> T) -> T {
        action(RECORDS.lock().entry(self.host_address).or_default())
    }

    pub fn border(&self) -> [f32; 4] {
        self.with_record(|record| record.border)
    }

    pub fn set_border(&self, colour: [f32; 4]) -> Result {
        Sampling::border(colour)?;
        self.with_record(|record| record.border = colour);
        self.change(|_| {})
    }

    fn bound(&self) -> Option<Binding> {
        self.with_record(|record| Some(record.bindings.get(&self.device.index())?.0))
    }

    pub fn binding(&self) -> Result<Binding> {
        self.bound()
            .ok_or_else(|| error!(InvalidValue, "the texture reference is not bound"))
    }

    /// Changes the fields. As in CUDA, that also acts on what is already bound.
    pub fn change(&self, change: impl FnOnce(&mut Fields)) -> Result {
        let mut fields = self.fields();
        change(&mut fields);
        self.store(fields);
        // What was bound may be freed by now, and the next binding may be on its way.
        if let Some(binding) = self.bound()
            && let Err(error) = self.bind(binding)
        {
            log::info!("a texture reference is unbound, since it cannot be bound again: {error}");
            return self.unbind();
        }
        Ok(())
    }

    /// Sets the format, in which linear memory is then read.
    pub fn set_format(&self, new: TexelFormat) -> Result {
        self.with_record(|record| {
            let bound = record.bindings.get_mut(&self.device.index());
            if let Some(Resource::Linear { format, .. }) =
                bound.map(|(binding, _)| &mut binding.resource)
            {
                *format = new;
            }
        });
        self.change(|fields| fields.set_format(new))
    }

    /// Shows a format in the fields, which is that of what is bound.
    pub fn note_format(&self, format: TexelFormat) {
        let mut fields = self.fields();
        fields.set_format(format);
        self.store(fields);
    }

    pub fn bind(&self, binding: Binding) -> Result {
        let sampling = self.fields().sampling(self.border());
        let memory = &self.runtime.memory;
        let object = Texture::create(
            memory,
            self.device,
            binding.resource,
            sampling,
            None,
            binding.format,
        )?;
        self.replace(Some((binding, object)))
    }

    pub fn unbind(&self) -> Result {
        self.replace(None)
    }

    fn replace(&self, new: Option<(Binding, Handle<Texture>)>) -> Result {
        let index = self.device.index();
        let old = self.with_record(|record| match new {
            Some(new) => record.bindings.insert(index, new),
            None => record.bindings.remove(&index),
        });
        if let Some((_, object)) = old {
            Texture::destroy(&self.runtime.memory, object)?;
            // A kernel that was launched before must still find the old object in the variable.
            self.device.drain()?;
        }
        let object = new.map_or(Handle::NULL, |(_, object)| object);
        self.store(Fields {
            object,
            ..self.fields()
        });
        let size = size_of::<Fields>() as u64;
        let copy = Transfer::linear(
            self.device_address,
            self.host_address,
            size,
            Direction::HostToDevice,
        );
        // SAFETY: both ends are the reference's own, and this waits for the copy.
        unsafe { copy.run(self.runtime, &self.device.null_stream) }
    }
}
