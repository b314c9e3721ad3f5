//! The graph of device primitives that lowering builds, one node for each ciphertext operation.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::Allowance;
use crate::rlwe::{Context, Entry, EvaluationKey, Op};
use crate::units::size;
use crate::{Refusal, Result, ensure};

const MAX_NODES: usize = 1 << 19;
const MAX_PLAINTEXT_BYTES: usize = 1 << 30;

/// The host memory of a node, with its share of the tables that are kept beside the graph.
const NODE_BYTES: usize = 4 * size_of::<Node>();

pub(crate) type NodeId = usize;

pub(super) enum Node {
    Input { input: usize, ciphertext: usize },
    Plaintext(Vec<u64>),
    Key(EvaluationKey),
    Op { op: Op, operands: SmallVec<[NodeId; 3]> },
}

/// An encrypted vector during lowering.
#[derive(Clone)]
pub(crate) struct Value {
    pub entry: Entry,
    /// One node for each ciphertext, in the entry's order.
    pub nodes: SmallVec<[NodeId; 1]>,
}

impl Value {
    /// The ciphertexts for each plaintext modulus.
    pub fn chunks(&self) -> usize {
        self.nodes.len() / self.entry.moduli.count_ones() as usize
    }

    /// The index of the plaintext modulus, and the position, of each ciphertext.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let chunks = self.chunks();
        self.entry
            .modulus_indices()
            .flat_map(move |modulus| (0..chunks).map(move |chunk| (modulus, chunk)))
    }
}

pub(crate) struct Graph<'a> {
    pub context: &'a Context,
    /// Whether the ledger entries of its outputs must not show its plaintext operands.
    pub hides: bool,
    /// Whether it is only checked, and so needs no plaintext's contents.
    pub(super) is_dry: bool,
    pub(super) allowance: Option<&'a dyn Allowance>,
    pub(super) nodes: Vec<Node>,
    pub(super) keys: HashMap<EvaluationKey, NodeId>,
    /// Level changes that have been made already, since several steps often need the same one.
    adjusted: HashMap<(Op, NodeId), NodeId>,
    plaintext_bytes: usize,
    retained: usize,
    /// The first thing in the current step that might decrypt wrongly.
    pub(super) violation: Option<Refusal>,
}

impl<'a> Graph<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            hides: false,
            is_dry: false,
            allowance: None,
            nodes: Vec::new(),
            keys: HashMap::new(),
            adjusted: HashMap::new(),
            plaintext_bytes: 0,
            retained: 0,
            violation: None,
        }
    }

    /// A graph that is only checked, and never run.
    pub(super) fn dry(context: &'a Context) -> Self {
        Self { is_dry: true, ..Self::new(context) }
    }

    /// What `encode` gives, or nothing if the graph is only checked.
    pub fn encoded(&self, encode: impl FnOnce() -> Result<Vec<u64>>) -> Result<Vec<u64>> {
        if self.is_dry { Ok(Vec::new()) } else { encode() }
    }

    fn push(&mut self, node: Node) -> Result<NodeId> {
        ensure!(
            self.nodes.len() < MAX_NODES,
            LimitExceeded,
            "the program needs more than {MAX_NODES} ciphertext operations; split it"
        );
        let plaintext_bytes = if self.is_dry { 0 } else { self.plaintext_bytes };
        self.allowance.allow(self.nodes.len() * NODE_BYTES + plaintext_bytes)?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    /// Counts a result that is kept. A step that does nothing adds no node, but is still
    /// remembered.
    pub(super) fn retain(&mut self, value: Value) -> Result<Value> {
        self.retained += value.nodes.len();
        ensure!(
            self.retained <= 2 * MAX_NODES,
            LimitExceeded,
            "the program's results span more than {} ciphertexts; split it",
            2 * MAX_NODES
        );
        Ok(value)
    }

    pub fn input(&mut self, input: usize, entry: &Entry) -> Result<Value> {
        let ciphertexts = 0..self.context.ciphertext_count(entry);
        let nodes = ciphertexts.map(|ciphertext| self.push(Node::Input { input, ciphertext }));
        Ok(Value { nodes: nodes.collect::<Result<_>>()?, entry: entry.clone() })
    }

    pub fn plaintext(&mut self, words: Vec<u64>) -> Result<NodeId> {
        self.plaintext_bytes += size_of_val(&words[..]);
        ensure!(
            self.plaintext_bytes <= MAX_PLAINTEXT_BYTES,
            LimitExceeded,
            "the program's plaintexts take more than {} once encoded; split it",
            size(MAX_PLAINTEXT_BYTES)
        );
        self.push(Node::Plaintext(if self.is_dry { Vec::new() } else { words }))
    }

    pub fn key(&mut self, key: EvaluationKey) -> Result<NodeId> {
        if let Some(&node) = self.keys.get(&key) {
            return Ok(node);
        }
        let node = self.push(Node::Key(key))?;
        self.keys.insert(key, node);
        Ok(node)
    }

    pub fn op(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId> {
        self.push(Node::Op { op, operands: operands.into() })
    }

    /// A vector with one node from `make` for each ciphertext of `like`. `make` gets the
    /// ciphertext's index and that of its plaintext modulus.
    pub fn build(
        &mut self,
        like: &Value,
        entry: Entry,
        mut make: impl FnMut(&mut Self, usize, usize) -> Result<NodeId>,
    ) -> Result<Value> {
        let nodes =
            like.places().enumerate().map(|(index, (modulus, _))| make(self, index, modulus));
        Ok(Value { nodes: nodes.collect::<Result<_>>()?, entry })
    }

    /// Applies `op` to each ciphertext, or reuses the result if that has been done.
    pub fn adjust(&mut self, value: &Value, op: Op, entry: Entry) -> Result<Value> {
        self.build(value, entry, |graph, index, _| {
            let input = value.nodes[index];
            if let Some(&node) = graph.adjusted.get(&(op, input)) {
                return Ok(node);
            }
            let node = graph.op(op, &[input])?;
            graph.adjusted.insert((op, input), node);
            Ok(node)
        })
    }

    /// Multiplies two vectors of one level, with the primitive that `op` gives for each modulus.
    pub fn product(
        &mut self,
        [a, b]: [&Value; 2],
        entry: Entry,
        op: impl Fn(usize) -> Op,
    ) -> Result<Value> {
        let key = self.key(EvaluationKey::Relinearization)?;
        self.build(a, entry, |graph, index, modulus| {
            graph.op(op(modulus), &[a.nodes[index], b.nodes[index], key])
        })
    }

    /// Notes a value that might decrypt wrongly. Lowering goes on, to learn what the rest needs.
    pub fn checked(&mut self, value: Value) -> Value {
        if self.violation.is_none() {
            self.violation = self.context.check_decrypts(&value.entry).err();
        }
        value
    }
}
