//! The trace file: a JSON array of Chrome trace events, which any number of processes add to.
//!
//! A writer locks the file and replaces its closing bracket, so it is whole after every write.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};

const END: &str = "\n]\n";

/// `events` is one or more events, each with a comma and a newline before it.
pub fn append(path: &Path, events: &str) -> io::Result<()> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.lock()?;
    let length = file.metadata()?.len();
    // The kernel kills a process that writes past this limit.
    let (limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
    if length + (events.len() + END.len()) as u64 > limit {
        return Err(io::Error::other(
            "it has reached the size that `ulimit -f` allows",
        ));
    }
    let Some(end) = length.checked_sub(END.len() as u64).filter(|&end| end > 0) else {
        return file.write_all_at(format!("[{}{END}", &events[1..]).as_bytes(), 0);
    };
    let mut last = [0; END.len() + 1];
    file.read_exact_at(&mut last, end - 1)?;
    if last[0] != b'}' || &last[1..] != END.as_bytes() {
        return Err(io::Error::other("it holds something other than a trace"));
    }
    // A full disk must not cost the events that are there already.
    file.write_all_at(format!("{events}{END}").as_bytes(), end)
        .inspect_err(|_| {
            file.write_all_at(END.as_bytes(), end)
                .and(file.set_len(end + END.len() as u64))
                .ok();
        })
}

/// Takes out the events for which `is_unwanted` holds. It must spare at least one.
pub fn remove(path: &Path, is_unwanted: impl Fn(&str) -> bool) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    file.lock()?;
    let text = io::read_to_string(&file)?;
    let events = text
        .strip_prefix("[\n")
        .and_then(|text| text.strip_suffix(END));
    let events = events.ok_or_else(|| io::Error::other("it holds something other than a trace"))?;
    let kept: Vec<_> = events
        .split(",\n")
        .filter(|event| !is_unwanted(event))
        .collect();
    let text = format!("[\n{}{END}", kept.join(",\n"));
    file.write_all_at(text.as_bytes(), 0)?;
    file.set_len(text.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_add_to_one_array_and_leave_other_files_alone() {
        let directory = tempfile::tempdir().unwrap();
        let (trace, other) = (
            directory.path().join("trace"),
            directory.path().join("other"),
        );
        append(&trace, ",\n{\"a\":1}").unwrap();
        append(&trace, ",\n{\"a\":2},\n{\"a\":3}").unwrap();
        let events: Vec<serde_json::Value> =
            serde_json::from_reader(File::open(&trace).unwrap()).unwrap();
        assert_eq!(
            events
                .iter()
                .map(|event| event["a"].as_u64().unwrap())
                .collect::<Vec<_>>(),
            [1, 2, 3]
        );

        std::fs::write(&other, "a shopping list\n").unwrap();
        assert!(append(&other, ",\n{}").is_err());
        assert_eq!(
            std::fs::read_to_string(&other).unwrap(),
            "a shopping list\n"
        );
    }
}
