//! Tree ensembles, as three layers of comparisons. Every branch is exactly the runtime's.
//!
//! | Layer | Has a value for each | Which is the sign of |
//! |---|---|---|
//! | 1 | Branch and digit | That digit of the feature, less the threshold's. |
//! | 2 | Branch | The sum of those signs, with each digit's worth more than all of the later ones'. |
//! | 3 | Leaf | The number of branches on its path that go its way, less all but a half. |
//!
//! Quantising each feature would take one layer fewer, but would go the wrong way near a threshold. Real
//! data often lies on one, since a threshold is halfway between two values.

use std::collections::HashMap;

use hearth_schemes::ir::model::MAX_LAYER_SIZE;
use hearth_schemes::{Result, ensure, refusal};

use super::head::labels;
use super::node::{Node, resolve};
use super::value::{Encrypted, Feature, Value};
use super::{Importer, quoted};
use crate::features::{DIGITS, MAX_DIGIT, from_ordinal, ordinal};
use crate::network::{Affine, Function};
use crate::prediction::label_count;
use crate::tensor::Tensor;

/// The most branches on the way to a leaf.
const MAX_DEPTH: usize = 64;

/// The most leaves in an ensemble.
const MAX_LEAVES: usize = MAX_LAYER_SIZE / DIGITS;

/// The share of a leaf's margin that is left for the errors of its branches.
const ERROR_SHARE: f64 = 0.125;

/// A tree's number, and that of one of its nodes.
type NodeId = (i64, i64);

/// A comparison of one feature.
#[derive(Clone, Copy)]
struct Branch {
    feature: usize,
    /// The ordinal of the highest value that goes to the lower side.
    boundary: u32,
}

struct Leaf {
    id: NodeId,
    /// Each branch above it, with −1 if it is on the lower side and 1 if on the higher.
    path: Vec<(usize, f64)>,
}

/// The trees from left to right. Branch i lies between leaf i and the next, so paths read nearby
/// positions, and their matrix has few diagonals. A tree's last leaf has no branch.
#[derive(Default)]
struct Forest {
    branches: Vec<Option<Branch>>,
    leaves: Vec<Leaf>,
}

/// A node's lists, which each have an item for every node of every tree.
struct Trees<'a> {
    node: &'a Node<'a>,
    features: &'a [Feature],
    /// Each node's index in the lists. It is taken out when the node is visited.
    unvisited: HashMap<NodeId, usize>,
}

fn item<T: Clone>(list: &[T], index: usize) -> Result<T> {
    list.get(index).cloned().ok_or_else(|| {
        refusal!(InvalidInput, "its lists have different lengths, or are of doubles")
    })
}

/// The ordinal of the highest float for which `holds` is as it is for the lowest. It changes at most once.
fn boundary(holds: impl Fn(f32) -> bool) -> u32 {
    let at_first = holds(f32::MIN);
    let mut same = ordinal(f32::MIN);
    let mut changed = ordinal(f32::MAX) + 1;
    while changed - same > 1 {
        let middle = same.midpoint(changed);
        *if holds(from_ordinal(middle)) == at_first { &mut same } else { &mut changed } = middle;
    }
    same
}

