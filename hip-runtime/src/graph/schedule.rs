//! Spreading a graph over streams. Here a stream is only an index; the exec makes the real ones.
//!
//! A chain stays in one stream, where it needs no signals. A branch gets a stream of its own, and
//! an edge between streams becomes a marker and a wait.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// More would mostly wait for hardware queues, which the device's other streams need too.
const STREAMS_PER_DEVICE: usize = 4;
/// How far back a node looks for streams to share, so that its cost does not grow with the graph.
const GROUPS_SEARCHED: usize = 8;

/// What scheduling needs to know of a node.
pub struct NodeShape<'a> {
    pub dependencies: &'a [usize],
    pub device: Option<usize>,
    /// Whether it may hold its stream until a node in another stream has run.
    pub may_wait: bool,
}

/// Nodes that follow each other in one stream, with no edge to another stream between them.
#[derive(Debug)]
pub struct Step {
    pub stream: usize,
    /// The steps of other streams that must be done first.
    pub waits: Vec<usize>,
    /// Whether it must wait for the work that came before the launch.
    pub waits_for_start: bool,
    pub nodes: Vec<usize>,
    /// Whether another stream waits for its end.
    pub is_awaited: bool,
}

pub struct Schedule {
    pub steps: Vec<Step>,
    /// The device of each stream. A launch starts and ends in stream 0, which has none if the
    /// graph has no kernel.
    pub streams: Vec<Option<usize>>,
}

/// A topological order, which keeps the nodes' own order where the edges allow. If there is a
/// cycle, the error is a node in or behind it.
fn sorted(nodes: &[NodeShape<'_>]) -> Result<Vec<usize>, usize> {
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        for &from in node.dependencies {
            dependents[from].push(index);
        }
    }
    let mut missing: Vec<_> = nodes.iter().map(|node| node.dependencies.len()).collect();
    let mut ready: BinaryHeap<_> = (0..nodes.len())
        .filter(|&node| missing[node] == 0)
        .map(Reverse)
        .collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &next in &dependents[node] {
            missing[next] -= 1;
            if missing[next] == 0 {
                ready.push(Reverse(next));
            }
        }
    }
    missing
        .iter()
        .position(|&count| count != 0)
        .map_or(Ok(order), Err)
}

struct StreamState {
    device: Option<usize>,
    /// The position of its last node in the topological order.
    tail: Option<usize>,
    group: usize,
}

/// The nodes that are behind the same waits.
///
/// Sharing a stream adds an order that the graph does not have. If that put a node behind a wait
/// which the node is to end, the launch would deadlock. So a node shares streams only with its own
/// group, or with one whose waits it is behind anyway.
struct Group {
    /// A group whose waits are all among this one's.
    parent: Option<usize>,
    /// The streams that its nodes may share. Some may have moved on to another group, and are
    /// removed when found.
    streams: Vec<usize>,
}

struct Assignment {
    all: Vec<StreamState>,
    /// The first group is that of the nodes which are behind no wait.
    groups: Vec<Group>,
}

impl Assignment {
    /// A group and its nearest ancestors, all of whose waits it is behind too.
    fn lineage(&self, group: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(group), |&group| self.groups[group].parent).take(GROUPS_SEARCHED)
    }

    /// The group of a node whose dependencies are in the groups `before`.
    fn group_after(
        &mut self,
        before: impl Iterator<Item = usize> + Clone,
        may_wait: bool,
    ) -> usize {
        let newest = before.clone().max().unwrap_or(0);
        let mut others = before.filter(|&group| group != 0);
        if !may_wait && others.all(|group| self.lineage(newest).any(|known| known == group)) {
            return newest;
        }
        self.groups.push(Group {
            parent: Some(newest),
            streams: Vec::new(),
        });
        self.groups.len() - 1
    }

    fn move_to(&mut self, stream: usize, group: usize) {
        if std::mem::replace(&mut self.all[stream].group, group) != group {
            self.groups[group].streams.push(stream);
        }
    }

    /// The stream that a node should share, if it is not to get a new one.
    fn shared_stream(&mut self, group: usize, device: Option<usize>) -> Option<usize> {
        let mut suitable = Vec::new();
        for known in self.lineage(group).collect::<Vec<_>>() {
            let streams = &mut self.groups[known].streams;
            streams.retain(|&stream| self.all[stream].group == known);
            suitable.extend(
                streams
                    .iter()
                    .filter(|&&stream| self.all[stream].suits(device)),
            );
        }
        let oldest = suitable
            .iter()
            .copied()
            .min_by_key(|&stream: &usize| self.all[stream].tail)?;
        let is_unused = self.all[oldest].tail.is_none();
        (is_unused || suitable.len() >= STREAMS_PER_DEVICE).then_some(oldest)
    }

    fn add(&mut self, group: usize, device: Option<usize>) -> usize {
        self.groups[group].streams.push(self.all.len());
        self.all.push(StreamState {
            device,
            tail: None,
            group,
        });
        self.all.len() - 1
    }
}

