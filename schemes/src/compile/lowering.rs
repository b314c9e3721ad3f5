//! Building a ring scheme's graph, with one node for each operation on a ciphertext.

use std::collections::HashMap;
use std::sync::Arc;

use hearth_kernels::ring::KeySwitch;
use smallvec::SmallVec;

use super::keys::Router;
use super::{Allowance, Graph, Node, NodeId, Options, Plaintext};
use crate::circuits::{Encoding, ModelPlan};
use crate::ir::Published;
use crate::rlwe::{Context, EvaluationKey, KeyName, LedgerEntry, Op};
use crate::units::size;
use crate::{Refusal, Result, ensure};

const MAX_NODES: usize = 1 << 19;
const MAX_PLAINTEXT_BYTES: usize = 1 << 30;

const BOOTSTRAPS_AT_ONCE: usize = 2;

/// The host memory of a node, with its share of the tables that are kept beside the graph.
const NODE_BYTES: usize = 4 * size_of::<Node<Leaf, Op>>();

/// What exists before a plan runs.
pub(crate) enum Leaf {
    Input {
        input: usize,
        ciphertext: usize,
    },
    Key(KeyName),
    /// It is encoded and uploaded for each request.
    Plaintext(Box<Plaintext>),
    /// An extended polynomial of one of the plan's [`Resident`]s, which is resident.
    Diagonal {
        matrix: usize,
        index: usize,
    },
    /// The diagonal of this index among a bootstrap's, which are resident.
    BootstrapDiagonal(usize),
}

pub(crate) type RingGraph = Graph<Leaf, Op>;

impl RingGraph {
    /// The keys that `outputs` need, in order.
    pub(super) fn keys(&self, outputs: &[NodeId]) -> Vec<KeyName> {
        let live = self.nodes.iter().zip(self.live_nodes(outputs));
        let key = |(node, is_live): (&Node<Leaf, Op>, bool)| match node {
            &Node::Leaf(Leaf::Key(name)) if is_live => Some(name),
            _ => None,
        };
        let mut keys: Vec<_> = live.filter_map(key).collect();
        keys.sort_unstable();
        keys
    }
}

/// The diagonals of a published item, as a plan reads them.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Resident {
    Matrix(Arc<Published>, Arc<Encoding>),
    Model(Arc<ModelPlan>),
}

impl Resident {
    /// The length of each diagonal on a device.
    pub fn diagonal_words(&self, context: &Context) -> Vec<usize> {
        match self {
            Self::Matrix(_, encoding) => vec![encoding.words(context); encoding.count()],
            Self::Model(plan) => plan.diagonal_words(context),
        }
    }

    pub(super) fn host_bytes(&self) -> usize {
        match self {
            Self::Matrix(_, encoding) => encoding.host_bytes(),
            Self::Model(plan) => plan.host_bytes(),
        }
    }
}

/// An encrypted vector during lowering.
#[derive(Clone)]
pub(crate) struct Value {
    pub entry: LedgerEntry,
    /// One node for each ciphertext, in the entry's order.
    pub nodes: SmallVec<[NodeId; 1]>,
}

impl Value {
    /// The ciphertexts for each plaintext modulus.
    pub fn chunks(&self) -> usize {
        self.nodes.len() / self.entry.moduli.count_ones() as usize
    }

    /// The index of each ciphertext's plaintext modulus.
    fn ciphertext_moduli(&self) -> impl Iterator<Item = usize> + use<> {
        let chunks = self.chunks();
        self.entry.modulus_indices().flat_map(move |modulus| std::iter::repeat_n(modulus, chunks))
    }
}

/// An evaluation key in the graph, and the key switch that it makes.
#[derive(Clone, Copy)]
pub(crate) struct KeyUse {
    pub node: NodeId,
    pub switch: KeySwitch,
}

/// The terms of a program's guard so far.
#[derive(Default)]
pub(crate) struct Guard {
    pub terms: Vec<NodeId>,
    /// The assertions in all of them.
    pub count: u32,
}

