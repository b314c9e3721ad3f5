//! Naming objects that belong together.

use std::collections::HashMap;

use bytes::Bytes;
use hearth_proto::v1;

use super::Session;
use crate::retry::call;
use crate::{Element, Error, Handle, HandleId, Reason, Result};

/// Everything that a session holds, by handle.
pub(crate) struct Inventory {
    session: Session,
    objects: HashMap<Bytes, v1::Object>,
}

impl Session {
    /// Keeps the members, all of them or none.
    pub(crate) async fn commit<T: Element>(
        &self,
        name: &str,
        members: &[Handle<T>],
        note: Vec<u8>,
    ) -> Result<()> {
        let (lineages, note) =
            (members.iter().map(|member| &member.remote.lineage), Bytes::from(note));
        let attempt = || {
            let handles = lineages.clone().map(|lineage| lineage.handle()).collect();
            let bundle = v1::Bundle { name: name.into(), handles, note: note.clone() };
            async move { call!(self.0.client, commit, bundle) }
        };
        let outcome = self.replaying(|| lineages.clone().cloned().collect(), attempt).await;
        // Unless the server has said no, the bundle may exist.
        let reason = outcome.as_ref().err().and_then(Error::reason);
        if !matches!(reason, Some(Reason::AlreadyExists | Reason::LimitExceeded)) {
            members.iter().for_each(|member| _ = member.keep());
        }
        outcome.map(drop)
    }

    pub(crate) async fn inventory(&self) -> Result<Inventory> {
        let (mut objects, mut after) = (HashMap::new(), Bytes::new());
        loop {
            let request = v1::ListRequest { after: after.clone() };
            let page = call!(self.0.client, list, request)?.objects;
            match page.last() {
                Some(last) if last.handle > after => after = last.handle.clone(),
                Some(_) => return Err(Error::protocol("a list that does not advance")),
                None => return Ok(Inventory { session: self.clone(), objects }),
            }
            objects.extend(page.into_iter().map(|object| (object.handle.clone(), object)));
        }
    }
}

impl Inventory {
    /// Those whose names start with `prefix`, in order, each with the rest of its name.
    pub fn bundles(&self, prefix: &str) -> Vec<(&str, &v1::Bundle)> {
        let bundles = self.objects.values().flat_map(|object| &object.bundle);
        let mut named: Vec<_> = bundles
            .filter_map(|bundle| Some((bundle.name.strip_prefix(prefix)?, bundle)))
            .collect();
        named.sort_unstable_by_key(|&(name, _)| name);
        named
    }

    pub async fn members<T: Element>(&self, bundle: &v1::Bundle) -> Result<Vec<Handle<T>>> {
        let mut members = Vec::new();
        for handle in &bundle.handles {
            let member = match self.objects.get(handle) {
                Some(object) => self.session.handle(object.clone()),
                // It may have arrived after its page was listed.
                None => self.session.open(HandleId(hearth_proto::decode_handle(handle)?)).await,
            };
            members.push(member.inspect(|member| _ = member.keep())?);
        }
        Ok(members)
    }
}
