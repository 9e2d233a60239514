//! Makes a C compiler check every layout and number against Linux 6.12's and Debian's HSA headers.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use gpu_sim_abi::{Layout, drm, hsa, kfd};

fn claims(layouts: &[Layout], numbers: &[(&str, u64)]) -> Vec<String> {
    let mut claims = Vec::new();
    for Layout { name, size, fields } in layouts {
        claims.push(format!("sizeof({name}) == {size}"));
        for (field, offset, size) in fields.iter().filter(|field| !field.0.starts_with('_')) {
            claims.push(format!(
                "offsetof({name}, {field}) == {offset} && sizeof((({name} *)0)->{field}) == {size}"
            ));
        }
    }
    for (name, value) in numbers {
        let is_ioctl = ["AMDKFD_IOC_", "DRM_IOCTL_", "DMA_BUF_IOCTL_", "SYNC_IOC_"]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        claims.push(if is_ioctl {
            format!("_IOC_NR({name}) == {value}")
        } else {
            format!("(unsigned){name} == {value}u")
        });
    }
    claims
}

fn compile(headers: &[&str], claims: &[String]) -> Output {
    let includes = headers
        .iter()
        .map(|header| format!("#include <{header}>\n"));
    let assertions = claims
        .iter()
        .map(|claim| format!("static_assert({claim}, {claim:?});\n"));
    let source: String = includes
        .chain(assertions)
        .chain(["int main(void) {}\n".into()])
        .collect();
    let mut compiler = Command::new("../../scripts/run-against-headers");
    let mut compiler = compiler
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // If it has failed already, its message says why.
    let _ = compiler.stdin.take().unwrap().write_all(source.as_bytes());
    compiler.wait_with_output().unwrap()
}

fn assert_compiles(output: Output) {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs the HSA and Linux headers, which scripts/test fetches"]
fn kfd_and_drm_match_linux_6_12() {
    let headers = [
        "linux/kfd_ioctl.h",
        "drm/amdgpu_drm.h",
        "linux/dma-buf.h",
        "linux/sync_file.h",
    ];
    assert_compiles(compile(
        &headers,
        &[
            claims(kfd::LAYOUTS, kfd::NUMBERS),
            claims(drm::LAYOUTS, drm::NUMBERS),
        ]
        .concat(),
    ));
}

#[test]
#[ignore = "needs the HSA and Linux headers, which scripts/test fetches"]
fn packets_signals_and_queues_match_hsa() {
    let headers = [
        "hsa/hsa_ext_amd.h",
        "hsa/amd_hsa_queue.h",
        "hsa/amd_hsa_signal.h",
    ];
    assert_compiles(compile(&headers, &claims(hsa::LAYOUTS, hsa::NUMBERS)));
}

#[test]
#[ignore = "needs the HSA and Linux headers, which scripts/test fetches"]
fn a_wrong_offset_is_noticed() {
    let wrong = Layout {
        name: "amd_signal_t",
        size: 64,
        fields: &[("value", 16, 8)],
    };
    let output = compile(&["hsa/amd_hsa_signal.h"], &claims(&[wrong], &[]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("static assertion failed"));
}