/// A graph under construction.
pub(crate) struct Lowering<'a> {
    pub context: &'a Context,
    /// Whether the ledger entries of its outputs must not show its plaintext operands.
    pub hides: bool,
    pub router: Router<'a>,
    pub matrices: Vec<Resident>,
    pub guard: Guard,
    /// The limbs that the current step needs of its operands, if that is more than its result shows.
    pub limbs_needed: usize,
    /// The last node of each bootstrap so far.
    pub(super) bootstraps: Vec<NodeId>,
    pub(super) graph: RingGraph,
    allowance: Option<&'a dyn Allowance>,
    keys: HashMap<KeyName, NodeId>,
    /// Changes of level or form that have been made already, since several steps often need one.
    adjusted: HashMap<(Op, NodeId), NodeId>,
    plaintext_bytes: usize,
    operand_count: usize,
    retained: usize,
    /// The first thing in the current step that might decrypt wrongly.
    pub violation: Option<Refusal>,
}

impl<'a> Lowering<'a> {
    pub fn new(context: &'a Context, options: Options<'a>) -> Self {
        Self {
            context,
            hides: false,
            router: Router::new(context, options.keys),
            matrices: Vec::new(),
            guard: Guard::default(),
            limbs_needed: 0,
            bootstraps: Vec::new(),
            graph: Graph::default(),
            allowance: options.allowance,
            keys: HashMap::new(),
            adjusted: HashMap::new(),
            plaintext_bytes: 0,
            operand_count: 0,
            retained: 0,
            violation: None,
        }
    }