impl Trees<'_> {
    /// The branch at this `index` of the lists, and the nodes on its lower side and on its higher one.
    fn branch(&self, index: usize, mode: &str) -> Result<(Branch, [i64; 2])> {
        let compare: fn(&f32, &f32) -> bool = match mode {
            "BRANCH_LEQ" => f32::le,
            "BRANCH_LT" => f32::lt,
            "BRANCH_GTE" => f32::ge,
            "BRANCH_GT" => f32::gt,
            _ => {
                return Err(refusal!(
                    Unsupported,
                    "a tree may only compare by order, and not by {}",
                    quoted(mode)
                ));
            }
        };
        let node = self.node;
        let feature = &self.features
            [resolve(item(node.integers("nodes_featureids"), index)?, self.features.len())?];
        let threshold = item(node.floats("nodes_values"), index)?;
        let holds = |x: f32| compare(&feature.at(x), &threshold);
        let if_true = item(node.integers("nodes_truenodeids"), index)?;
        let if_false = item(node.integers("nodes_falsenodeids"), index)?;
        let sides = if holds(f32::MIN) { [if_true, if_false] } else { [if_false, if_true] };
        Ok((Branch { feature: feature.index, boundary: boundary(holds) }, sides))
    }

    /// Adds the subtree of the node with this `id`, at this `depth`, to a `forest`.
    fn visit(&mut self, id: NodeId, depth: usize, forest: &mut Forest) -> Result<()> {
        ensure!(
            depth <= MAX_DEPTH && forest.leaves.len() < MAX_LEAVES,
            LimitExceeded,
            "trees may be {MAX_DEPTH} deep, and have {MAX_LEAVES} leaves in all"
        );
        let index = self
            .unvisited
            .remove(&id)
            .ok_or_else(|| refusal!(InvalidInput, "its nodes do not make trees"))?;
        let mode = item(self.node.texts("nodes_modes"), index)?;
        if mode == "LEAF" {
            forest.leaves.push(Leaf { id, path: Vec::new() });
            forest.branches.push(None);
            return Ok(());
        }
        let (branch, [lower, higher]) = self.branch(index, &mode)?;
        let first = forest.leaves.len();
        self.visit((id.0, lower), depth + 1, forest)?;
        let place = forest.leaves.len() - 1;
        forest.branches[place] = Some(branch);
        self.visit((id.0, higher), depth + 1, forest)?;
        for (index, leaf) in forest.leaves.iter_mut().enumerate().skip(first) {
            leaf.path.push((place, if index <= place { -1.0 } else { 1.0 }));
        }
        Ok(())
    }
}

/// The trees of a `node`, and their number.
fn forest(node: &Node) -> Result<(Forest, usize)> {
    let features = match node.operand(0)? {
        Value::Features(features) if features.shape.len() == 2 => &features.values,
        _ => {
            return Err(refusal!(
                Unsupported,
                "trees may only read the model's inputs, selected or scaled"
            ));
        }
    };
    let ids = node
        .integers("nodes_treeids")
        .iter()
        .copied()
        .zip(node.integers("nodes_nodeids").iter().copied());
    let ids: Vec<_> = ids.collect();
    let mut trees = Trees { node, features, unvisited: ids.iter().copied().zip(0..).collect() };
    let mut forest = Forest::default();
    // Each tree's root comes first.
    let roots: Vec<_> = ids.chunk_by(|a, b| a.0 == b.0).map(|tree| tree[0]).collect();
    roots.iter().try_for_each(|&root| trees.visit(root, 0, &mut forest))?;
    Ok((forest, roots.len()))
}

fn at(position: usize, value: Affine) -> Affine {
    Affine { position: Some(position), ..value }
}

