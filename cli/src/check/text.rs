//! A finding, in words.

use std::path::Path;

use gpu_sim_hub::finding::{
    Access, Allocation, Finding, Frame, Kind, Operation, SharedSize, Space, Thread,
};

/// An address below this is taken to come from a null pointer with an offset.
const NULL_REGION: u64 = 1 << 20;

/// The whole report, as lines.
pub fn report(finding: &Finding) -> String {
    let mut text = format!("coxa: {}", title(finding));
    if let Some(kernel) = &finding.kernel {
        text += &format!(" in kernel {kernel}");
    }
    text += &format!(" (process {})\n", finding.process);
    for thread in finding.thread.iter().chain(&finding.other_thread) {
        text += &format!("  {}\n{}", deed(thread, finding), stack(&thread.stack));
    }
    if let Some(explanation) = explanation(finding) {
        text += &format!("  {explanation}\n");
    }
    if let Some(Allocation { made, freed, .. }) = &finding.allocation {
        text += &format!("  Allocated by {}\n{}", made.call, stack(&made.stack));
        if let Some(freed) = freed {
            text += &format!("  Freed by {}\n{}", freed.call, stack(&freed.stack));
        }
    }
    text
}

/// One line for the summary at the end of a run.
pub fn summary_line(finding: &Finding) -> String {
    let count = match finding.kind {
        Kind::Leak => counted(finding.count, "allocation", "allocations"),
        Kind::Race => counted(finding.count, "block", "blocks"),
        _ => counted(finding.count, "time", "times"),
    };
    let innermost = finding.stacks().flatten().next();
    let place = innermost.map_or("an unknown place".into(), place);
    format!("  {place}: {}, {count}\n", title(finding))
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    match count {
        0 => format!("no {many}"),
        1 => format!("1 {one}"),
        _ => format!("{count} {many}"),
    }
}

fn bytes(count: u64) -> String {
    format!("{count} {}", if count == 1 { "byte" } else { "bytes" })
}

fn access_of(finding: &Finding) -> Option<Access> {
    finding.thread.as_ref()?.access
}

fn title(finding: &Finding) -> String {
    let access = access_of(finding);
    let operation = match access.map(|access| access.operation) {
        Some(Operation::Read) => "read",
        Some(Operation::Write) => "write",
        Some(Operation::Atomic) => "atomic",
        Some(Operation::Fetch) | None => "access",
    };
    let is_in_freed = |(access, allocation): (Access, &Allocation)| {
        allocation.freed.is_some()
            && access.address.wrapping_sub(allocation.address) < allocation.size
    };
    match finding.kind {
        Kind::OutOfBounds if finding.shared_size.is_some() => {
            format!("out-of-bounds {operation} of shared memory")
        }
        Kind::OutOfBounds
            if access
                .zip(finding.allocation.as_ref())
                .is_some_and(is_in_freed) =>
        {
            format!("{operation} after free")
        }
        Kind::OutOfBounds => format!("out-of-bounds {operation}"),
        Kind::Uninitialized => "read of uninitialized memory".into(),
        Kind::Race => "race on shared memory".into(),
        Kind::Leak => format!("leak of {}", bytes(finding.leaked_bytes.unwrap_or(0))),
        Kind::Fault => "page fault".into(),
        Kind::Trap => "trap".into(),
    }
}

/// What a thread does.
fn deed(thread: &Thread, finding: &Finding) -> String {
    let triple = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
    let who = format!(
        "Thread {} of block {}",
        triple(thread.thread),
        triple(thread.block)
    );
    let Some(access) = thread.access else {
        return format!(
            "{who} stops at {}",
            finding.cause.as_deref().unwrap_or("a trap")
        );
    };
    let verb = match access.operation {
        Operation::Read => "reads",
        Operation::Write => "writes",
        Operation::Atomic => "atomically updates",
        Operation::Fetch => "runs",
    };
    let what = access
        .size
        .map_or("memory".into(), |size| bytes(size.into()));
    match (access.space, &finding.cause) {
        (Space::Shared, _) => format!("{who} {verb} {what} at offset {}", access.address as i32),
        (_, Some(cause)) => format!(
            "{who} {verb} {what} at {:#x}, which {cause}",
            access.address
        ),
        (_, None) => format!("{who} {verb} {what} at {:#x}", access.address),
    }
}

/// A sentence that sets the access against what the thread may use.
fn explanation(finding: &Finding) -> Option<String> {
    if let (Kind::Leak, Some(first)) = (finding.kind, &finding.allocation) {
        return Some(match finding.count {
            1 => format!("The allocation at {:#x} was never freed.", first.address),
            count => format!("{count} allocations were never freed."),
        });
    }
    let access = access_of(finding)?;
    Some(
        match (finding.kind, finding.shared_size, &finding.allocation) {
            (Kind::Race, ..) => "They are in different waves, and no barrier comes between.".into(),
            (_, Some(SharedSize { fixed, dynamic }), _) => format!(
                "The block has {} of shared memory: {fixed} static and {dynamic} dynamic.",
                bytes((fixed + dynamic).into())
            ),
            (_, _, Some(allocation)) => relation(access, allocation),
            _ if access.address < NULL_REGION => {
                "That is a null pointer, or an offset from one.".into()
            }
            (Kind::Fault, ..) => return None,
            _ => "No allocation is near. Is it a pointer to the host's memory?".into(),
        },
    )
}

fn relation(access: Access, allocation: &Allocation) -> String {
    let (start, end) = (allocation.address, allocation.address + allocation.size);
    let reach = access
        .address
        .saturating_add(access.size.unwrap_or(1).into());
    let relation = if access.address < start {
        format!("is {} before the start of", bytes(start - access.address))
    } else if access.address >= end {
        format!("is {} after the end of", bytes(access.address - end))
    } else if reach > end {
        format!("runs {} past the end of", bytes(reach - end))
    } else {
        format!("is {} into", bytes(access.address - start))
    };
    let article = if allocation.freed.is_some() {
        "a freed"
    } else {
        "an"
    };
    format!(
        "That {relation} {article} allocation of {} at {start:#x}.",
        bytes(allocation.size)
    )
}

fn stack(frames: &[Frame]) -> String {
    let line = |frame: &Frame| match (&frame.file, &frame.function, &frame.module) {
        (Some(_), Some(function), _) => format!("    at {} in {function}\n", place(frame)),
        (None, Some(_), Some(module)) => format!("    at {} in {}\n", place(frame), near(module)),
        _ => format!("    at {}\n", place(frame)),
    };
    frames.iter().map(line).collect()
}

/// A file and a line, or else an offset.
pub fn place(frame: &Frame) -> String {
    let offset = frame.offset;
    match (&frame.file, frame.line, &frame.function, &frame.module) {
        (Some(file), Some(line), ..) => format!("{}:{line}", near(file)),
        (Some(file), None, ..) => format!("{} (offset {offset:#x})", near(file)),
        (None, _, Some(function), _) => format!("{function}+{offset:#x}"),
        (None, _, None, Some(module)) => format!("{}+{offset:#x}", near(module)),
        (None, _, None, None) => format!("offset {offset:#x} of the code object"),
    }
}

/// A path from the working directory, if it is under that.
fn near(path: &str) -> String {
    let directory = std::env::current_dir().unwrap_or_default();
    let path = Path::new(path);
    path.strip_prefix(directory)
        .unwrap_or(path)
        .display()
        .to_string()
}