    fn push(&mut self, node: Node<Leaf, Op>) -> Result<NodeId> {
        let count = self.graph.nodes.len();
        ensure!(
            count < MAX_NODES,
            LimitExceeded,
            "the program needs more than {MAX_NODES} ciphertext operations; split it"
        );
        self.allowance.allow(count * NODE_BYTES + self.operand_count * size_of::<NodeId>())?;
        Ok(self.graph.push(node))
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

    pub fn leaf(&mut self, leaf: Leaf) -> Result<NodeId> {
        self.push(Node::Leaf(leaf))
    }

    /// An input of the program. Its guard, if it has one, joins the program's.
    pub fn input(&mut self, input: usize, entry: &LedgerEntry) -> Result<Value> {
        let count = self.context.ciphertext_count(entry);
        if entry.guards > 0 {
            let guard = self.leaf(Leaf::Input { input, ciphertext: count })?;
            self.guard.terms.push(guard);
            self.guard.count = self.guard.count.saturating_add(entry.guards);
        }
        let nodes = (0..count).map(|ciphertext| self.leaf(Leaf::Input { input, ciphertext }));
        let entry = LedgerEntry { guards: 0, ..entry.clone() };
        Ok(Value { nodes: nodes.collect::<Result<_>>()?, entry })
    }

    /// Records a bootstrap by its `first` and `last` nodes. Each takes much memory, so it waits for all
    /// but a few of the earlier ones.
    pub fn note_bootstrap(&mut self, first: NodeId, last: NodeId) {
        if let Some(earlier) = self.bootstraps.len().checked_sub(BOOTSTRAPS_AT_ONCE) {
            self.graph.waits.insert(first, self.bootstraps[earlier]);
        }
        self.bootstraps.push(last);
    }

    pub fn plaintext(&mut self, plaintext: Plaintext) -> Result<NodeId> {
        self.plaintext_bytes += size_of::<u64>() * plaintext.words(self.context);
        ensure!(
            self.plaintext_bytes <= MAX_PLAINTEXT_BYTES,
            LimitExceeded,
            "the program's plaintexts take more than {} once encoded; split it, or publish its \
             matrices",
            size(MAX_PLAINTEXT_BYTES)
        );
        self.leaf(Leaf::Plaintext(plaintext.into()))
    }

    /// The key to switch a ciphertext of `limbs` limbs with: the smallest at hand that is enough, or
    /// else the whole one. Above a fresh ciphertext's level, that is a bootstrap's.
    pub fn key(&mut self, key: EvaluationKey, limbs: usize) -> Result<KeyUse> {
        match limbs > self.context.top_limbs() {
            true => self.named_key(self.context.bootstrapper()?.eval_mod_key(key), limbs),
            false if self.router.is_frugal && matches!(key, EvaluationKey::Rotation(_)) => {
                let trimmed = KeyName { key, primes: Some(limbs as u32) };
                self.named_key(self.context.canonical_name(trimmed)?, limbs)
            }
            false => self.named_key(key.into(), limbs),
        }
    }

    /// The smallest form of a key at hand that can switch `limbs` limbs, or else the `usual` one.
    pub fn named_key(&mut self, usual: KeyName, limbs: usize) -> Result<KeyUse> {
        let name = self.router.find(usual.key, limbs).unwrap_or(usual);
        let node = match self.keys.get(&name) {
            Some(&node) => node,
            None => self.leaf(Leaf::Key(name))?,
        };
        self.keys.insert(name, node);
        let key_limbs = self.context.key_limbs(name);
        Ok(KeyUse {
            node,
            switch: KeySwitch { limbs, key_limbs, multiple: self.context.noise_multiple() },
        })
    }

    /// Adds a primitive, and returns its first output. Any others are the nodes that follow.
    pub fn op(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId> {
        let outputs = op.outputs();
        self.operand_count += operands.len();
        let node = self.push(Node::Operation { op, operands: operands.into() })?;
        for _ in 1..outputs {
            self.push(Node::FurtherOutput(node))?;
        }
        Ok(node)
    }

    /// Applies a primitive to one node, or reuses the result if that has been done.
    pub fn shared_op(&mut self, op: Op, operand: NodeId) -> Result<NodeId> {
        let key = (op, operand);
        if let Some(&node) = self.adjusted.get(&key) {
            return Ok(node);
        }
        let node = self.op(key.0.clone(), &[operand])?;
        self.adjusted.insert(key, node);
        Ok(node)
    }

    /// A vector with one node from `make` for each ciphertext of `like`. `make` gets the
    /// ciphertext's index and that of its plaintext modulus.
    pub fn build(
        &mut self,
        like: &Value,
        entry: LedgerEntry,
        mut make: impl FnMut(&mut Self, usize, usize) -> Result<NodeId>,
    ) -> Result<Value> {
        let moduli = like.ciphertext_moduli().enumerate();
        let nodes = moduli.map(|(index, modulus)| make(self, index, modulus));
        Ok(Value { nodes: nodes.collect::<Result<_>>()?, entry })
    }

    /// Applies `op` to each ciphertext, or reuses the result if that has been done.
    pub fn adjust(&mut self, value: &Value, op: Op, entry: LedgerEntry) -> Result<Value> {
        self.build(value, entry, |lowering, index, _| {
            lowering.shared_op(op.clone(), value.nodes[index])
        })
    }

    /// Multiplies two vectors of one level, with the primitive that `op` gives for the key switch and
    /// each plaintext modulus.
    pub fn product(
        &mut self,
        [a, b]: [&Value; 2],
        entry: LedgerEntry,
        op: impl Fn(KeySwitch, usize) -> Op,
    ) -> Result<Value> {
        let key = self.key(EvaluationKey::Relinearization, entry.limbs)?;
        self.build(a, entry, |lowering, index, modulus| {
            lowering.op(op(key.switch, modulus), &[a.nodes[index], b.nodes[index], key.node])
        })
    }

    /// Notes why the current step might decrypt wrongly, unless it has a cause already.
    pub fn violate(&mut self, refusal: Refusal) {
        self.violation.get_or_insert(refusal);
    }

    /// Notes a value that might decrypt wrongly. Lowering goes on, to learn what the rest needs.
    pub fn checked(&mut self, value: Value) -> Value {
        if self.violation.is_none() {
            self.violation = self.context.check_decrypts(&value.entry).err();
        }
        value
    }
}
