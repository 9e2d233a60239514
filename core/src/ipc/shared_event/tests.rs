//! An exporter and an importer of events in one process, with real sockets between them.

use super::*;
use crate::ErrorKind;
use crate::settings::Settings;
use crate::testing::{Gate, TestCore};

/// What one process has. Its socket file goes in `directory`.
fn process(test: &TestCore, directory: &tempfile::TempDir) -> SharedEvents {
    let settings = Settings {
        ipc_directory: directory.path().into(),
        ..Settings::from_environment()
    };
    let settings = &*Box::leak(Box::new(settings));
    let broker = Box::leak(Box::new(Broker::new(settings)));
    let client = Box::leak(Box::new(Client::new(test.core.system, settings)));
    SharedEvents::new(test.core.system, broker, client)
}

#[test]
fn an_importer_s_timeline_waits_for_the_exporter_s_record_and_shares_its_outcome() {
    let test = TestCore::default();
    let directory = tempfile::tempdir().unwrap();
    let [exporter, importer] = [(); 2].map(|()| process(&test, &directory));
    let event = exporter.create().unwrap();
    let opened = importer.open(&exporter.export(&event).unwrap()).unwrap();
    assert_eq!(opened.latest(), None);

    for succeeds in [true, false] {
        let [recording, waiting] = [(); 2].map(|()| test.timeline());
        let (gate, step) = Gate::with_step();
        recording.lock().add_host_step(step).unwrap();
        let marker = recording.lock().mark().unwrap();
        let record = event
            .record(test.core.completions, &recording, marker.as_ref())
            .unwrap();
        assert_eq!(opened.latest(), Some(record));
        waiting
            .lock()
            .add_host_step(opened.host_wait_step(record))
            .unwrap();
        waiting.lock().defer_work(test.kernel(7), 0).unwrap();
        let end = waiting.lock().mark().unwrap().unwrap();
        assert!(test.run_gpu().is_empty());

        if succeeds {
            gate.open()
        } else {
            gate.fail("dropped")
        }
        let ran = test.run_gpu_until(|| end.is_complete());
        assert_eq!((ran == [7], end.query().is_ok()), (succeeds, succeeds));
        assert_eq!(opened.wait(test.core.system, record).is_ok(), succeeds);
    }
}

#[test]
fn a_handle_opens_only_in_another_process_and_only_while_its_event_lives() {
    let test = TestCore::default();
    let directory = tempfile::tempdir().unwrap();
    let [exporter, importer] = [(); 2].map(|()| process(&test, &directory));
    let refusal =
        |process: &SharedEvents, handle| process.open(&handle).err().map(|error| error.kind());
    let event = exporter.create().unwrap();
    let handle = exporter.export(&event).unwrap();
    assert_eq!(exporter.export(&event).unwrap(), handle);
    assert_eq!(refusal(&exporter, handle), Some(ErrorKind::OwnIpcHandle));

    let mut damaged = handle;
    damaged[40] ^= 1;
    assert_eq!(
        refusal(&importer, damaged),
        Some(ErrorKind::InvalidArgument)
    );
    assert_eq!(refusal(&importer, handle), None);
    drop(event);
    assert_eq!(
        refusal(&importer, handle),
        Some(ErrorKind::UnusableIpcHandle)
    );
}
