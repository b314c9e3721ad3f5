//! One multi-exponentiation on the CPU, three ways: separate exponentiations, equal chunks and
//! balanced chunks. It prints lines of JSON, whose times are each the best of up to three runs.

use std::error::Error;
use std::time::{Duration, Instant};

use hearth_kernels::big::{Exponents, Moduli, MultiExpStrategy, Recorder, Split, Width};
use hearth_kernels::{CpuDevice, Device, Priority, Simd};
use num_bigint::BigUint;
use serde_json::{Value, json};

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

    /// The three ways' times. It is an error if their products differ.
    fn compare(&self, threads: usize) -> Result<Value> {
        let device = CpuDevice::new(1 << 30, Simd::detect());
        let mut line = json!({ "device_name": device.info().name, "threads": threads });
        let mut products = Vec::new();
        for (way, split) in [
            ("separate_ms", None),
            ("equal_ms", Some(Split::EqualChunks(threads))),
            ("balanced_ms", Some(Split::BalancedChunks(threads))),
        ] {
            let (product, mut best) = self.solve(&device, split)?;
            for _ in 0..if best < PATIENCE { 2 } else { 0 } {
                best = best.min(self.solve(&device, split)?.1);
            }
            products.push(product);
            line[way] = (best.as_secs_f64() * 1e3).into();
        }
        products.dedup();
        (products.len() == 1).then_some(line).ok_or("the three ways disagree".into())
    }
}

fn main() -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    for bits in [4096, 8192] {
        for bases in [8, 16, 32, 64] {
            let case = Case::random(bits, bases);
            for threads in [1, 2, 4, 8, 16].into_iter().filter(|&threads| threads <= cores) {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
                let mut line = pool.install(|| case.compare(threads))?;
                line["bits"] = bits.into();
                line["bases"] = bases.into();
                println!("{line}");
            }
        }
    }
    Ok(())
}
