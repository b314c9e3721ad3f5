//! Which of a program's inputs have guards that another's includes.
//!
//! Every result of a program carries that program's whole guard. A loop with two variables would add it
//! to itself in each round, and soon overflow it. So guards have names, and each lists some of those
//! that went into it.

use std::collections::HashSet;

use hearth_proto::v1;
use hearth_schemes::circuits::MAX_GUARDS;
use hearth_schemes::{Result, ensure};

/// The most names that a guard lists, with its own.
const MAX_NAMES: usize = 16;

/// The guards that a program's own must add up.
#[derive(Default)]
pub(super) struct Guards<'a> {
    /// The inputs that they belong to, in order.
    needed: Vec<(usize, &'a v1::Ledger)>,
}

impl<'a> Guards<'a> {
    pub fn of(inputs: impl Iterator<Item = &'a v1::Ledger>) -> Self {
        let mut needed: Vec<_> = inputs.enumerate().filter(|(_, input)| input.guards > 0).collect();
        let included = needed.iter().flat_map(|(_, input)| input.guard_names.iter().skip(1));
        let mut counted: HashSet<_> = included.collect();
        needed.retain(|(_, input)| input.guard_names.first().is_none_or(|own| counted.insert(own)));
        Self { needed }
    }

    /// Whether the guard of the input at `index` must be added.
    pub fn needs(&self, index: usize) -> bool {
        self.needed.binary_search_by_key(&index, |&(input, _)| input).is_ok()
    }

    /// The names of the program's guard, which has this many `assertions`.
    pub fn names(&self, assertions: u32) -> Vec<u64> {
        match self.needed[..] {
            _ if assertions == 0 => return Vec::new(),
            [(_, only)] if only.guards == assertions && !only.guard_names.is_empty() => {
                return only.guard_names.clone();
            }
            _ => {}
        }
        let at_depth =
            |depth| self.needed.iter().filter_map(move |(_, input)| input.guard_names.get(depth));
        let included = (0..MAX_NAMES).flat_map(at_depth).copied();
        std::iter::once(rand::random()).chain(included).take(MAX_NAMES).collect()
    }
}

/// Refuses a guard that might fail though all of its `assertions` are true.
pub(super) fn check_size(assertions: u32) -> Result<()> {
    ensure!(
        assertions <= MAX_GUARDS,
        LimitExceeded,
        "the results would rest on {assertions} assertions, counting each ciphertext; the limit is \
         {MAX_GUARDS}, so assert less often, and evaluate all of a loop's variables in one program"
    );
    Ok(())
}

#[test]
fn a_guard_is_added_once_however_many_inputs_carry_it() {
    let vector = |guards, guard_names| v1::Ledger { guards, guard_names, ..Default::default() };
    let first = vector(2, Guards::default().names(2));
    let later = vector(5, Guards::of([&first].into_iter()).names(5));
    let uploaded = vector(1, Vec::new());
    let inputs = [&first, &later, &vector(0, Vec::new()), &later, &uploaded, &uploaded];
    let guards = Guards::of(inputs.into_iter());
    assert_eq!(Vec::from_iter((0..6).filter(|&input| guards.needs(input))), [1, 4, 5]);
    assert_eq!(guards.names(7)[1..], later.guard_names);
    assert_eq!(Guards::of([&later, &first].into_iter()).names(5), later.guard_names);
}
