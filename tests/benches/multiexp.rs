//! One multi-exponentiation on the CPU, three ways: separate exponentiations, equal chunks and
//! balanced chunks. It prints milliseconds, each the best of up to three runs.

use std::error::Error;
use std::time::{Duration, Instant};

use hearth_kernels::big::{Exponents, Moduli, MultiExpStrategy, Recorder, Split, Width};
use hearth_kernels::{CpuDevice, Device, Priority, Simd};
use num_bigint::BigUint;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A run longer than this is not repeated.
const PATIENCE: Duration = Duration::from_millis(30);

struct Case {
    modulus: BigUint,
    bases: Vec<BigUint>,
    exponents: Vec<u8>,
}

impl Case {
    fn random(bits: usize, count: usize) -> Self {
        let random = |bytes: usize| rand::random_iter().take(bytes).collect::<Vec<u8>>();
        let number = || BigUint::from_bytes_le(&random(bits / 8)) | BigUint::from(1u8);
        Self {
            modulus: number(),
            bases: (0..count).map(|_| number()).collect(),
            exponents: random(count * bits / 8),
        }
    }

    /// With no split, each base is raised on its own. The time includes the tables.
    fn solve(&self, device: &dyn Device, split: Option<Split>) -> Result<(BigUint, Duration)> {
        let (start, mut recorder) = (Instant::now(), Recorder::new(device));
        let (count, width) =
            (self.bases.len(), Width::for_bits(self.modulus.bits()).ok_or("too wide")?);
        let (lists, length) =
            (if split.is_some() { 1 } else { count }, self.exponents.len() / count);
        let bases = recorder
            .upload(&Moduli::new(device, width, vec![self.modulus.clone()])?, &self.bases)?;
        let table = recorder.table(
            &bases,
            lists,
            MultiExpStrategy::cheapest(width, count / lists, 8 * length, 1, 1 << 28),
        )?;
        let exponents = Exponents::upload(device, length, &self.exponents)?;
        let powers =
            recorder.powers(&table, &exponents, 0..lists, split.unwrap_or(Split::ForThroughput))?;
        let product = recorder.fold(&powers, lists)?;
        let (product, mut stream) =
            (recorder.from_montgomery(&product)?, device.stream(Priority::Normal)?);
        recorder.finish().try_for_each(|work| stream.run(&[&work]).map(drop))?;
        Ok((product.read(device)?.swap_remove(0), start.elapsed()))
    }

    fn compare(&self, threads: usize) -> Result<String> {
        let (device, mut products, mut times) =
            (CpuDevice::new(1 << 30, Simd::detect()), Vec::new(), Vec::new());
        for split in [None, Some(Split::EqualChunks(threads)), Some(Split::BalancedChunks(threads))]
        {
            let (product, mut best) = self.solve(&device, split)?;
            for _ in 0..if best < PATIENCE { 2 } else { 0 } {
                best = best.min(self.solve(&device, split)?.1);
            }
            products.push(product);
            times.push(format!("{:.1}", best.as_secs_f64() * 1e3));
        }
        products.dedup();
        (products.len() == 1).then(|| times.join(" / ")).ok_or("the three ways disagree".into())
    }
}

fn main() -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    let counts: Vec<_> = [1, 2, 4, 8, 16].into_iter().filter(|&threads| threads <= cores).collect();
    println!("{}", CpuDevice::new(0, Simd::detect()).info().name);
    println!("bits, bases, then separate / equal / balanced on {counts:?} threads");
    for (bits, bases) in
        [4096, 8192].into_iter().flat_map(|bits| [8, 16, 32, 64].map(|bases| (bits, bases)))
    {
        let case = Case::random(bits, bases);
        let cell = |&threads: &usize| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()?
                .install(|| case.compare(threads))
        };
        println!(
            "| {bits} | {bases} | {} |",
            counts.iter().map(cell).collect::<Result<Vec<_>>>()?.join(" | ")
        );
    }
    Ok(())
}
