//! Times a tiled matrix multiply on one simulated core against a scalar C loop on the host.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/isa/machine.rs"]
mod machine;

use std::error::Error;
use std::process::Command;
use std::time::Duration;

use gpu_sim_isa::{AqlLaunch, Arch, CodeCache, KernelDescriptor, Outcome};
use machine::Machine;
use nix::time::{ClockId, clock_gettime};
use object::{Object, ObjectSegment, ObjectSymbol};

/// Not a power of two, which would slow the C loop with cache conflicts.
const SIZE: usize = 240;
const REPEATS: usize = 15;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // Small whole numbers keep every sum exact.
    let factors: Vec<_> = (0..2 * SIZE * SIZE)
        .map(|index| (index * 7 % 23) as f32 - 11.0)
        .collect();
    let (host_time, expected) = on_host(&factors)?;
    println!("{SIZE} x {SIZE} floats, best of {REPEATS}\nscalar C {host_time:>9.2?}");
    for arch in Arch::ALL {
        let (time, product) = simulated(arch, &factors)?;
        assert!(
            product == expected,
            "the product on {} is wrong",
            arch.name()
        );
        println!(
            "{:8} {time:>9.2?}  {:.1} times as long",
            arch.name(),
            time.div_duration_f64(host_time)
        );
    }
    Ok(())
}

/// Compiles a file of this folder, and returns the path of the output.
fn compile(source: &str, options: &str) -> Result<String> {
    let output = format!("{}/{source}.out", env!("CARGO_TARGET_TMPDIR"));
    let source = format!(
        "{}/benches/matrix_multiply/{source}",
        env!("CARGO_MANIFEST_DIR")
    );
    let status = Command::new("clang-19")
        .args(options.split(' '))
        .args([&source, "-o", &output])
        .status()?;
    if status.success() {
        Ok(output)
    } else {
        Err(format!("cannot compile {source}").into())
    }
}

/// In CPU time, so that other work on the machine matters less.
fn best_time(mut run: impl FnMut()) -> Duration {
    let now = || {
        Duration::from(
            clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("Linux has this clock"),
        )
    };
    let time = |_| {
        let start = now();
        run();
        now() - start
    };
    (0..REPEATS).map(time).min().unwrap_or_default()
}

fn on_host(factors: &[f32]) -> Result<(Duration, Vec<f32>)> {
    type Multiply = unsafe extern "C" fn(*const f32, *const f32, *mut f32, i32);
    let path = compile(
        "scalar.c",
        "-O2 -fno-vectorize -fno-slp-vectorize -shared -fPIC",
    )?;
    let (a, b) = factors.split_at(SIZE * SIZE);
    let mut product = vec![0.0; SIZE * SIZE];
    // SAFETY: the library is `scalar.c`, whose function has this type and stays within the
    // matrices.
    let time = unsafe {
        let library = libloading::Library::new(path)?;
        let multiply = library.get::<Multiply>(b"multiply")?;
        best_time(|| multiply(a.as_ptr(), b.as_ptr(), product.as_mut_ptr(), SIZE as i32))
    };
    Ok((time, product))
}

/// Maps the kernel's code object, and returns its descriptor.
fn load(machine: &mut Machine, arch: Arch) -> Result<KernelDescriptor> {
    let options = "-O3 -nogpuinc -nogpulib --offload-device-only --no-gpu-bundle-output -c";
    let bytes = std::fs::read(compile(
        "tiled.hip",
        &format!("{options} --offload-arch={}", arch.name()),
    )?)?;
    let elf = object::File::parse(&*bytes)?;
    let mut image = Vec::new();
    for segment in elf.segments() {
        image.resize(segment.address() as usize, 0);
        image.extend(segment.data()?);
    }
    let base = machine.map(
        &image
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word))
            .collect::<Vec<_>>(),
    );
    let offset = elf
        .symbol_by_name("multiply.kd")
        .ok_or("no kernel descriptor")?
        .address();
    Ok(KernelDescriptor::parse(
        base + offset,
        image[offset as usize..][..64].try_into()?,
    ))
}

fn simulated(arch: Arch, factors: &[f32]) -> Result<(Duration, Vec<f32>)> {
    let mut machine = Machine::default();
    let kernel = load(&mut machine, arch)?;
    let a = machine.map(
        &factors
            .iter()
            .map(|factor| factor.to_bits())
            .collect::<Vec<_>>(),
    );
    let product = machine.map(&vec![0; SIZE * SIZE]);
    let arguments = [a, a + (4 * SIZE * SIZE) as u64, product, SIZE as u64];
    let launch = AqlLaunch {
        kernarg_address: machine.map(
            arguments
                .map(|value| [value as u32, (value >> 32) as u32])
                .as_flattened(),
        ),
        grid: [SIZE as u32, SIZE as u32, 1],
        group_size: [16, 16, 1],
        group_segment_size: kernel.group_segment_size,
        ..AqlLaunch::default()
    };
    let (dispatch, code) = (kernel.dispatch(arch, &launch), CodeCache::new(arch));
    let time = best_time(|| assert_eq!(machine.run(&code, &dispatch), Outcome::Finished));
    Ok((
        time,
        machine
            .buffer(product)
            .iter()
            .map(|bits| f32::from_bits(*bits))
            .collect(),
    ))
}
