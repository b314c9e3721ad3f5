//! From a plan to device work: stages of independent operations, over buffers that are reused as
//! soon as their contents are dead.

use std::collections::HashMap;
use std::sync::Arc;

use hearth_kernels::ring::{LoadedRing, Recipe, RingWork};
use hearth_kernels::{Buffer, Device, SLICE, Work};
use smallvec::SmallVec;

use super::Plan;
use super::graph::{Node, NodeId};
use crate::rlwe::{Context, Entry, EvaluationKey, Op};
use crate::{Result, ensure, refusal};

/// A vector's buffers. Most have one.
pub type Ciphertexts = SmallVec<[Buffer; 1]>;

/// What a plan runs on.
pub struct Resources<'a> {
    /// The parameters that it was lowered under.
    pub context: &'a Context,
    /// The device that holds everything below.
    pub device: &'a dyn Device,
    /// The context's ring.
    pub ring: &'a Arc<LoadedRing>,
    /// Each input's ciphertexts.
    pub inputs: &'a [&'a [Buffer]],
    /// The session's evaluation keys.
    pub keys: &'a HashMap<EvaluationKey, Buffer>,
    /// The bytes of device memory that must stay free.
    pub headroom: usize,
}

/// Work that is ready to run. All of its memory is already reserved.
pub struct Schedule {
    /// Each stage must finish before the next starts. Within one, any order will do.
    pub stages: Vec<Vec<Work>>,
    /// Each output's entry, and the buffers that will hold its ciphertexts.
    pub outputs: Vec<(Entry, Ciphertexts)>,
}

/// The nodes of one stage that share a recipe.
struct Group {
    recipe: Arc<Recipe>,
    nodes: Vec<NodeId>,
}

impl Plan {
    /// Refuses, naming them, if any of the keys that it needs are absent.
    fn check_keys(&self, keys: &HashMap<EvaluationKey, Buffer>) -> Result<()> {
        ensure!(
            keys.contains_key(&EvaluationKey::Public)
                || !self.keys().contains(&EvaluationKey::Public),
            MissingKey,
            "the session has no public key, so the result would show its plaintext operands to the \
             key's owner. The owner must issue a compute token with the secret key at hand, or you \
             must accept that with public_operands"
        );
        let missing: Vec<_> = self
            .keys()
            .iter()
            .filter(|key| !keys.contains_key(key))
            .map(ToString::to_string)
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        let more = if missing.len() > 20 {
            format!(" and {} more", missing.len() - 20)
        } else {
            String::new()
        };
        let listed = missing[..missing.len().min(20)].join(", ");
        Err(refusal!(MissingKey, "upload these evaluation keys first: {listed}{more}"))
    }

    /// The device memory that [`Self::bind`] reserves, beside the plan's inputs and keys.
    pub fn working_bytes(&self, context: &Context) -> Result<usize> {
        let (_, sizes) = self.assign_buffers(&self.stages(context)?);
        Ok(8 * sizes.iter().sum::<usize>())
    }

    /// Reserves the plan's peak memory all at once, and uploads its plaintexts.
    pub fn bind(self, resources: &Resources) -> Result<Schedule> {
        let Resources { context, device, ring, inputs, keys, headroom } = *resources;
        self.check_keys(keys)?;
        let stages = self.stages(context)?;
        let (places, sizes) = self.assign_buffers(&stages);
        let allocated = device.arena().allocate_leaving(&sizes, headroom)?;

        let mut buffers = Vec::with_capacity(self.nodes.len());
        for (node, place) in self.nodes.iter().zip(places) {
            buffers.push(match node {
                &Node::Input { input, ciphertext } => &inputs[input][ciphertext],
                Node::Key(key) => &keys[key],
                Node::Op { .. } => &allocated[place],
                Node::Plaintext(words) => {
                    device.write(&allocated[place], 0, bytemuck::cast_slice(words))?;
                    &allocated[place]
                }
            });
        }

        let mut work = Vec::with_capacity(stages.len());
        for groups in stages {
            let mut stage = Vec::new();
            for Group { recipe, nodes } in groups {
                // Small pieces leave the scheduler room to mix callers, and to use several streams.
                let jobs = (SLICE / 4).div_duration_f64(recipe.cost(device.info())).max(1.0);
                for nodes in nodes.chunks(jobs as usize) {
                    let jobs = nodes
                        .iter()
                        .flat_map(|node| std::iter::once(node).chain(self.operands(*node)));
                    let bound = jobs.map(|&node| buffers[node].clone()).collect();
                    stage.push(Work::Ring(RingWork::new(ring.clone(), recipe.clone(), bound)?));
                }
            }
            work.push(stage);
        }
        let outputs = self.outputs.into_iter().map(|value| {
            (value.entry, value.nodes.iter().map(|&node| buffers[node].clone()).collect())
        });
        Ok(Schedule { stages: work, outputs: outputs.collect() })
    }

    fn operands(&self, node: NodeId) -> &[NodeId] {
        match &self.nodes[node] {
            Node::Op { operands, .. } => operands,
            _ => &[],
        }
    }

    /// Puts every operation in the first stage at which its operands are ready.
    fn stages(&self, context: &Context) -> Result<Vec<Vec<Group>>> {
        let mut ready_at = vec![0; self.nodes.len()];
        let (mut stages, mut groups) =
            (Vec::<Vec<Group>>::new(), HashMap::<(usize, Op), usize>::new());
        let mut latest = None;
        for (id, node) in self.nodes.iter().enumerate() {
            let &Node::Op { op, ref operands } = node else { continue };
            let stage = operands.iter().map(|&operand| ready_at[operand]).max().unwrap_or(0);
            ready_at[id] = stage + 1;
            stages.resize_with(stages.len().max(stage + 1), Vec::new);
            // Runs of one operation are the common case, and skip the hashing.
            let group = match latest {
                Some((key, group)) if key == (stage, op) => group,
                _ => *groups.entry((stage, op)).or_insert(stages[stage].len()),
            };
            latest = Some(((stage, op), group));
            if group == stages[stage].len() {
                stages[stage].push(Group { recipe: context.recipe(op)?, nodes: Vec::new() });
            }
            stages[stage][group].nodes.push(id);
        }
        Ok(stages)
    }

    /// Each node's buffer number, and each buffer's size.
    fn assign_buffers(&self, stages: &[Vec<Group>]) -> (Vec<usize>, Vec<usize>) {
        let (mut places, mut sizes) = (vec![usize::MAX; self.nodes.len()], Vec::new());
        let mut uses_left = vec![0usize; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            self.operands(id).iter().for_each(|&operand| uses_left[operand] += 1);
            if let Node::Plaintext(words) = node {
                places[id] = sizes.len();
                sizes.push(words.len());
            }
        }
        self.outputs.iter().flat_map(|value| &value.nodes).for_each(|&node| uses_left[node] += 1);

        let mut free = HashMap::<usize, Vec<usize>>::new();
        for groups in stages {
            for Group { recipe, nodes } in groups {
                let free = free.entry(recipe.output_words()).or_default();
                for &node in nodes {
                    places[node] = free.pop().unwrap_or_else(|| {
                        sizes.push(recipe.output_words());
                        sizes.len() - 1
                    });
                }
            }
            for &operand in
                groups.iter().flat_map(|group| &group.nodes).flat_map(|&node| self.operands(node))
            {
                uses_left[operand] -= 1;
                if let (0, Some(&size)) = (uses_left[operand], sizes.get(places[operand])) {
                    free.entry(size).or_default().push(places[operand]);
                }
            }
        }
        (places, sizes)
    }
}
