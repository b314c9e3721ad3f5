//! Private retrieval: a query's tree, level by level.

use hearth_kernels::DeviceKind;
use hearth_kernels::big::{Exponents, MultiExpStrategy};
use hearth_proto::v1;
use hearth_schemes::multiexp::push_fixed;
use hearth_schemes::retrieval::{self, TableShape, Tier};
use hearth_schemes::{Result, ensure};
use num_bigint::BigUint;

use super::Job;
use crate::engine::InFlight;
use crate::objects::Object;
use crate::tasks::blocking;

/// What enters a level.
enum Values {
    Records(Exponents),
    /// The nodes of the level below, each as a record of this length.
    Nodes(Vec<u8>, usize),
}

fn decode(
    request: v1::RetrieveRequest,
    table: TableShape,
    allow_insecure: bool,
) -> Result<Vec<(Tier, Vec<BigUint>)>> {
    let n = BigUint::from_bytes_be(&request.modulus);
    let tiers = retrieval::tree(table, request.arity as usize, &n, allow_insecure)?;
    let count = request.selectors.len();
    let levels = tiers.len();
    ensure!(
        count == levels,
        InvalidInput,
        "the tree has {levels} levels, and the query has selectors for {count}"
    );
    let level = |(index, (tier, list)): (usize, (Tier, &v1::Integers))| {
        let selectors = tier.check_selector_count(list.count()).and_then(|()| list.decode());
        let checked =
            selectors.and_then(|list| tier.level.check_ciphertexts(&list, 0).map(|()| list));
        Ok((tier, checked.map_err(|refusal| refusal.at(format_args!("level {index}")))?))
    };
    tiers.into_iter().zip(&request.selectors).enumerate().map(level).collect()
}

/// The ciphertexts that answer a query of the table in `object`.
pub(crate) async fn retrieve(
    job: &Job,
    object: &Object,
    request: v1::RetrieveRequest,
) -> Result<v1::Integers> {
    let allow_insecure = job.allow_insecure;
    let (shape, records) = object.table()?;
    let levels = blocking(move || decode(request, shape, allow_insecure)).await?;

    let in_flight = job.compute.in_flight();
    let mut answer = v1::Integers::default();
    let stripes = levels.last().map_or(1, |(root, _)| root.outputs);
    for (tier, selectors) in levels {
        let values = match answer.width as usize {
            0 => Values::Records(records.clone()),
            width => Values::Nodes(answer.data.into(), stripes * width),
        };
        let width = tier.level.ciphertext_bytes() as u32;
        answer = v1::Integers {
            width,
            data: run_level(job, &in_flight, tier, selectors, values).await?.into(),
        };
    }
    job.compute.metrics.retrievals.increment(1);
    Ok(answer)
}

/// The level's outputs, as bytes.
async fn run_level(
    job: &Job,
    in_flight: &InFlight<'_>,
    tier: Tier,
    selectors: Vec<BigUint>,
    values: Values,
) -> Result<Vec<u8>> {
    let compute = &job.compute;
    let outputs = tier.outputs;
    let width = tier.level.ciphertext_bytes();
    let table_bytes = compute.main.memory.table_bytes();
    let instances_at_once =
        |layout: MultiExpStrategy| (table_bytes / layout.instance_bytes()).clamp(1, outputs);
    let node_bytes = if let Values::Nodes(nodes, _) = &values { nodes.len() } else { 0 };
    let bytes = |layout: MultiExpStrategy| {
        let running = instances_at_once(layout) * layout.instance_bytes();
        layout.bytes() + running + node_bytes + outputs * width
    };
    let engine = match &values {
        Values::Records(_) => &compute.main,
        Values::Nodes(..) => {
            let on_host = tier.layout(table_bytes, DeviceKind::Cpu);
            in_flight.engine(on_host, [1, outputs], bytes(on_host))
        }
    };
    let layout = tier.layout(table_bytes, engine.device.info().kind);
    let at_once = instances_at_once(layout);
    let _memory = engine.memory.reserve(job.caller, bytes(layout)).await?;
    let prepared = engine.calculate(job.caller, move |recorder| {
        let values = match values {
            Values::Records(records) => records,
            Values::Nodes(nodes, length) => Exponents::upload(recorder.device(), length, &nodes)?,
        };
        Ok((tier.table(recorder, &selectors, layout)?, values.in_stripes(tier.value_bytes)))
    });
    let prepared = prepared.await?;
    let mut nodes = Vec::with_capacity(outputs * width);
    for first in (0..outputs).step_by(at_once) {
        let (table, values) = prepared.clone();
        let split = in_flight.split();
        let run = engine.fetch(job.caller, move |recorder| {
            let run =
                recorder.powers(&table, &values, first..outputs.min(first + at_once), split)?;
            Ok(recorder.from_montgomery(&run)?)
        });
        run.await?.iter().for_each(|node| push_fixed(node, width, &mut nodes));
    }
    Ok(nodes)
}
