//! The primitives' rates with no scheduler and no gRPC, on the GPU if there is one. It prints
//! a line of JSON for each shape, with rates a second. An argument keeps the names that contain it.
//! A ring's `charges` are the costs that the scheduler expects, over the times that were measured.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hearth_kernels::big::{Exponents, Method, Moduli, MultiExpStrategy, Recorder, Split, Width};
use hearth_kernels::cuda::{CudaDevice, CudaOptions};
use hearth_kernels::ring::{Form, KernelPlan, Ring, RingWork, ntt_primes};
use hearth_kernels::{CpuDevice, Device, DeviceKind, Priority, SLICE, Simd, Work};
use num_bigint::BigUint;
use rand::RngExt;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const STREAMS: usize = 4;
const DURATION: Duration = Duration::from_millis(120);

/// Degree, prime size, data primes and special primes.
const RINGS: [(u32, u32, usize, usize); 6] = [
    (12, 36, 2, 1),
    (13, 44, 4, 1),
    (14, 49, 8, 1),
    (14, 43, 8, 2),
    (15, 55, 15, 1),
    (15, 44, 15, 5),
];

#[derive(Clone, Copy)]
enum Modulus {
    Plain,
    ForBulk,
}

/// Repeats each stream's list of work, and returns the lists completed a second.
fn rate(device: &dyn Device, lists: &[Vec<Work>]) -> Result<f64> {
    let barrier = std::sync::Barrier::new(lists.len());
    let repeat = |list: &Vec<Work>| -> hearth_kernels::Result<f64> {
        let mut stream = device.stream(Priority::Normal)?;
        let mut run = || list.iter().try_for_each(|work| stream.run(&[work]).map(drop));
        let warmed = run();
        barrier.wait();
        warmed?;
        let (start, mut count) = (Instant::now(), 0.0);
        while start.elapsed() < DURATION {
            run()?;
            count += 1.0;
        }
        Ok(count / start.elapsed().as_secs_f64())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = lists.iter().map(|list| scope.spawn(|| repeat(list))).collect();
        threads.into_iter().map(|thread| Ok(thread.join().map_err(|_| "a stream panicked")??)).sum()
    })
}

