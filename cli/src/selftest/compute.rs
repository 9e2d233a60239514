//! Checks of what kernels can do, and of how they fail.

use anyhow::{Result, ensure};

use super::NotApplicable;
use super::hip::{GROUP, Gpu, KERNELS, code_of};
use super::patterns::pattern;
use super::words::Shared;

/// Enough workgroups to reach every shader engine.
const ITEMS: u32 = 256 * GROUP;
const ILLEGAL_ADDRESS: u32 = 700;
const LAUNCH_FAILURE: u32 = 719;

pub fn launch(gpu: &Gpu) -> Result<()> {
    let words = Shared::pinned(gpu, ITEMS as usize)?;
    gpu.kernel(c"add")?.launch(ITEMS, words.address, 7)?;
    gpu.hipDeviceSynchronize()?;
    words.expect(&[7; ITEMS as usize])
}

fn lane_numbers(times: u32, added: u32) -> Vec<u32> {
    (0..ITEMS)
        .map(|item| times * (item % GROUP) + added)
        .collect()
}

pub fn lds(gpu: &Gpu) -> Result<()> {
    let words = gpu.upload(&[0; ITEMS as usize])?;
    gpu.kernel(c"lds")?.launch(ITEMS, words, 100)?;
    gpu.expect(words, &lane_numbers(1, 100))
}

pub fn scratch(gpu: &Gpu) -> Result<()> {
    let words = gpu.upload(&[0; ITEMS as usize])?;
    let small = gpu.kernel(c"small_scratch")?;
    let large = gpu.kernel(c"large_scratch")?;
    [small, large, small]
        .into_iter()
        .try_for_each(|kernel| kernel.launch(ITEMS, words, 100))?;
    gpu.expect(words, &lane_numbers(3, 300))
}

pub fn code_reload(gpu: &Gpu) -> Result<()> {
    let words = gpu.upload(&pattern(ITEMS, 0))?;
    for image in KERNELS.repeat(4) {
        let module = gpu.module(image)?;
        gpu.kernel_in(module, c"add_mark")?
            .launch(ITEMS, words, 0)?;
        gpu.hipDeviceSynchronize()?;
        gpu.hipModuleUnload(module)?;
    }
    gpu.expect(words, &pattern(ITEMS, 4 * (1 + 2)))
}

pub fn hostcall(gpu: &Gpu) -> Result<()> {
    ensure!(
        gpu.model().node.host_atomics,
        NotApplicable("this GPU has no PCIe atomics")
    );
    let words = Shared::pinned(gpu, 2)?;
    gpu.kernel(c"call_host")?.launch(1, words.address, 42)?;
    gpu.kernel(c"add_atomically")?
        .launch(ITEMS, words.address + 4, 1)?;
    gpu.hipDeviceSynchronize()?;
    words.expect(&[42, ITEMS])
}

pub fn cooperative(gpu: &Gpu) -> Result<()> {
    const GROUPS: u32 = 16;
    ensure!(
        gpu.model().runs_cooperative_grids(),
        NotApplicable("this GPU's firmware has no cooperative launch")
    );
    let words = gpu.upload(&[0; 1 + GROUPS as usize])?;
    gpu.kernel(c"meet")?.launch_cooperative(GROUPS, words)?;
    gpu.expect(words, &[GROUPS; 1 + GROUPS as usize])
}

pub fn trap(gpu: &Gpu) -> Result<()> {
    gpu.kernel(c"trap")?.launch(1, 0, 0)?;
    fails_with(gpu, LAUNCH_FAILURE)
}

pub fn fault(gpu: &Gpu) -> Result<()> {
    let never_mapped = 1 << 20;
    gpu.kernel(c"add")?.launch(1, never_mapped, 1)?;
    fails_with(gpu, ILLEGAL_ADDRESS)
}

fn fails_with(gpu: &Gpu, code: u32) -> Result<()> {
    let found = code_of(&gpu.hipDeviceSynchronize()).unwrap_or(0);
    ensure!(found == code, "the error was {found}, not {code}");
    Ok(())
}
