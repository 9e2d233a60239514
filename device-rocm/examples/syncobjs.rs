//! Checks each of `Syncobj`'s methods on the render node with the given minor number, of any
//! driver. `scripts/compare-syncobjs` runs it on a real kernel and on the simulator.

use std::fs::File;
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use device_rocm::topology::Node;
use device_rocm::{RenderNode, Syncobj};

const NOW: Duration = Duration::ZERO;
const SHORT: Duration = Duration::from_millis(30);
const LONG: Duration = Duration::from_secs(20);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut node = Node::default();
    node.render_minor = std::env::args()
        .nth(1)
        .ok_or("usage: syncobjs MINOR")?
        .parse()?;
    let open = || RenderNode::open(&node).map(|render| &*Box::leak(Box::new(render)));
    let pair = || {
        let theirs = Syncobj::create(open()?)?;
        Syncobj::import(open()?, theirs.export()?.as_fd()).map(|ours| (theirs, ours))
    };
    let not_a_syncobj = Syncobj::import(open()?, File::open("/dev/null")?.as_fd());
    assert_eq!(
        not_a_syncobj.err().and_then(|error| error.errno()),
        Some(libc::EINVAL)
    );

    let (theirs, ours) = pair()?;
    assert!(!ours.wait(0, NOW)? && ours.take_fence()?.is_none());
    theirs.signal()?;
    assert!(ours.wait(0, NOW)? && ours.wait(0, NOW)?);
    let taken = ours
        .take_fence()?
        .ok_or("a signalled syncobj has a fence")?;
    assert!(taken.wait(0, NOW)? && !theirs.wait(0, NOW)?);
    theirs.signal().and_then(|()| ours.reset())?;
    assert!(!theirs.wait(0, NOW)?);

    let (theirs, ours) = pair()?;
    let large = 5 << 40;
    let start = Instant::now();
    theirs.signal_point(large - 1)?;
    assert!(ours.wait(1, NOW)? && !ours.wait(large, SHORT)? && start.elapsed() >= SHORT);
    let late = thread::spawn(move || {
        thread::sleep(SHORT);
        theirs.signal_point(large + 1)
    });
    assert!(ours.wait(large, LONG)?);
    late.join()
        .map_err(|_| "the signalling thread panicked")??;
    println!("Syncobj's methods behave as expected");
    Ok(())
}
