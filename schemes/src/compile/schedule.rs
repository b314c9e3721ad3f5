//! Putting a graph's primitives into stages, under any scheme.
//!
//! What no output needs is dropped, and the rest runs as early as it can. The exception is an
//! *expansion*, which turns a compact plaintext into a large operand. It runs just before its first
//! reader, and readers wait their turn, so that a matrix's diagonals are never all live at once.

use super::{Graph, Node, NodeId};

/// What the expansions of one stage may write, unless one primitive alone needs more.
pub(crate) const EXPANSION_BYTES: usize = 128 << 20;

/// Primitives that are independent of each other.
#[derive(Default)]
pub(crate) struct Stage {
    pub operations: Vec<NodeId>,
    /// The nodes that no later stage reads, and that are not outputs.
    pub spent: Vec<NodeId>,
}

/// The stages that compute `outputs`. `expansion_bytes` gives the size of a primitive's result if it
/// is an expansion, whose operands must be leaves.
pub(crate) fn schedule<Leaf, Op>(
    graph: &Graph<Leaf, Op>,
    outputs: &[NodeId],
    expansion_bytes: impl Fn(NodeId) -> Option<usize>,
) -> Vec<Stage> {
    let is_live = graph.live_nodes(outputs);
    let mut scheduler = Scheduler {
        ready_at: vec![None; graph.nodes.len()],
        stages: Vec::new(),
        expanded: Vec::new(),
    };
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| is_live[id]) {
        match node {
            Node::Leaf(_) => scheduler.ready_at[id] = Some(0),
            Node::Operation { .. } if expansion_bytes(id).is_some() => {}
            Node::Operation { operands, .. } => {
                let earliest = graph.waits.get(&id).and_then(|&other| scheduler.ready_at[other]);
                scheduler.place(id, operands, earliest.unwrap_or(0), &expansion_bytes)
            }
            &Node::FurtherOutput(operation) => {
                scheduler.ready_at[id] = scheduler.ready_at[operation]
            }
        }
    }
    let mut stages = scheduler.stages;

    let mut last_use = vec![None; graph.nodes.len()];
    for (index, stage) in stages.iter().enumerate() {
        for &operation in &stage.operations {
            let used = graph.outputs(operation).chain(graph.operands(operation).iter().copied());
            used.for_each(|node| last_use[node] = Some(index));
        }
    }
    outputs.iter().for_each(|&output| last_use[output] = None);
    for (node, stage) in last_use.into_iter().enumerate() {
        stage.into_iter().for_each(|stage| stages[stage].spent.push(node));
    }
    stages
}

struct Scheduler {
    /// The first stage that may read each node. An expansion has none until it has a reader.
    ready_at: Vec<Option<usize>>,
    stages: Vec<Stage>,
    /// The bytes that each stage's expansions write.
    expanded: Vec<usize>,
}

impl Scheduler {
    /// Places a primitive in the `earliest` stage or a later one, with the expansions that it is the first to read.
    fn place(
        &mut self,
        node: NodeId,
        operands: &[NodeId],
        earliest: usize,
        expansion_bytes: impl Fn(NodeId) -> Option<usize>,
    ) {
        let mut stage =
            operands.iter().filter_map(|&x| self.ready_at[x]).fold(earliest, usize::max);
        let waiting = operands.iter().filter(|&&x| self.ready_at[x].is_none());
        let bytes: usize = waiting.filter_map(|&x| expansion_bytes(x)).sum();
        if bytes > 0 {
            let has_room = |&before: &usize| match self.expanded.get(before) {
                None | Some(0) => true,
                Some(taken) => taken + bytes <= EXPANSION_BYTES,
            };
            let before = (stage.saturating_sub(1)..).find(has_room).unwrap_or_default();
            self.expanded.resize(self.expanded.len().max(before + 1), 0);
            self.expanded[before] += bytes;
            for &operand in operands {
                if self.ready_at[operand].is_none() {
                    self.run_in(before, operand);
                }
            }
            stage = before + 1;
        }
        self.run_in(stage, node);
    }

    fn run_in(&mut self, stage: usize, node: NodeId) {
        if stage >= self.stages.len() {
            self.stages.resize_with(stage + 1, Stage::default);
        }
        self.stages[stage].operations.push(node);
        self.ready_at[node] = Some(stage + 1);
    }
}
