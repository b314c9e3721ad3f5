//! Choosing which of a program's vectors to bootstrap.
//!
//! As in Orion (Ebel, Garimella and Reagen, arXiv 2311.03470), that is a shortest path whose nodes are
//! levels. Here a node has the level of every vector that is live after some step, so forks and joins need
//! no special care. The path is the cheapest unless so many vectors are live that nodes must be left out.

use std::rc::Rc;

use smallvec::SmallVec;

/// The nodes that are kept after each step, at most.
const MAX_STATES: usize = 64;

/// The comparisons of levels that one step may take, which keeps fewer nodes where many vectors are live.
const STEP_EFFORT: usize = 1 << 15;

/// How an input or a step of a program uses levels. Vectors are numbered in their order, inputs first.
#[derive(Clone, Debug)]
pub(super) struct Usage {
    pub operands: SmallVec<[usize; 2]>,
    /// The levels that each operand must have.
    pub needs: i32,
    pub outcome: Outcome,
    /// What it costs to bootstrap the result.
    pub cost: u64,
    pub is_output: bool,
}

/// The levels that a result has.
#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    /// This many fewer than its lowest operand.
    Falls(i32),
    /// This many, whatever its operands have.
    Fixed(i32),
}

/// What to do with one vector.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub bootstraps: bool,
    /// The levels that its readers need of it, up to their own bootstraps.
    pub needed: i32,
    /// The levels that are of any use to it. An output can use all of them, in a later program.
    pub useful: i32,
}

/// The vectors that a path has bootstrapped, the latest first.
struct Trail(usize, Option<Rc<Trail>>);

/// A node: the cheapest way to leave the live vectors at these levels.
#[derive(Clone)]
struct State {
    cost: u64,
    levels: Vec<i32>,
    trail: Option<Rc<Trail>>,
}

impl State {
    fn dominates(&self, other: &Self) -> bool {
        self.cost <= other.cost && self.levels.iter().zip(&other.levels).all(|(a, b)| a >= b)
    }
}

struct Search<'a> {
    usages: &'a [Usage],
    /// The most levels that each vector can have and use.
    ceilings: Vec<i32>,
    live: Vec<usize>,
    states: Vec<State>,
}

/// The levels that each vector's readers need, if those that are `bootstrapped` need none of their own and
/// outputs need `of_outputs`.
fn demands(usages: &[Usage], bootstrapped: &[bool], of_outputs: i32) -> Vec<i32> {
    let mut demands: Vec<_> =
        usages.iter().map(|usage| i32::from(usage.is_output) * of_outputs).collect();
    for (vector, usage) in usages.iter().enumerate().rev() {
        let onwards = match usage.outcome {
            Outcome::Falls(levels) if !bootstrapped[vector] => levels + demands[vector],
            Outcome::Falls(_) => 0,
            Outcome::Fixed(_) => of_outputs,
        };
        for &operand in &usage.operands {
            demands[operand] = demands[operand].max(usage.needs).max(onwards);
        }
    }
    demands
}

/// A choice for each vector, where a bootstrap leaves `top` levels.
pub(super) fn place(usages: &[Usage], top: i32) -> Vec<Choice> {
    let mut bootstrapped = vec![false; usages.len()];
    let mut last_reader: Vec<_> = (0..usages.len()).collect();
    for (reader, usage) in usages.iter().enumerate() {
        usage.operands.iter().for_each(|&operand| last_reader[operand] = reader);
    }
    let mut search = Search {
        usages,
        ceilings: demands(usages, &bootstrapped, 0)
            .into_iter()
            .map(|levels| levels.min(top))
            .collect(),
        live: Vec::new(),
        states: vec![State { cost: 0, levels: Vec::new(), trail: None }],
    };
    for vector in 0..usages.len() {
        search.define(vector);
        search.retain_live(|live| last_reader[live] > vector);
        search.prune(top);
    }
    // Nothing is live any more, so only the cheapest path is left.
    let mut trail = search.states.swap_remove(0).trail;
    while let Some(Trail(vector, earlier)) = trail.and_then(Rc::into_inner) {
        bootstrapped[vector] = true;
        trail = earlier;
    }
    let levels =
        demands(usages, &bootstrapped, 0).into_iter().zip(demands(usages, &bootstrapped, top));
    let choice = |(bootstraps, (needed, useful))| Choice { bootstraps, needed, useful };
    bootstrapped.into_iter().zip(levels).map(choice).collect()
}