/// The operations on ciphertexts of this many `limbs`, by name.
fn operations(ring: &Ring, limbs: usize) -> Result<[(&'static str, KernelPlan); 5]> {
    let key_switch = |multiple| ring.key_switch(limbs, multiple);
    Ok([
        ("adds", ring.add(limbs, 2, [1, 1])?),
        ("products", ring.multiply(key_switch(65_537))?),
        ("bfv_products", ring.multiply_scaled(key_switch(1), 65_537)?),
        ("rotations", ring.automorphism(key_switch(65_537), 3, Form::Transformed)?),
        ("bfv_rotations", ring.automorphism(key_switch(1), 3, Form::Coefficients)?),
    ])
}

/// Each stream has a key and eight sets of operands, and each job its own output.
fn ring_rate(device: &dyn Device, ring: &Arc<Ring>, kernel_plan: KernelPlan) -> Result<f64> {
    let (loaded, kernel_plan) = (device.load_ring(ring.clone())?, Arc::new(kernel_plan));
    let jobs =
        (SLICE / 2).div_duration_f64(kernel_plan.cost(device.info())).clamp(1.0, 2048.0) as usize;
    let smallest = ring.transforms().iter().map(|ntt| ntt.modulus().value()).min().unwrap_or(2);
    let mut rng = rand::rng();
    let noise: Vec<u64> = (0..ring.key_words()).map(|_| rng.random_range(0..smallest)).collect();
    let list = |_| -> Result<Vec<Work>> {
        let mut operands = Vec::new();
        for &words in &kernel_plan.buffer_words()[1..] {
            let copies = if words == ring.key_words() { 1 } else { 8 };
            let copies = (0..copies).map(|_| device.upload(&noise[..words]));
            operands.push(copies.collect::<hearth_kernels::Result<Vec<_>>>()?);
        }
        let mut buffers = Vec::new();
        for job in 0..jobs {
            buffers.push(device.arena().allocate(kernel_plan.output_words())?);
            buffers.extend(operands.iter().map(|copies| copies[job % copies.len()].clone()));
        }
        Ok(vec![Work::Ring(RingWork::new(loaded.clone(), kernel_plan.clone(), buffers)?)])
    };
    Ok(jobs as f64 * rate(device, &(0..STREAMS).map(list).collect::<Result<Vec<_>>>()?)?)
}

/// Instances a second over one table of random bases, with random exponents.
fn instance_rate(
    device: &dyn Device,
    bits: u64,
    layout: MultiExpStrategy,
    modulus: Modulus,
) -> Result<f64> {
    let bytes = layout.exponent_bits / 8;
    let instances =
        if device.info().kind == DeviceKind::Cuda { (16 << 20) / bits as usize } else { 8 };
    let random = |bytes: usize| rand::random_iter().take(bytes).collect::<Vec<u8>>();
    let number = || BigUint::from_bytes_le(&random(bits as usize / 8)) | BigUint::from(1u8);
    let (mut recorder, mut stream) = (Recorder::new(device), device.stream(Priority::Normal)?);
    let bases: Vec<_> = (0..layout.bases).map(|_| number()).collect();
    let moduli = match modulus {
        Modulus::Plain => Moduli::new(device, layout.width, vec![number()]),
        Modulus::ForBulk => Moduli::for_bulk(device, layout.width, number()),
    };
    let bases = recorder.upload(&moduli?, &bases)?;
    let table = recorder.table(&bases, 1, layout)?;
    recorder.finish().try_for_each(|work| stream.run(&[&work]).map(drop))?;
    let exponents = Exponents::upload(device, bytes, &random(instances * layout.bases * bytes))?;
    let list = |_| {
        let mut recorder = Recorder::new(device);
        recorder.powers(&table, &exponents, 0..instances, Split::ForThroughput)?;
        Ok(recorder.finish().collect())
    };
    Ok(instances as f64 * rate(device, &(0..STREAMS).map(list).collect::<Result<Vec<_>>>()?)?)
}

/// Montgomery products a second, in walks over a table that is far larger than cache. Those with wide
/// windows are almost all squarings.
fn product_rates(device: &dyn Device, bits: u64) -> Result<[(&'static str, f64); 3]> {
    let index_bits = if device.info().kind == DeviceKind::Cuda { 16 } else { 8 };
    let width = Width::for_bits(bits).ok_or("too wide")?;
    let rate = |bases, window: usize, modulus| -> Result<f64> {
        let method = Method::Straus { group_size: index_bits / window };
        let exponent_bits = 32 * window.pow(2).min(32);
        let layout = MultiExpStrategy {
            width,
            bases,
            exponent_bits,
            teeth: 1,
            window,
            method,
            has_twins: false,
        };
        Ok(layout.products(0, 1) as f64 * instance_rate(device, bits, layout, modulus)?)
    };
    Ok([
        ("montgomery_products", rate(512, 1, Modulus::Plain)?),
        ("mostly_squarings", rate(1, index_bits, Modulus::Plain)?),
        ("products_in_bulk", rate(512, 1, Modulus::ForBulk)?),
    ])
}

/// Bytes a second of the hash, by each method's best layout of at most `max_bytes`.
fn hash_rates(
    device: &dyn Device,
    bits: u64,
    max_bytes: usize,
) -> Result<[(&'static str, f64); 2]> {
    let any = MultiExpStrategy::cheapest(Width::for_bits(bits).ok_or("too wide")?, 512, 256, 1, 0);
    let rate = |with_buckets: bool| -> Result<f64> {
        let fits = |layout: &MultiExpStrategy| {
            layout.bytes() <= max_bytes && (layout.method == Method::Buckets) == with_buckets
        };
        let best = any.alternatives().filter(fits).min_by_key(|layout| layout.products(0, 1));
        let mut layout = best.ok_or("no layout fits")?;
        if !with_buckets {
            layout = layout.or_with_twins(device.info().kind, bits, u64::MAX, max_bytes);
        }
        Ok(512.0 * 32.0 * instance_rate(device, bits, layout, Modulus::ForBulk)?)
    };
    Ok([("bytes_by_straus", rate(false)?), ("bytes_by_buckets", rate(true)?)])
}

fn main() -> Result<()> {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let cache = std::env::var_os("HEARTHD_KERNEL_CACHE").map(Into::into);
    let device: Box<dyn Device> =
        match CudaDevice::open(&CudaOptions { cache, ..Default::default() }) {
            Ok(gpu) => Box::new(gpu),
            Err(_) => Box::new(CpuDevice::new(8 << 30, Simd::detect())),
        };
    let line = |name: &str, rates: &[(&str, f64)]| {
        let mut line = json!({ "device_name": device.info().name, "name": name });
        rates.iter().for_each(|&(what, rate)| line[what] = (rate as u64).into());
        line
    };
    for (log_degree, bits, limbs, special) in RINGS {
        let name = format!("N={} {limbs}+{special}x{bits}", 1 << log_degree);
        if !name.contains(&filter) {
            continue;
        }
        let primes: Vec<_> = ntt_primes(bits, log_degree).take(2 * limbs + special + 1).collect();
        let (data, rest) = primes.split_at(limbs);
        let ring = Arc::new(Ring::new(log_degree, data, &rest[..special], &rest[special..])?);
        let transforms = ring_rate(&*device, &ring, ring.transform(2, limbs, Form::Transformed)?)?;
        let mut line = line(&name, &[("transforms", transforms * 2.0 * limbs as f64)]);
        for (what, kernel_plan) in operations(&ring, limbs)? {
            let cost = kernel_plan.cost(device.info());
            let rate = ring_rate(&*device, &ring, kernel_plan)?;
            line[what] = (rate as u64).into();
            line["charges"][what] = (rate * cost.as_secs_f64()).into();
        }
        println!("{line}");
    }
    for bits in [1024, 2048, 3072, 4096, 8192] {
        let name = format!("{bits}-bit");
        if name.contains(&filter) {
            println!("{}", line(&name, &product_rates(&*device, bits)?));
        }
    }
    for (bits, megabytes) in [(2048, 1), (2048, 16), (1024, 8192), (2048, 8192), (3072, 8192)] {
        let name = format!("hash of {bits} bits in {megabytes} MiB");
        if name.contains(&filter) && (megabytes < 1024 || device.info().kind == DeviceKind::Cuda) {
            println!("{}", line(&name, &hash_rates(&*device, bits, megabytes << 20)?));
        }
    }
    Ok(())
}
