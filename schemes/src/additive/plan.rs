//! An additive program's primitives, in the order in which they run.

use super::LedgerEntry;
use crate::compile::{Graph, Node, NodeId, schedule};
use crate::units::size;
use crate::{Result, ensure};

/// The most bytes of plaintext operands that a program may expand to.
const MAX_PLAIN_BYTES: usize = 256 << 20;

/// A primitive of some scheme. It makes one list of ciphertexts.
pub trait Operation {
    /// The lists that it reads. The program's inputs are the first nodes, in order.
    fn sources(&self) -> impl Iterator<Item = NodeId>;
}

/// Operations that are independent of each other.
pub struct Stage<Op> {
    /// Each with the node that it makes.
    pub operations: Vec<(NodeId, Op)>,
    /// Nodes that nothing later reads.
    pub spent: Vec<NodeId>,
}

/// A program that has passed the ledger.
pub struct Plan<Op, Bounds> {
    /// They run in order.
    pub stages: Vec<Stage<Op>>,
    /// The results.
    pub outputs: Vec<(NodeId, LedgerEntry<Bounds>)>,
    /// The memory of its plaintext operands.
    pub plain_bytes: usize,
}

/// A graph under construction, whose only leaves are the program's inputs.
pub(crate) struct Builder<Op> {
    graph: Graph<(), Op>,
    pub(super) plain_bytes: usize,
}

impl<Op> Default for Builder<Op> {
    fn default() -> Self {
        Self { graph: Graph::default(), plain_bytes: 0 }
    }
}

impl<Op: Operation> Builder<Op> {
    pub(super) fn input(&mut self) -> NodeId {
        self.graph.push(Node::Leaf(()))
    }

    pub fn push(&mut self, op: Op) -> NodeId {
        let operands = op.sources().collect();
        self.graph.push(Node::Operation { op, operands })
    }

    /// Counts a plaintext operand of `bytes`, before it is built.
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.plain_bytes = self.plain_bytes.saturating_add(bytes);
        ensure!(
            self.plain_bytes <= MAX_PLAIN_BYTES,
            LimitExceeded,
            "the program's plaintexts take more than {} once encoded; split it",
            size(MAX_PLAIN_BYTES)
        );
        Ok(())
    }

    pub(super) fn finish<Bounds>(
        mut self,
        outputs: Vec<(NodeId, LedgerEntry<Bounds>)>,
    ) -> Plan<Op, Bounds> {
        let output_nodes: Vec<_> = outputs.iter().map(|&(node, _)| node).collect();
        let scheduled = schedule(&self.graph, &output_nodes, |_| None);
        let mut take =
            |node: NodeId| match std::mem::replace(&mut self.graph.nodes[node], Node::Leaf(())) {
                Node::Operation { op, .. } => Some((node, op)),
                _ => None,
            };
        let stages = scheduled.into_iter().map(|stage| Stage {
            operations: stage.operations.into_iter().filter_map(&mut take).collect(),
            spent: stage.spent,
        });
        Plan { stages: stages.collect(), outputs, plain_bytes: self.plain_bytes }
    }
}
