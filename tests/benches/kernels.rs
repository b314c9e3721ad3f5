//! The primitives' rates with no scheduler and no gRPC, on the GPU if there is one. An argument
//! keeps only the rows whose name contains it.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hearth_kernels::big::{Layout, Powers, Table, Width};
use hearth_kernels::cuda::{CudaDevice, CudaOptions};
use hearth_kernels::ring::{Form, Recipe, Ring, RingWork, ntt_primes};
use hearth_kernels::{CpuDevice, Device, DeviceKind, Priority, SLICE, Simd, Work};
use num_bigint::BigUint;
use rand::RngExt;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const STREAMS: usize = 4;
const DURATION: Duration = Duration::from_millis(120);

/// Degree, prime size, data primes and special primes.
const RINGS: [(u32, u32, usize, usize); 5] =
    [(12, 36, 2, 1), (13, 44, 4, 1), (14, 49, 8, 1), (15, 55, 15, 1), (15, 48, 14, 4)];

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

/// Each stream has a key and eight sets of operands, and each job its own output.
fn ring_rate(device: &dyn Device, ring: &Arc<Ring>, recipe: Recipe) -> Result<f64> {
    let (loaded, recipe) = (device.load_ring(ring.clone())?, Arc::new(recipe));
    let jobs = (SLICE / 2).div_duration_f64(recipe.cost(device.info())).clamp(1.0, 2048.0) as usize;
    let smallest = ring.transforms().iter().map(|ntt| ntt.modulus().value()).min().unwrap_or(2);
    let mut rng = rand::rng();
    let noise: Vec<u64> = (0..ring.key_words()).map(|_| rng.random_range(0..smallest)).collect();
    let list = |_| -> Result<Vec<Work>> {
        let mut operands = Vec::new();
        for &words in &recipe.buffer_words()[1..] {
            let copies = if words == ring.key_words() { 1 } else { 8 };
            let copies = (0..copies).map(|_| device.upload(&noise[..words]));
            operands.push(copies.collect::<hearth_kernels::Result<Vec<_>>>()?);
        }
        let mut buffers = Vec::new();
        for job in 0..jobs {
            buffers.push(device.arena().allocate(recipe.output_words())?);
            buffers.extend(operands.iter().map(|copies| copies[job % copies.len()].clone()));
        }
        Ok(vec![Work::Ring(RingWork::new(loaded.clone(), recipe.clone(), buffers)?)])
    };
    Ok(jobs as f64 * rate(device, &(0..STREAMS).map(list).collect::<Result<Vec<_>>>()?)?)
}

/// Montgomery products a second, in walks over a table of 512 bases that is far larger than cache.
fn product_rate(device: &dyn Device, bits: u64) -> Result<f64> {
    let on_gpu = device.info().kind == DeviceKind::Cuda;
    let (group_size, instances) = if on_gpu { (16, (8 << 20) / bits as usize * 2) } else { (8, 8) };
    let layout = Layout {
        width: Width::for_bits(bits).ok_or("too wide")?,
        bases: 512,
        group_size,
        window: 1,
    };
    let random = |bytes: usize| rand::random_iter().take(bytes).collect::<Vec<u8>>();
    let number = || BigUint::from_bytes_le(&random(bits as usize / 8)) | BigUint::from(1u8);
    let table = Table::new(
        device,
        layout,
        &[(&number(), &(0..512).map(|_| number()).collect::<Vec<_>>())],
    )?;
    let mut stream = device.stream(Priority::Normal)?;
    table.work(device.info()).try_for_each(|work| stream.run(&[&work]).map(drop))?;
    let exponents = random(instances * 512 * 4);
    let list = |_| {
        Ok(Powers::new(device, &table, instances, 4, &exponents)?.work(device.info()).collect())
    };
    let products = instances * 32 * (layout.groups() + 1);
    Ok(products as f64 * rate(device, &(0..STREAMS).map(list).collect::<Result<Vec<_>>>()?)?)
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
    println!("{}", device.info().name);
    for (log_degree, bits, limbs, special) in RINGS {
        let name = format!("N={} {limbs}+{special}x{bits}", 1 << log_degree);
        if !name.contains(&filter) {
            continue;
        }
        let primes: Vec<_> = ntt_primes(bits, log_degree).take(2 * limbs + special + 1).collect();
        let (data, rest) = primes.split_at(limbs);
        let ring = Arc::new(Ring::new(log_degree, data, &rest[..special], &rest[special..])?);
        let rate = |recipe| ring_rate(&*device, &ring, recipe);
        println!(
            "{name:<16} per second: {:.0} transforms, {:.0} adds, {:.0} products, {:.0} scaled products, {:.0} rotations",
            rate(ring.transform(2, limbs, Form::Transformed)?)? * 2.0 * limbs as f64,
            rate(ring.add(limbs, 2, [1, 1])?)?,
            rate(ring.multiply(limbs, 65_537)?)?,
            rate(ring.multiply_scaled(limbs, 65_537)?)?,
            rate(ring.automorphism(limbs, 3, Form::Transformed, 65_537)?)?,
        );
    }
    for bits in [1024, 2048, 3072, 4096, 8192] {
        let name = format!("{bits}-bit");
        if name.contains(&filter) {
            println!(
                "{name:<16} per second: {:.0} Montgomery products",
                product_rate(&*device, bits)?
            );
        }
    }
    Ok(())
}
