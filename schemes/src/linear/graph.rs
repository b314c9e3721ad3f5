//! A linear program's primitives, and the order in which they run.

use super::Entry;
use crate::units::size;
use crate::{Result, ensure};

/// The most bytes of plaintext operands that a program may expand to.
const MAX_PLAIN_BYTES: usize = 256 << 20;

/// Names a list of ciphertexts. The program's inputs come first, in order.
pub type Node = usize;

/// A primitive of some scheme.
pub trait Operation {
    /// The lists that it reads.
    fn sources(&self) -> impl Iterator<Item = Node>;
}

/// Operations that are independent of each other.
pub struct Stage<Op> {
    /// Each with the node that it makes.
    pub operations: Vec<(Node, Op)>,
    /// Nodes that nothing later reads.
    pub spent: Vec<Node>,
}

/// A program that has passed the ledger.
pub struct Plan<Op, Bounds> {
    /// They run in order.
    pub stages: Vec<Stage<Op>>,
    /// The results.
    pub outputs: Vec<(Node, Entry<Bounds>)>,
    /// The memory of its plaintext operands.
    pub plain_bytes: usize,
}

pub(crate) struct Graph<Op> {
    /// Inputs are `None`.
    nodes: Vec<Option<Op>>,
    pub(super) plain_bytes: usize,
}

impl<Op> Default for Graph<Op> {
    fn default() -> Self {
        Self { nodes: Vec::new(), plain_bytes: 0 }
    }
}

impl<Op: Operation> Graph<Op> {
    pub(super) fn input(&mut self) -> Node {
        self.nodes.push(None);
        self.nodes.len() - 1
    }

    pub fn push(&mut self, operation: Op) -> Node {
        self.nodes.push(Some(operation));
        self.nodes.len() - 1
    }

    /// Call this before building a plaintext operand of `bytes`.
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

    /// Drops what no output needs, and runs everything else as early as it can.
    pub(super) fn finish<Bounds>(self, outputs: Vec<(Node, Entry<Bounds>)>) -> Plan<Op, Bounds> {
        let sources = |node: Node| self.nodes[node].iter().flat_map(Op::sources);
        let mut depths = vec![0; self.nodes.len()];
        for node in (0..self.nodes.len()).filter(|&node| self.nodes[node].is_some()) {
            depths[node] = 1 + sources(node).map(|source| depths[source]).max().unwrap_or(0);
        }
        // The depth of each node's last reader, or 0 if it has none.
        let mut last_read = vec![0; self.nodes.len()];
        outputs.iter().for_each(|&(node, _)| last_read[node] = usize::MAX);
        for node in (0..self.nodes.len()).rev() {
            if last_read[node] > 0 {
                sources(node)
                    .for_each(|source| last_read[source] = last_read[source].max(depths[node]));
            }
        }

        let deepest = outputs.iter().map(|&(node, _)| depths[node]).max().unwrap_or(0);
        let empty = |_| Stage { operations: Vec::new(), spent: Vec::new() };
        let mut stages: Vec<_> = (0..deepest).map(empty).collect();
        for (node, operation) in
            self.nodes.into_iter().enumerate().filter(|&(node, _)| last_read[node] > 0)
        {
            if let Some(operation) = operation {
                stages[depths[node] - 1].operations.push((node, operation));
            }
            if let Some(stage) = stages.get_mut(last_read[node] - 1) {
                stage.spent.push(node);
            }
        }
        Plan { stages, outputs, plain_bytes: self.plain_bytes }
    }
}
