//! Passes over keyed tables of random bytes on a GPU, with no scheduler and no gRPC.

use std::error::Error;

use hearth_kernels::cuda::{CudaDevice, CudaOptions};
use hearth_kernels::scan::{DEGREE, Geometry, MAX_QUERIES, STRIP_ROWS, Table};
use hearth_kernels::{Device, Priority, Slices};
use hearth_schemes::lookup::keyed::BODY_BITS;
use hearth_schemes::lookup::polynomials;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Each table's height and width, as powers of two.
const SHAPES: [[u32; 2]; 4] = [[15, 15], [16, 16], [17, 17], [18, 17]];

/// Passes are repeated for this long, so that the card's clock has settled.
const SECONDS: f64 = 0.5;

fn measure(device: &dyn Device, [height, width]: [usize; 2]) -> Result<()> {
    let mut stream = device.stream(Priority::Normal)?;
    let mut run = |slices: Slices| {
        slices.map(|work| Ok(stream.run(&[&work])?.as_secs_f64())).sum::<Result<f64>>()
    };
    let geometry = Geometry { groups: 1, height, body_bits: BODY_BITS };
    let table =
        Table::allocate(device, geometry, &polynomials(&[0; 32], geometry), &[width / DEGREE])?;
    for strip in 0..height / STRIP_ROWS {
        table.write_strip(device, strip, |_, _, rows| rand::fill(rows.as_flattened_mut()))?;
    }
    let mut line = json!({ "device_name": device.info().name, "gib": (height * width) >> 30 });
    line["prepare_seconds"] = run(table.prepare(device.info()).into_iter().collect())?.into();
    let query =
        |_| device.upload(&Vec::from_iter(rand::random_iter().take(geometry.query_bytes() / 8)));
    let queries = (0..MAX_QUERIES).map(query).collect::<hearth_kernels::Result<Vec<_>>>()?;
    for count in [1, MAX_QUERIES / 2, MAX_QUERIES] {
        let mut seconds = 0.0;
        let mut passes = 0.0;
        while seconds < SECONDS {
            seconds += run(table.answer(device, queries[..count].into())?.0)?;
            passes += 1.0;
        }
        line[format!("ms_for_{count}")] = (1e3 * seconds / passes).into();
        line["lookups_per_second"] = (count as f64 * passes / seconds).into();
    }
    println!("{line}");
    Ok(())
}

fn main() -> Result<()> {
    let cache = std::env::var_os("HEARTHD_KERNEL_CACHE").map(Into::into);
    match CudaDevice::open(&CudaOptions { cache, ..Default::default() }) {
        Ok(gpu) => SHAPES.iter().try_for_each(|shape| measure(&gpu, shape.map(|log| 1 << log)))?,
        Err(error) => println!("skipped: {error}"),
    }
    Ok(())
}
