//! Streams and the null stream's rules, with a test as the GPU.

use coxa_core::testing::{Gate, TestCore, wait_until};

use super::*;

struct Streams {
    test: TestCore,
    factory: StreamFactory,
    null: Arc<Stream>,
}

impl Streams {
    fn new() -> Self {
        let test = TestCore::default();
        let factory = StreamFactory::new(test.core, test.gpu, Box::leak(Box::default()));
        Self {
            null: factory.null(),
            factory,
            test,
        }
    }

    fn make(&self, role: Role) -> Arc<Stream> {
        self.factory.make("a stream", role, NORMAL_QUEUE)
    }

    fn launch(&self, stream: &Stream, tag: u64) -> coxa_core::Result {
        stream.enqueue(self.test.kernel(tag))
    }

    /// Runs the GPU until a stream's work so far is past, and returns the kernels' tags.
    fn finish(&self, stream: &Stream) -> Vec<u64> {
        let end = stream.marker().unwrap().unwrap();
        self.test.run_gpu_until(|| end.is_complete())
    }

    /// A stream that has dropped a kernel, which no thread has been told of.
    fn failed(&self, role: Role) -> Arc<Stream> {
        let stream = self.make(role);
        let gate = hold(&stream);
        self.launch(&stream, 99).unwrap();
        gate.fail("the peer died");
        assert!(self.finish(&stream).is_empty());
        stream
    }
}

fn hold(stream: &Stream) -> Gate {
    let (gate, step) = Gate::with_step();
    stream.enqueue_host(step).unwrap();
    gate
}

#[test]
fn the_null_stream_and_blocking_streams_wait_for_each_other_and_others_do_not() {
    let streams = Streams::new();
    let [first, second] = [(); 2].map(|()| streams.make(Role::Blocking));
    let independent = streams.make(Role::NonBlocking);
    let gate = hold(&first);
    streams.launch(&first, 1).unwrap();
    streams.launch(&streams.null, 2).unwrap();
    streams.launch(&second, 3).unwrap();
    streams.launch(&streams.null, 4).unwrap();
    streams.launch(&independent, 5).unwrap();
    assert_eq!(streams.finish(&independent), [5]);

    gate.open();
    assert_eq!(streams.finish(&streams.null), [1, 2, 3, 4]);
}

#[test]
fn blocking_streams_do_not_wait_for_each_other() {
    let streams = Streams::new();
    let [held, other] = [(); 2].map(|()| streams.make(Role::Blocking));
    let _gate = hold(&held);
    streams.launch(&other, 1).unwrap();
    assert_eq!(streams.finish(&other), [1]);
    assert!(
        !streams.null.query().unwrap(),
        "the null stream's query includes the held one"
    );
}

#[test]
fn a_failed_stream_refuses_work_from_each_thread_that_has_not_had_the_error() {
    let streams = Streams::new();
    let stream = streams.failed(Role::NonBlocking);
    for _ in 0..2 {
        assert!(
            streams
                .launch(&stream, 1)
                .unwrap_err()
                .to_string()
                .contains("takes no work")
        );
    }
    std::thread::scope(|scope| {
        scope
            .spawn(|| assert!(stream.synchronize().is_err()))
            .join()
            .unwrap()
    });
    assert!(streams.launch(&stream, 1).is_err());

    assert!(stream.query().is_err() && stream.query().is_err());
    streams.launch(&stream, 2).unwrap();
    assert_eq!(streams.finish(&stream), [2]);
    stream.synchronize().unwrap();
}

#[test]
fn a_failure_that_nobody_knows_of_spreads_to_the_null_stream() {
    let streams = Streams::new();
    let blocking = streams.failed(Role::Blocking);
    assert!(streams.launch(&streams.null, 1).is_err());
    assert!(streams.null.synchronize().is_err());
    streams.launch(&blocking, 2).unwrap();
    assert_eq!(streams.finish(&blocking), [2]);
}

#[test]
fn the_device_reports_a_destroyed_stream_s_failure_once() {
    for is_pruned in [false, true] {
        let streams = Streams::new();
        drop(streams.failed(Role::NonBlocking));
        for _ in 0..if is_pruned { 200 } else { 0 } {
            let other = streams.make(Role::NonBlocking);
            streams.launch(&other, 1).unwrap();
            streams.finish(&other);
        }
        let device = streams.factory.siblings;
        device.drain().unwrap();
        assert!(device.synchronize().is_err());
        device.synchronize().unwrap();
        wait_until(|| device.markers().unwrap().is_empty());
    }
}

#[test]
fn the_list_of_busy_streams_stays_short_in_a_program_that_never_synchronises() {
    let streams = Streams::new();
    let mut timelines = Vec::new();
    for _ in 0..1000 {
        let stream = streams.make(Role::NonBlocking);
        streams.launch(&stream, 1).unwrap();
        streams.finish(&stream);
        timelines.push(Arc::downgrade(stream.timeline()));
    }
    let kept = timelines
        .iter()
        .filter(|timeline| timeline.strong_count() > 0)
        .count();
    assert!(kept < 200, "{kept} destroyed streams are kept");
}
