//! A [`Core`] for unit tests, on GPUs that the test plays. It needs no kernel, GPU or simulator.
//!
//! Its timelines, markers, completions and threads are the real ones. No kernel finishes until the
//! test runs the GPUs. Whatever allocates device memory panics.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hsa_backend::testing::{FakeSystem, Retired};
use hsa_backend::{
    Arguments, Channel, Dispatch, Gpu, Kernel, Options, Priority, QueueClass, Shape, Sizes,
};

use crate::error::{Result, error};
use crate::machine::{DeviceInfo, Machine};
use crate::process::Core;
use crate::settings::Settings;
use crate::work::{HostStep, Submitted, Timeline};

/// A test that has waited this long has hung.
const HANG: Duration = Duration::from_secs(60);

/// A core with one GPU, and the means to run that GPU.
#[derive(Clone)]
pub struct TestCore {
    /// Plays the GPU.
    pub fake: FakeSystem,
    /// The core under test.
    pub core: &'static Core,
    /// Its GPU.
    pub gpu: &'static Gpu,
    kernel: Arc<Kernel>,
}

impl Default for TestCore {
    fn default() -> Self {
        Self::with_options(Options::default())
    }
}

impl TestCore {
    /// One whose backend obeys these settings.
    pub fn with_options(options: Options) -> Self {
        let fake = FakeSystem::with_options(1, options);
        let gpu = &fake.system().gpus()[0];
        let devices = vec![DeviceInfo::new(gpu.model().clone())];
        let machine = Machine {
            settings: Settings::from_environment(),
            devices,
            hsa_only: Vec::new(),
            hsa_order: vec![0],
            nodes: vec![gpu.node().clone()],
        };
        let core = Box::leak(Box::new(Core::new(
            Box::leak(Box::new(machine)),
            fake.system(),
        )));
        Self {
            fake,
            core,
            gpu,
            kernel: Arc::new(fake.kernel()),
        }
    }

    /// A new timeline on the GPU.
    pub fn timeline(&self) -> Arc<Timeline> {
        self.core.new_timeline(
            self.gpu,
            QueueClass::Plain(Priority::Normal),
            "a test's timeline",
        )
    }

    /// GPU work that launches one kernel, which is known by `tag` when it finishes.
    pub fn kernel(&self, tag: u64) -> impl FnMut(&mut Channel) -> Submitted + Send + use<> {
        let kernel = self.kernel.clone();
        let shape = Shape::new(
            &kernel,
            Sizes {
                grid: [1; 3],
                block: [1; 3],
                dynamic_lds: 0,
                private_size: 0,
            },
        );
        move |channel| {
            let arguments = tag.to_le_bytes();
            let dispatch = Dispatch {
                kernel: &kernel,
                shape: &shape,
                arguments: Arguments::packed(&arguments),
            };
            // SAFETY: no kernel runs on a fake GPU.
            unsafe { channel.dispatch_out_of_line(&dispatch) }
        }
    }

    /// Finishes all the work that is in the GPU's queues now, and returns the tags of the kernels
    /// in their order.
    pub fn run_gpu(&self) -> Vec<u64> {
        let tag = |packet| match packet {
            Retired::Dispatch { first_argument, .. } => Some(first_argument),
            _ => None,
        };
        self.fake.run_all().into_iter().filter_map(tag).collect()
    }

    /// Like [`run_gpu`](Self::run_gpu), and it goes on with the work that other threads submit
    /// until `is_over`.
    pub fn run_gpu_until(&self, is_over: impl Fn() -> bool) -> Vec<u64> {
        let mut tags = Vec::new();
        wait_until(|| {
            tags.extend(self.run_gpu());
            is_over()
        });
        tags
    }
}

/// Waits for another thread to make something true, and panics if that never happens.
pub fn wait_until(mut is_over: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_over() {
        assert!(start.elapsed() < HANG, "the test has hung");
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Ends a host step when the test chooses.
pub struct Gate(mpsc::Sender<Result>);

impl Gate {
    /// A gate, and the host task that waits at it once the GPU work before it is done.
    pub fn with_step() -> (Self, HostStep) {
        let (sender, receiver) = mpsc::channel();
        (
            Self(sender),
            HostStep::task("a test's gate", move || receiver.recv().unwrap_or(Ok(()))),
        )
    }

    /// Lets the step succeed.
    pub fn open(self) {
        self.0.send(Ok(())).expect("the step is waiting");
    }

    /// Makes the step fail with this message.
    pub fn fail(self, why: &str) {
        self.0
            .send(Err(error!(WorkFailed, "{why}")))
            .expect("the step is waiting");
    }
}