impl StreamState {
    fn suits(&self, device: Option<usize>) -> bool {
        device.is_none() || self.device == device
    }
}

impl Schedule {
    /// `home` is the device for streams whose nodes could run anywhere. If there is a cycle, the
    /// error is a node in or behind it.
    pub fn of(nodes: &[NodeShape<'_>], home: usize) -> Result<Self, usize> {
        let order = sorted(nodes)?;
        let first_device = order.iter().find_map(|&node| nodes[node].device);
        let mut streams = Assignment {
            all: Vec::new(),
            groups: vec![Group {
                parent: None,
                streams: Vec::new(),
            }],
        };
        streams.add(0, first_device);
        let mut position_of = vec![0; nodes.len()];
        let mut stream_of = vec![0; nodes.len()];
        let mut group_of = vec![0; nodes.len()];
        for (position, &node) in order.iter().enumerate() {
            let NodeShape {
                dependencies,
                device,
                may_wait,
            } = nodes[node];
            let group =
                streams.group_after(dependencies.iter().map(|&from| group_of[from]), may_wait);
            let is_tail =
                |from: &&usize| streams.all[stream_of[**from]].tail == Some(position_of[**from]);
            // These are the streams that end in one of the node's dependencies. It continues the
            // first that suits it.
            let joined: Vec<_> = dependencies
                .iter()
                .filter(is_tail)
                .map(|&from| stream_of[from])
                .collect();
            let continued = joined
                .iter()
                .copied()
                .filter(|&stream| streams.all[stream].suits(device))
                .min();
            let stream = match continued.or_else(|| streams.shared_stream(group, device)) {
                Some(stream) => stream,
                None => streams.add(group, device.or(first_device).or(Some(home))),
            };
            streams.move_to(stream, group);
            // The node comes after all that is in these, so its group can use a few of them again.
            for other in joined {
                if streams.groups[group].streams.len() < 2 * STREAMS_PER_DEVICE {
                    streams.move_to(other, group);
                }
            }
            streams.all[stream].tail = Some(position);
            position_of[node] = position;
            stream_of[node] = stream;
            group_of[node] = group;
        }
        let steps = steps(nodes, &order, &stream_of, streams.all.len());
        Ok(Self {
            steps,
            streams: streams.all.iter().map(|stream| stream.device).collect(),
        })
    }
}

/// Cuts the nodes of each stream into steps, at the edges that cross between streams.
fn steps(
    nodes: &[NodeShape<'_>],
    order: &[usize],
    stream_of: &[usize],
    stream_count: usize,
) -> Vec<Step> {
    let mut is_awaited = vec![false; nodes.len()];
    for (node, shape) in nodes.iter().enumerate() {
        for &from in shape.dependencies {
            is_awaited[from] |= stream_of[from] != stream_of[node];
        }
    }
    let mut steps = Vec::<Step>::new();
    let mut step_of = vec![0; nodes.len()];
    // For two streams, the last step of the second that the first has waited for.
    let mut seen = HashMap::new();
    let mut has_started = vec![false; stream_count];
    for &node in order {
        let stream = stream_of[node];
        let dependencies = nodes[node].dependencies;
        let mut waits: Vec<_> = dependencies
            .iter()
            .filter(|&&from| stream_of[from] != stream)
            .map(|&from| step_of[from])
            .collect();
        // A wait for a step implies the earlier steps of its stream, so only the latest new one is
        // kept.
        waits.sort_unstable_by_key(|&step| Reverse(step));
        waits.retain(|&step| {
            let last = seen.entry((stream, steps[step].stream)).or_insert(None);
            let is_new = *last < Some(step);
            if is_new {
                *last = Some(step);
            }
            is_new
        });
        let waits_for_start =
            !std::mem::replace(&mut has_started[stream], true) && stream != 0 && waits.is_empty();
        // A node can only join the very last step, because events and allocations take effect in
        // the order in which they are submitted.
        if !steps
            .last()
            .is_some_and(|last| last.stream == stream && !last.is_awaited && waits.is_empty())
        {
            steps.push(Step {
                stream,
                waits,
                waits_for_start,
                nodes: Vec::new(),
                is_awaited: false,
            });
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
        let shape = |(node, dependencies): (usize, _)| NodeShape {
            dependencies: Vec::as_slice(dependencies),
            device: devices.get(node).copied().flatten(),
            may_wait: false,
        };
        Schedule::of(&edges.iter().enumerate().map(shape).collect::<Vec<_>>(), 0)
    }

    #[test]
    fn a_chain_is_one_step_and_a_diamond_has_two_streams() {
        let chain = schedule(&[vec![2], vec![], vec![1]], &[]).unwrap();
        assert_eq!(
            (chain.steps.len(), &chain.steps[0].nodes[..]),
            (1, &[1, 2, 0][..])
        );
        assert_eq!(
            schedule(&[vec![], vec![0], vec![0], vec![1, 2]], &[])
                .unwrap()
                .streams
                .len(),
            2
        );
        assert_eq!(schedule(&[vec![], vec![0, 2], vec![1]], &[]).err(), Some(1));
    }

    fn schedule_with_waits(edges: &[Vec<usize>], may_wait: impl Fn(usize) -> bool) -> Schedule {
        let shape = |(node, dependencies)| NodeShape {
            dependencies: Vec::as_slice(dependencies),
            device: None,
            may_wait: may_wait(node),
        };
        Schedule::of(&edges.iter().enumerate().map(shape).collect::<Vec<_>>(), 0).unwrap()
    }

    #[test]
    fn a_ladder_needs_few_streams_however_many_of_its_rungs_wait() {
        let mut edges = vec![vec![]];
        for top in (0..3000).step_by(3) {
            edges.extend([vec![top], vec![top], vec![top + 1, top + 2]]);
        }
        for every in [1, 2, 3, 3000] {
            let streams = schedule_with_waits(&edges, |node| node % every == 0)
                .streams
                .len();
            assert!(
                streams <= 2 * STREAMS_PER_DEVICE,
                "{streams} streams with a wait in every {every} nodes"
            );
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
            let Schedule { steps, streams } = schedule_with_waits(&edges, |node| may_wait[node]);
            let mut behind_stream = vec![HashSet::new(); streams.len()];
            let mut behind_step: Vec<HashSet<usize>> = Vec::new();
            for step in &steps {
                let behind = &mut behind_stream[step.stream];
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
            let Schedule { steps, streams } = schedule(&edges, &devices).unwrap();
            let (mut done_in, mut done_by) = (vec![HashSet::new(); streams.len()], Vec::<HashSet<usize>>::new());
            done_in[0].insert(START);
            for step in &steps {
                let done = &mut done_in[step.stream];
                done.extend(step.waits_for_start.then_some(START));
                for &other in &step.waits {
                    prop_assert!(steps[other].is_awaited);
                    done.extend(&done_by[other]);
                }
                for &node in &step.nodes {
                    prop_assert!(done.contains(&START) && edges[node].iter().all(|from| done.contains(from)));
                    prop_assert!(devices[node].is_none() || devices[node] == streams[step.stream]);
                    prop_assert!(done.insert(node));
                }
                done_by.push(done.clone());
            }
            prop_assert_eq!(steps.iter().map(|step| step.nodes.len()).sum::<usize>(), edges.len());
        }
    }
}