impl Importer<'_> {
    /// For each leaf of a `forest`: 1 if the example reaches it, and otherwise 0.
    fn reached(&mut self, forest: &Forest) -> Result<Vec<Affine>> {
        let mut differences = Vec::new();
        for (index, branch) in forest.branches.iter().enumerate() {
            let difference = |digit: usize, Branch { feature, boundary }| {
                let own = Affine::column(DIGITS * feature + digit, None);
                own.plus(-f64::from(boundary.to_be_bytes()[digit])).times(MAX_DIGIT.recip())
            };
            let of_digit =
                |digit| branch.map_or(Affine::constant(1.0), |branch| difference(digit, branch));
            differences
                .extend((0..DIGITS).map(|digit| at(DIGITS * index + digit, of_digit(digit))));
        }
        let signs = self.network.push(self.origin.clone(), differences, Function::CoarseSign)?;

        let whole = f64::from(1 << DIGITS);
        let worths = || (0..DIGITS).map(|digit| 0.5f64.powi(digit as i32 + 1));
        let compare = |signs: &[Affine]| self.adder.sum(worths().zip(signs)).plus(-0.5 / whole);
        let comparisons = signs.chunks(DIGITS).map(compare).collect();
        let sides = self.network.push(self.origin.clone(), comparisons, Function::CoarseSign)?;

        let deepest = forest.leaves.iter().map(|leaf| leaf.path.len()).fold(1, usize::max) as f64;
        let mut margins = Vec::new();
        for (index, Leaf { path, .. }) in forest.leaves.iter().enumerate() {
            let agreement =
                self.adder.sum(path.iter().map(|&(branch, side)| (side, &sides[branch])));
            margins.push(at(
                DIGITS * index,
                agreement.plus(1.0 - path.len() as f64).times(0.5 / deepest),
            ));
        }
        let gap = (1.0 - ERROR_SHARE) * 0.5 / deepest;
        let signs = self.network.push(self.origin.clone(), margins, Function::Sign { gap })?;
        Ok(signs.iter().map(|sign| sign.plus(1.0).times(0.5)).collect())
    }

    /// The totals of the reached leaves' weights, for this many `outputs`. The names of the lists of those
    /// weights start with `prefix`.
    fn votes(&mut self, node: &Node, prefix: &str, outputs: usize) -> Result<Vec<Affine>> {
        let (forest, trees) = forest(node)?;
        ensure!(
            outputs <= MAX_LAYER_SIZE,
            LimitExceeded,
            "a layer may have {MAX_LAYER_SIZE} values"
        );
        let share = match node.text("aggregate_function", "SUM") {
            "SUM" => 1.0,
            "AVERAGE" => 1.0 / trees as f64,
            other => {
                return Err(refusal!(
                    Unsupported,
                    "trees may be summed or averaged, and not {}",
                    quoted(other)
                ));
            }
        };
        let reached = self.reached(&forest)?;
        let leaves: HashMap<_, _> =
            forest.leaves.iter().map(|leaf| leaf.id).zip(&reached).collect();
        let [trees, nodes, targets] =
            ["treeids", "nodeids", "ids"].map(|list| node.integers(&format!("{prefix}_{list}")));
        let mut terms = vec![Vec::new(); outputs];
        for (index, &target) in targets.iter().enumerate() {
            let weight = item(node.floats(&format!("{prefix}_weights")), index)?;
            let leaf = leaves.get(&(item(trees, index)?, item(nodes, index)?));
            terms[resolve(target, outputs)?]
                .extend(leaf.map(|&leaf| (share * f64::from(weight), leaf)));
        }
        ensure!(
            node.attribute("base_values_as_tensor").is_none(),
            Unsupported,
            "its base values are doubles"
        );
        let bases = node
            .floats("base_values")
            .iter()
            .map(|&base| f64::from(base))
            .chain(std::iter::repeat(0.0));
        let total = |(terms, base): (Vec<_>, f64)| Affine {
            position: None,
            ..self.adder.sum(terms).plus(base)
        };
        Ok(terms.into_iter().zip(bases).map(total).collect())
    }

    pub(super) fn tree_regressor(&mut self, node: &Node) -> Result<Value> {
        let scores = self.votes(node, "target", node.integer("n_targets", 1) as usize)?;
        self.transformed(node, &row(scores))
    }

    pub(super) fn tree_classifier(&mut self, node: &Node) -> Result<[Value; 2]> {
        let labels = labels(node, "classlabels_int64s")?;
        let classes = label_count(&labels);
        let mut scores = self.votes(node, "class", classes)?;
        // With two classes, exporters give only the second's score, under the first's number.
        let ids = node.integers("class_ids");
        if classes == 2 && ids.iter().all(|&class| class == ids[0]) {
            let transform = node.text("post_transform", "NONE");
            let are_chances = node.floats("class_weights").iter().all(|&weight| weight >= 0.0);
            ensure!(
                ids.first() == Some(&0)
                    && (transform == "NONE" || (transform == "LOGISTIC" && !are_chances)),
                Unsupported,
                "it has one score for two classes, in a form that runtimes read differently"
            );
            ensure!(
                node.floats("base_values").len() < 2,
                Unsupported,
                "it has one score, and two base values"
            );
            let opposite = scores[0].times(-1.0).plus(if are_chances { 1.0 } else { 0.0 });
            scores = vec![opposite, scores.swap_remove(0)];
        }
        self.classified(node, &row(scores), labels)
    }
}

fn row(values: Vec<Affine>) -> Value {
    Encrypted { tensor: Tensor { shape: vec![1, values.len()], values }, grid: None }.into()
}