impl Search<'_> {
    /// Bootstraps the live vector at this `place` in a `state`.
    fn bootstrap(&self, state: &mut State, place: usize) {
        let vector = self.live[place];
        state.cost += self.usages[vector].cost;
        state.levels[place] = self.ceilings[vector];
        state.trail = Some(Rc::new(Trail(vector, state.trail.take())));
    }

    /// Adds a vector to every state, as it is and also bootstrapped.
    fn define(&mut self, vector: usize) {
        let usage = &self.usages[vector];
        let place_of = |operand: &usize| self.live.partition_point(|live| live < operand);
        let places: SmallVec<[usize; 2]> = usage.operands.iter().map(place_of).collect();
        self.live.push(vector);
        for mut state in std::mem::take(&mut self.states) {
            // No path ends for want of levels, or leaving some out might leave none.
            for &place in &places {
                if state.levels[place] < usage.needs {
                    self.bootstrap(&mut state, place);
                }
            }
            let lowest = places.iter().map(|&place| state.levels[place]).min().unwrap_or(0);
            let level = match usage.outcome {
                Outcome::Falls(levels) => lowest - levels,
                Outcome::Fixed(level) => level,
            };
            state.levels.push(level.min(self.ceilings[vector]));
            if level < self.ceilings[vector] {
                let mut refreshed = state.clone();
                self.bootstrap(&mut refreshed, self.live.len() - 1);
                self.states.push(refreshed);
            }
            self.states.push(state);
        }
    }

    fn retain_live(&mut self, is_live: impl Fn(usize) -> bool) {
        for state in &mut self.states {
            let mut vectors = self.live.iter();
            state.levels.retain(|_| vectors.next().is_some_and(|&vector| is_live(vector)));
        }
        self.live.retain(|&vector| is_live(vector));
    }

    /// Keeps the states that no other dominates, and of those the ones that have paid least for the levels
    /// that they have used.
    fn prune(&mut self, top: i32) {
        let spent = |state: &State| {
            let worth = |(&vector, &level): (&usize, &i32)| {
                self.usages[vector].cost as i64 * i64::from(level)
            };
            state.cost as i64 * i64::from(top)
                - self.live.iter().zip(&state.levels).map(worth).sum::<i64>()
        };
        let mut states = std::mem::take(&mut self.states);
        states.sort_by_cached_key(spent);
        let most = (STEP_EFFORT / self.live.len().max(1)).isqrt().clamp(1, MAX_STATES);
        for state in states {
            if self.states.len() < most && !self.states.iter().any(|kept| kept.dominates(&state)) {
                self.states.push(state);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOP: i32 = 5;

    /// The cost of bootstrapping the vectors in a set, if every step then has the levels that it needs.
    fn cost_of(usages: &[Usage], is_bootstrapped: impl Fn(usize) -> bool) -> Option<u64> {
        let mut levels = Vec::<i32>::new();
        let mut cost = 0;
        for (vector, usage) in usages.iter().enumerate() {
            let lowest = usage.operands.iter().map(|&operand| levels[operand]).min().unwrap_or(TOP);
            (lowest >= usage.needs).then_some(())?;
            cost += if is_bootstrapped(vector) { usage.cost } else { 0 };
            levels.push(match usage.outcome {
                _ if is_bootstrapped(vector) => TOP,
                Outcome::Falls(fall) => lowest - fall,
                Outcome::Fixed(level) => level,
            });
        }
        Some(cost)
    }

    /// Two inputs, and then steps that each read one or two of the four vectors before them.
    fn programs(steps: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Usage>> {
        let step = (any::<[usize; 2]>(), 0..=3i32, 0..=1i32, 1..=4u64);
        prop::collection::vec(step, steps).prop_map(|steps| {
            let usage =
                |(vector, (reach, fall, spare, cost)): (usize, ([usize; 2], i32, i32, u64))| {
                    let operands = reach
                        .iter()
                        .filter(|_| vector >= 2)
                        .map(|back| vector - 1 - back % vector.min(4));
                    let outcome =
                        if vector < 2 { Outcome::Fixed(fall + 2) } else { Outcome::Falls(fall) };
                    Usage {
                        operands: operands.collect(),
                        needs: fall + spare,
                        outcome,
                        cost,
                        is_output: false,
                    }
                };
            steps.into_iter().enumerate().map(usage).collect()
        })
    }

    proptest! {
        #[test]
        fn no_other_set_of_bootstraps_is_cheaper(usages in programs(3..13)) {
            let choices = place(&usages, TOP);
            let found = cost_of(&usages, |vector| choices[vector].bootstraps);
            let sets = 0..1u32 << usages.len();
            let least = sets.filter_map(|set| cost_of(&usages, |vector| set >> vector & 1 == 1)).min();
            prop_assert_eq!(found, least);
        }

        #[test]
        fn a_long_program_always_gets_the_levels_that_it_needs(usages in programs(100..120)) {
            let choices = place(&usages, TOP);
            prop_assert!(cost_of(&usages, |vector| choices[vector].bootstraps).is_some());
            prop_assert!(choices.iter().all(|choice| choice.needed <= TOP));
        }
    }
}
