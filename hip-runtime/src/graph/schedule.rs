//! Spreading a graph over lanes, each of which becomes a stream.
//!
//! A chain stays in one lane, where it needs no signals. A branch gets a lane of its own, and an edge
//! between lanes becomes a marker and a wait.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// More would mostly wait for hardware queues, which the device's other streams need too.
const LANES_PER_DEVICE: usize = 4;

/// What scheduling needs to know of a node.
pub struct Shape<'a> {
    pub dependencies: &'a [usize],
    pub device: Option<usize>,
    /// Whether it can hold its lane until another lane does something.
    pub may_wait: bool,
}

/// Nodes that follow each other in one lane, with no edge to another lane between them.
#[derive(Debug)]
pub struct Step {
    pub lane: usize,
    /// The steps of other lanes that must be done first.
    pub waits: Vec<usize>,
    /// Whether it must wait for the work that came before the launch.
    pub waits_for_start: bool,
    pub nodes: Vec<usize>,
    /// Whether another lane waits for its end.
    pub is_awaited: bool,
}

pub struct Schedule {
    pub steps: Vec<Step>,
    /// The device of each lane. Only lane 0, where a launch starts and ends, can do without one.
    pub lanes: Vec<Option<usize>>,
}

/// An order that follows the edges, and otherwise the nodes' own. On a cycle, a node behind it.
fn sorted(nodes: &[Shape<'_>]) -> Result<Vec<usize>, usize> {
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.dependencies.iter().for_each(|&from| dependents[from].push(index));
    }
    let mut missing: Vec<_> = nodes.iter().map(|node| node.dependencies.len()).collect();
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&node| missing[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &next in &dependents[node] {
            missing[next] -= 1;
            ready.extend((missing[next] == 0).then_some(Reverse(next)));
        }
    }
    missing.iter().position(|&count| count != 0).map_or(Ok(order), Err)
}

struct Lane {
    device: Option<usize>,
    /// The position in the order of its last node.
    tail: Option<usize>,
}

