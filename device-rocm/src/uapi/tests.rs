//! Has a C compiler check every layout and number against Linux 6.12's headers.

use std::io::{Seek, Write};
use std::process::{Command, Output};

use super::{FIELDS, NUMBERS, REQUESTS};

/// Requests whose argument has grown since Linux 6.1. We send it up to the first new field.
const GROWN: [(&str, &str); 1] = [(
    "DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT",
    "struct drm_syncobj_timeline_wait, deadline_nsec",
)];

fn compile(claims: impl Iterator<Item = String>) -> Output {
    let mut source = tempfile::tempfile().unwrap();
    writeln!(
        source,
        "#include <linux/kfd_ioctl.h>\n#include <drm/amdgpu_drm.h>\nint main(void) {{}}"
    )
    .unwrap();
    claims.for_each(|claim| writeln!(source, "static_assert({claim}, {claim:?});").unwrap());
    source.rewind().unwrap();
    Command::new("../scripts/run-against-headers")
        .stdin(source)
        .output()
        .unwrap()
}

fn field_claim(&(name, field, offset, size): &(&str, &str, usize, usize)) -> String {
    let field = field.trim_start_matches("r#");
    format!(
        "offsetof(struct {name}, {field}) == {offset} && sizeof(((struct {name} *)0)->{field}) == {size}"
    )
}

#[test]
#[ignore = "needs Linux's headers, which scripts/test fetches"]
fn layouts_numbers_and_requests_are_the_kernels() {
    let numbers = NUMBERS
        .iter()
        .map(|(name, value)| format!("(unsigned){name} == {value}u"));
    let requests = REQUESTS.iter().map(|(name, code)| match GROWN.iter().find(|grown| grown.0 == *name) {
        Some((_, new)) => {
            format!("_IOC(_IOC_DIR({name}), _IOC_TYPE({name}), _IOC_NR({name}), offsetof({new})) == {code}u")
        }
        None => format!("{name} == {code}u"),
    });
    let output = compile(
        FIELDS
            .iter()
            .map(field_claim)
            .chain(numbers)
            .chain(requests),
    );
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs Linux's headers, which scripts/test fetches"]
fn a_wrong_offset_is_noticed() {
    let output = compile([field_claim(&("drm_gem_close", "pad", 0, 4))].into_iter());
    assert!(String::from_utf8_lossy(&output.stderr).contains("static assertion failed"));
}
