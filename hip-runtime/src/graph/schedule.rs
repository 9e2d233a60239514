//! Spreading a graph over lanes, each of which becomes a stream.
//!
//! A chain stays in one lane, where it needs no signals. A branch gets a lane of its own, and an edge
//! between lanes becomes a marker and a wait.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// More would mostly wait for hardware queues, which the device's other streams need too.
const LANES_PER_DEVICE: usize = 4;
/// How far back a node looks for lanes to share, so that its cost does not grow with the graph.
const GROUPS_SEARCHED: usize = 8;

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
    group: usize,
}

/// The nodes that are behind the same waits.
///
/// Sharing a lane adds an order that the graph does not have. If that put a node behind a wait which
/// the node is to end, the launch would deadlock. So a node shares lanes only with its own group, or
/// with one whose waits it is behind anyway.
struct Group {
    /// A group whose waits are all among this one's.
    parent: Option<usize>,
    /// The lanes that it may share. Those that have moved on to another group are weeded out on use.
    lanes: Vec<usize>,
}

struct Lanes {
    all: Vec<Lane>,
    /// The first is behind no wait.
    groups: Vec<Group>,
}

impl Lanes {
    fn lineage(&self, group: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(group), |&group| self.groups[group].parent).take(GROUPS_SEARCHED)
    }

    /// The group of a node whose dependencies are in the groups `before`.
    fn group_after(&mut self, before: impl Iterator<Item = usize> + Clone, may_wait: bool) -> usize {
        let newest = before.clone().max().unwrap_or(0);
        let mut others = before.filter(|&group| group != 0);
        if !may_wait && others.all(|group| self.lineage(newest).any(|known| known == group)) {
            return newest;
        }
        self.groups.push(Group { parent: Some(newest), lanes: Vec::new() });
        self.groups.len() - 1
    }

    fn move_to(&mut self, lane: usize, group: usize) {
        if std::mem::replace(&mut self.all[lane].group, group) != group {
            self.groups[group].lanes.push(lane);
        }
    }

    /// The lane that a node should share, if it is not to get a new one.
    fn shared_lane(&mut self, group: usize, device: Option<usize>) -> Option<usize> {
        let mut suitable = Vec::new();
        for known in self.lineage(group).collect::<Vec<_>>() {
            let lanes = &mut self.groups[known].lanes;
            lanes.retain(|&lane| self.all[lane].group == known);
            suitable.extend(lanes.iter().filter(|&&lane| self.all[lane].suits(device)));
        }
        let oldest = suitable.iter().copied().min_by_key(|&lane: &usize| self.all[lane].tail)?;
        (self.all[oldest].tail.is_none() || suitable.len() >= LANES_PER_DEVICE).then_some(oldest)
    }

    fn add(&mut self, group: usize, device: Option<usize>) -> usize {
        self.groups[group].lanes.push(self.all.len());
        self.all.push(Lane { device, tail: None, group });
        self.all.len() - 1
    }
}

impl Lane {
    fn suits(&self, device: Option<usize>) -> bool {
        device.is_none() || self.device == device
    }
}

impl Schedule {
    /// `home` is the device for lanes whose nodes could run anywhere. On a cycle, a node behind it.
    pub fn of(nodes: &[Shape<'_>], home: usize) -> Result<Self, usize> {
        let order = sorted(nodes)?;
        let first_device = order.iter().find_map(|&node| nodes[node].device);
        let mut lanes = Lanes { all: Vec::new(), groups: vec![Group { parent: None, lanes: Vec::new() }] };
        lanes.add(0, first_device);
        let mut position_of = vec![0; nodes.len()];
        let mut lane_of = vec![0; nodes.len()];
        let mut group_of = vec![0; nodes.len()];
        for (position, &node) in order.iter().enumerate() {
            let Shape { dependencies, device, may_wait } = nodes[node];
            let group = lanes.group_after(dependencies.iter().map(|&from| group_of[from]), may_wait);
            let is_tail = |from: &&usize| lanes.all[lane_of[**from]].tail == Some(position_of[**from]);
            let joined: Vec<_> = dependencies.iter().filter(is_tail).map(|&from| lane_of[from]).collect();
            let continued = joined.iter().copied().filter(|&lane| lanes.all[lane].suits(device)).min();
            let lane = match continued.or_else(|| lanes.shared_lane(group, device)) {
                Some(lane) => lane,
                None => lanes.add(group, device.or(first_device).or(Some(home))),
            };
            lanes.move_to(lane, group);
            // The node comes after all that is in these, so its group can use a few of them again.
            for other in joined {
                if lanes.groups[group].lanes.len() < 2 * LANES_PER_DEVICE {
                    lanes.move_to(other, group);
                }
            }
            lanes.all[lane].tail = Some(position);
            position_of[node] = position;
            lane_of[node] = lane;
            group_of[node] = group;
        }
        let steps = steps(nodes, &order, &lane_of, lanes.all.len());
        Ok(Self { steps, lanes: lanes.all.iter().map(|lane| lane.device).collect() })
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

    fn schedule_with_waits(edges: &[Vec<usize>], may_wait: impl Fn(usize) -> bool) -> Schedule {
        let shape = |(node, dependencies)| Shape {
            dependencies: Vec::as_slice(dependencies),
            device: None,
            may_wait: may_wait(node),
        };
        Schedule::of(&edges.iter().enumerate().map(shape).collect::<Vec<_>>(), 0).unwrap()
    }

    #[test]
    fn a_ladder_needs_few_lanes_however_many_of_its_rungs_wait() {
        let mut edges = vec![vec![]];
        for top in (0..3000).step_by(3) {
            edges.extend([vec![top], vec![top], vec![top + 1, top + 2]]);
        }
        for every in [1, 2, 3, 3000] {
            let lanes = schedule_with_waits(&edges, |node| node % every == 0).lanes.len();
            assert!(lanes <= 2 * LANES_PER_DEVICE, "{lanes} lanes with a wait in every {every} nodes");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_node_is_put_behind_a_wait_that_it_does_not_depend_on(
            drawn in prop::collection::vec((prop::collection::vec(0..60usize, 0..3), prop::bool::weighted(0.2)), 1..60),
        ) {
            let (mut edges, may_wait): (Vec<_>, Vec<_>) = drawn.into_iter().unzip();
            edges.iter_mut().enumerate().for_each(|(node, from)| from.retain(|&from| from < node));
            let mut needed: Vec<HashSet<usize>> = Vec::new();
            for (node, from) in edges.iter().enumerate() {
                let inherited = from.iter().flat_map(|&from| needed[from].clone());
                needed.push(inherited.chain(may_wait[node].then_some(node)).collect());
            }
            let Schedule { steps, lanes } = schedule_with_waits(&edges, |node| may_wait[node]);
            let mut behind_lane = vec![HashSet::new(); lanes.len()];
            let mut behind_step: Vec<HashSet<usize>> = Vec::new();
            for step in &steps {
                let behind = &mut behind_lane[step.lane];
                behind.extend(step.waits.iter().flat_map(|&other| &behind_step[other]));
                for &node in &step.nodes {
                    behind.extend(may_wait[node].then_some(node));
                    prop_assert_eq!(&*behind, &needed[node]);
                }
                behind_step.push(behind.clone());
            }
        }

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