impl Schedule {
    /// `home` is the device for lanes whose nodes could run anywhere. On a cycle, a node behind it.
    pub fn of(nodes: &[Shape<'_>], home: usize) -> Result<Self, usize> {
        let order = sorted(nodes)?;
        let first_device = order.iter().find_map(|&node| nodes[node].device);
        // Sharing a lane adds an order that the graph does not have, and a wait could deadlock on it.
        let limit = if nodes.iter().any(|node| node.may_wait) { usize::MAX } else { LANES_PER_DEVICE };
        let mut lanes = vec![Lane { device: first_device, tail: None }];
        let (mut position_of, mut lane_of) = (vec![0; nodes.len()], vec![0; nodes.len()]);
        for (position, &node) in order.iter().enumerate() {
            let Shape { dependencies, device, .. } = nodes[node];
            let suits = |lane: &Lane| device.is_none() || lane.device == device;
            let continued = dependencies
                .iter()
                .filter(|&&from| lanes[lane_of[from]].tail == Some(position_of[from]))
                .map(|&from| lane_of[from])
                .filter(|&lane| suits(&lanes[lane]))
                .min();
            let lane = continued.unwrap_or_else(|| {
                let suitable = || lanes.iter().enumerate().filter(|(_, lane)| suits(lane));
                match suitable().min_by_key(|(_, lane)| lane.tail) {
                    Some((oldest, lane)) if lane.tail.is_none() || suitable().count() >= limit => oldest,
                    _ => {
                        lanes.push(Lane { device: device.or(first_device).or(Some(home)), tail: None });
                        lanes.len() - 1
                    }
                }
            });
            (position_of[node], lane_of[node], lanes[lane].tail) = (position, lane, Some(position));
        }
        let steps = steps(nodes, &order, &lane_of, lanes.len());
        Ok(Self { steps, lanes: lanes.iter().map(|lane| lane.device).collect() })
    }
}

fn steps(nodes: &[Shape<'_>], order: &[usize], lane_of: &[usize], lane_count: usize) -> Vec<Step> {
    let mut is_awaited = vec![false; nodes.len()];
    for (node, shape) in nodes.iter().enumerate() {
        shape.dependencies.iter().for_each(|&from| is_awaited[from] |= lane_of[from] != lane_of[node]);
    }
    let (mut steps, mut step_of) = (Vec::<Step>::new(), vec![0; nodes.len()]);
    // For two lanes, the last step of the second that the first has waited for.
    let mut seen = HashMap::new();
    let mut has_started = vec![false; lane_count];
    for &node in order {
        let (lane, dependencies) = (lane_of[node], nodes[node].dependencies);
        let mut waits: Vec<_> =
            dependencies.iter().filter(|&&from| lane_of[from] != lane).map(|&from| step_of[from]).collect();
        waits.sort_unstable_by_key(|&step| Reverse(step));
        waits.retain(|&step| {
            let last = seen.entry((lane, steps[step].lane)).or_insert(None);
            *last < Some(step) && last.replace(step) < Some(step)
        });
        let waits_for_start =
            !std::mem::replace(&mut has_started[lane], true) && lane != 0 && waits.is_empty();
        // Only the very last step can grow: events and memory take effect in the order of submission.
        if !steps.last().is_some_and(|last| last.lane == lane && !last.is_awaited && waits.is_empty()) {
            steps.push(Step { lane, waits, waits_for_start, nodes: Vec::new(), is_awaited: false });
        }
        step_of[node] = steps.len() - 1;
        steps[step_of[node]].nodes.push(node);
        steps[step_of[node]].is_awaited = is_awaited[node];
    }
    steps
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn schedule(edges: &[Vec<usize>], devices: &[Option<usize>]) -> Result<Schedule, usize> {
        let shape = |(node, dependencies): (usize, _)| Shape {
            dependencies: Vec::as_slice(dependencies),
            device: devices.get(node).copied().flatten(),
            may_wait: false,
        };
        Schedule::of(&edges.iter().enumerate().map(shape).collect::<Vec<_>>(), 0)
    }

    #[test]
    fn a_chain_is_one_step_and_a_diamond_has_two_lanes() {
        let chain = schedule(&[vec![2], vec![], vec![1]], &[]).unwrap();
        assert_eq!((chain.steps.len(), &chain.steps[0].nodes[..]), (1, &[1, 2, 0][..]));
        assert_eq!(schedule(&[vec![], vec![0], vec![0], vec![1, 2]], &[]).unwrap().lanes.len(), 2);
        assert_eq!(schedule(&[vec![], vec![0, 2], vec![1]], &[]).err(), Some(1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_node_follows_the_start_and_its_dependencies_on_its_device(
            drawn in prop::collection::vec((prop::collection::vec(0..40usize, 0..4), prop::option::of(0..2usize)), 1..40),
        ) {
            const START: usize = usize::MAX;
            let (mut edges, devices): (Vec<_>, Vec<_>) = drawn.into_iter().unzip();
            edges.iter_mut().enumerate().for_each(|(node, from)| from.retain(|&from| from < node));
            let Schedule { steps, lanes } = schedule(&edges, &devices).unwrap();
            let (mut done_in, mut done_by) = (vec![HashSet::new(); lanes.len()], Vec::<HashSet<usize>>::new());
            done_in[0].insert(START);
            for step in &steps {
                let done = &mut done_in[step.lane];
                done.extend(step.waits_for_start.then_some(START));
                for &other in &step.waits {
                    prop_assert!(steps[other].is_awaited);
                    done.extend(&done_by[other]);
                }
                for &node in &step.nodes {
                    prop_assert!(done.contains(&START) && edges[node].iter().all(|from| done.contains(from)));
                    prop_assert!(devices[node].is_none() || devices[node] == lanes[step.lane]);
                    prop_assert!(done.insert(node));
                }
                done_by.push(done.clone());
            }
            prop_assert_eq!(steps.iter().map(|step| step.nodes.len()).sum::<usize>(), edges.len());
        }
    }
}
