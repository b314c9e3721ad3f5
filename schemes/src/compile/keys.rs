//! Choosing among the evaluation keys that a session has.

use std::collections::{HashMap, VecDeque};

use crate::Result;
use crate::rlwe::{Context, EvaluationKey, KeyName};

/// A longer route is so slow that the caller is asked for a key instead.
const MAX_HOPS: usize = 16;

/// A search for routes tries this many keys at most, which bounds its time.
const MAX_ROUTING_KEYS: usize = 64;

/// The evaluation keys that a session has.
#[derive(Clone, Copy, Default, Hash)]
pub struct AvailableKeys<'a> {
    /// Their names, in order.
    pub names: &'a [KeyName],
    /// Whether a rotation that has no key of its own may be made of those that have. That adds noise,
    /// so it is not for a caller who checks the program without knowing the session's keys.
    pub routes: bool,
}

/// For each Galois element that can be reached: the last key on a shortest route, and the element
/// before that key.
type Routes = HashMap<u64, (EvaluationKey, u64)>;

pub(crate) struct Router<'a> {
    context: &'a Context,
    available: AvailableKeys<'a>,
    /// By the number of limbs, since a trimmed key serves only the lower levels.
    routes: HashMap<usize, Routes>,
    /// The most key switches that one rotation has taken so far.
    pub most_hops: usize,
    /// Whether each rotation asks for a key of its own, which is trimmed to its level.
    pub is_frugal: bool,
}

impl<'a> Router<'a> {
    pub fn new(context: &'a Context, available: AvailableKeys<'a>) -> Self {
        Self { context, available, routes: HashMap::new(), most_hops: 1, is_frugal: false }
    }

    /// The smallest form of `key` at hand that can switch `limbs` limbs.
    pub fn find(&self, key: EvaluationKey, limbs: usize) -> Option<KeyName> {
        let names = self.available.names;
        let forms = names[names.partition_point(|name| name.key < key)..].iter().copied();
        let forms = forms.take_while(|name| name.key == key);
        let enough = forms.filter(|&name| self.context.key_limbs(name) >= limbs);
        enough.min_by_key(|&name| self.context.key_limbs(name))
    }

    /// Whether to use a key that would only save time: if it is at hand, or the caller will make it.
    pub fn would_use(&self, key: EvaluationKey, limbs: usize) -> bool {
        self.is_frugal || !self.available.routes || self.find(key, limbs).is_some()
    }

    /// The keys that together move the slots as `key` does. Where there is no route, that is `key`
    /// itself, which the caller is then asked for.
    pub fn route(&mut self, key: EvaluationKey, limbs: usize) -> Result<Vec<EvaluationKey>> {
        let mut element = self.context.galois_element(key)?.unwrap_or(1);
        if self.would_use(key, limbs) {
            return Ok(vec![key]);
        }
        if !self.routes.contains_key(&limbs) {
            self.routes.insert(limbs, self.search(limbs)?);
        }
        let mut route = Vec::new();
        while let Some(&(hop, before)) = self.routes[&limbs].get(&element) {
            route.push(hop);
            element = before;
        }
        if !(1..=MAX_HOPS).contains(&route.len()) {
            return Ok(vec![key]);
        }
        self.most_hops = self.most_hops.max(route.len());
        Ok(route)
    }

    /// A breadth-first search of the Galois group, from the identity.
    fn search(&self, limbs: usize) -> Result<Routes> {
        let mut hops = Vec::new();
        for &name in self.available.names {
            let element = self.context.galois_element(name.key)?;
            let element = element.filter(|_| self.context.key_limbs(name) >= limbs);
            hops.extend(element.map(|element| (name.key, element)));
        }
        // Rotations by powers of two and the row swap reach everything.
        hops.sort_by_key(
            |(key, _)| matches!(key, EvaluationKey::Rotation(x) if !x.is_power_of_two()),
        );
        hops.truncate(MAX_ROUTING_KEYS);

        let order = 2 * self.context.degree() as u64;
        let mut is_reached = vec![false; order as usize];
        is_reached[1] = true;
        let mut routes = Routes::new();
        let mut frontier = VecDeque::from([1]);
        while let Some(before) = frontier.pop_front() {
            for &(key, element) in &hops {
                let after = before * element % order;
                if !std::mem::replace(&mut is_reached[after as usize], true) {
                    routes.insert(after, (key, before));
                    frontier.push_back(after);
                }
            }
        }
        Ok(routes)
    }
}
