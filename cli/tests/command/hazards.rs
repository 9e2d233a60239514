//! The runtime on machines where Linux, a container or the firmware sets a trap for it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gpu_sim_conformance::{Outcome, build_directory, coxa, machine_file};

/// Runs kernels on device 0, directly, as a graph and cooperatively, and prints its free and total
/// GiB.
const PROGRAM: &str = r#"
#include <hip/hip_runtime.h>
#include <cstdio>
#define OK(call) if ((call) != hipSuccess) return fprintf(stderr, "%s failed\n", #call), 1
__global__ void add_product(float* sum, float a, float b) { *sum += a * b; }
__global__ void add_from_scratch(float* sum, int at) {
  volatile float own[64];
  own[at] = 1;
  *sum += own[at];
}
// As the device library's grid barrier does, through the hidden multigrid argument.
__global__ void arrive(float* sum) {
  unsigned* info = ((unsigned* const*)__builtin_amdgcn_implicitarg_ptr())[11];
  *sum += info[10] + __hip_atomic_fetch_add(&info[8], 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
int main() {
  size_t free, total;
  float *sum, result;
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t exec;
  OK(hipMemGetInfo(&free, &total));
  OK(hipMalloc(&sum, size_t(1) << 30));
  OK(hipStreamCreate(&stream));
  OK(hipMemsetAsync(sum, 0, sizeof *sum, stream));
  for (int round = 0; round < 2; round++) {
    if (round == 1) OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    add_product<<<1, 1, 0, stream>>>(sum, 2, 3);
    add_product<<<1, 1, 0, stream>>>(sum, 4, 5);
  }
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(exec, stream));
  add_from_scratch<<<1, 1, 0, stream>>>(sum, 9);
  void* arguments[] = {&sum};
  for (int i = 0; i < 2; i++) OK(hipLaunchCooperativeKernel((void*)arrive, 1, 1, arguments, 0, stream));
  OK(hipMemcpy(&result, sum, sizeof result, hipMemcpyDeviceToHost));
  printf("%zu of %zu GiB\n", free >> 30, total >> 30);
  return result != 55;
}
"#;

fn program() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let program = build_directory().join("hazards");
        let source = program.with_extension("hip");
        std::fs::write(&source, PROGRAM).unwrap();
        let mut compiler = coxa([
            "cc",
            "-O2",
            "-nogpulib",
            "-mcode-object-version=5",
            "--offload-arch=gfx942,gfx1100,gfx1151,gfx1201",
        ]);
        Outcome::of(compiler.arg(source).arg("-o").arg(&program)).passed();
        program
    })
}

fn run(machine: &impl AsRef<OsStr>, variables: &[(&str, &str)]) -> Outcome {
    let mut command = coxa(["run", "--sim"]);
    Outcome::of(
        command
            .arg(machine)
            .arg("--")
            .arg(program())
            .envs(variables.iter().copied()),
    )
}

fn gpu(chip: &str, more_keys: &str) -> String {
    format!("[[gpu]]\nchip = '{chip}'\ncompute_units = 24\nvram_mib = 8192\n{more_keys}\n")
}

/// What `coxa info` says of each GPU under `key`.
fn listed(machine: &Path, key: &str, variables: &[(&str, &str)]) -> Vec<String> {
    let mut command = coxa(["info", "--json", "--sim"]);
    let text = Outcome::of(command.arg(machine).envs(variables.iter().copied())).passed();
    let info: serde_json::Value = serde_json::from_str(&text).unwrap();
    info["gpus"]
        .as_array()
        .unwrap()
        .iter()
        .map(|gpu| gpu[key].as_str().unwrap().into())
        .collect()
}

#[test]
#[ignore = "needs the release build"]
fn the_kernel_is_not_made_to_wait_for_a_hidden_gpu_that_may_be_asleep() {
    for hidden in ["", "target_version = 110503", "render_node = false"] {
        let machine = machine_file(&(gpu("gfx1100", "") + &gpu("gfx1100", hidden)));
        run(&machine, &[("HIP_VISIBLE_DEVICES", "0")]).passed();
    }
}

#[test]
#[ignore = "needs the release build"]
fn a_queue_gets_the_save_area_that_an_early_kernel_demands() {
    let machine = machine_file(&format!("stable_fixes = false\n{}", gpu("gfx1151", "")));
    let outcome = run(&machine, &[]);
    assert_eq!(
        outcome
            .stderr
            .matches("too little room to save its waves")
            .count(),
        1,
        "{outcome:?}"
    );
    outcome.passed();

    let machine = machine_file(&format!(
        "stable_fixes = false\n{}",
        gpu("gfx1100", "target_version = 110503")
    ));
    let outcome = run(&machine, &[("HSA_OVERRIDE_GFX_VERSION", "11.0.0")]);
    assert_eq!(outcome.stderr, "");
    outcome.passed();
}

#[test]
#[ignore = "needs the release build"]
fn a_gpu_with_no_render_node_is_left_out() {
    let machine = machine_file(&(gpu("gfx1100", "render_node = false") + &gpu("gfx1201", "")));
    assert_eq!(
        listed(&machine, "target", &[("HIP_VISIBLE_DEVICES", "0")]),
        ["gfx1201"]
    );
    run(&machine, &[]).passed();
    let report = Outcome::of(coxa(["doctor", "--sim"]).arg(&machine)).passed();
    assert!(
        report.contains("is skipped: cannot open /dev/dri/renderD129"),
        "{report}"
    );

    let machine = machine_file(&gpu("gfx1100", "render_node = false"));
    let outcome = run(&machine, &[]);
    assert!(
        outcome.status == Some(1) && outcome.stderr.contains("/dev/dri/renderD129"),
        "{outcome:?}"
    );
    let outcome = Outcome::of(coxa(["doctor", "--sim"]).arg(&machine));
    assert!(
        outcome.status == Some(1) && outcome.stdout.contains("--device /dev/dri"),
        "{outcome:?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn rdna_4_sees_its_arguments_where_the_kernel_has_it_cache_them() {
    run(
        &machine_file(&format!("stable_fixes = false\n{}", gpu("gfx1201", ""))),
        &[],
    )
    .passed();
}

#[test]
#[ignore = "needs the release build"]
fn a_grid_meets_in_its_own_memory_and_so_without_pcie_atomics() {
    run(
        &machine_file(&format!("pcie_atomics = false\n{}", gpu("gfx1100", ""))),
        &[],
    )
    .passed();
}

#[test]
#[ignore = "needs the release build"]
fn firmware_that_copies_the_scratch_fields_sees_them_change() {
    run(&"mi300x", &[]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn an_apu_has_the_system_memory_free_that_kfd_hands_out() {
    assert_eq!(run(&"strix-halo", &[]).passed(), "31 of 32 GiB\n");
}

#[test]
#[ignore = "needs the release build"]
fn gpus_with_no_serial_number_can_be_named_by_uuid() {
    let machine = machine_file(&gpu("gfx1100", "serial_number = false").repeat(2));
    let uuids = listed(&machine, "uuid", &[]);
    assert_ne!(uuids[0], uuids[1]);
    assert_eq!(
        listed(&machine, "uuid", &[("HIP_VISIBLE_DEVICES", &uuids[1])]),
        uuids[1..]
    );
}
