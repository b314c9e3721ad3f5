//! A square matrix of 1024-bit entries times vectors, with no scheduler and no gRPC.
//!
//! On a GPU it times the kernel at dimension 9326, resident and streamed. Given the path of the
//! program in `tests/peers/ntl_matvec.cpp`, it compares one CPU thread with NTL instead.

use std::error::Error;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hearth_kernels::cuda::{CudaDevice, CudaOptions};
use hearth_kernels::matrix::{Basis, LoadedBasis, Matrix, Placement, Rows};
use hearth_kernels::{CpuDevice, Device, Priority, Simd, Slices, Stream, Work};
use hearth_schemes::matvec::largest_primes;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const WIDTH: usize = 128;
const RUNS: usize = 5;

fn run(stream: &mut dyn Stream, slices: impl IntoIterator<Item = Work>) -> Result<Duration> {
    Ok(slices.into_iter().map(|work| stream.run(&[&work])).sum::<hearth_kernels::Result<_>>()?)
}

fn basis(device: &dyn Device) -> Result<LoadedBasis> {
    Ok(LoadedBasis::new(device, Basis::new(&largest_primes(WIDTH / 4)).ok_or("no basis")?.into())?)
}

/// The median, in milliseconds.
fn median(mut measure: impl FnMut() -> Result<Duration>) -> Result<f64> {
    let mut times = (0..RUNS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2].as_secs_f64() * 1e3)
}

/// The wall time of a pass whose slices take the streams in turn.
fn pass(streams: &mut [Box<dyn Stream>], slices: Slices) -> Result<Duration> {
    let mut shares: Vec<_> = streams.iter().map(|_| Vec::new()).collect();
    slices.zip((0..streams.len()).cycle()).for_each(|(work, stream)| shares[stream].push(work));
    let start = Instant::now();
    std::thread::scope(|scope| {
        let threads: Vec<_> = streams
            .iter_mut()
            .zip(shares)
            .map(|(stream, share)| scope.spawn(|| run(&mut **stream, share)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| "a stream panicked")?.map(drop))
    })?;
    Ok(start.elapsed())
}

fn on_gpu(device: &dyn Device) -> Result<()> {
    let (basis, info) = (basis(device)?, device.info());
    let mut streams = [device.stream(Priority::Normal)?, device.stream(Priority::Normal)?];
    for (size, placement) in
        [(9326, Placement::Resident), (19_434, Placement::Resident), (9326, Placement::Streamed)]
    {
        let matrix = Matrix::allocate(device, &basis, [size; 2], placement)?;
        run(&mut *streams[0], matrix.expand(info, [0; 32]))?;
        for count in if placement == Placement::Resident { &[1, 4, 8, 64][..] } else { &[1, 64] } {
            let [vectors, products] =
                [(); 2].map(|()| Rows::allocate(device.arena(), &basis, *count, size));
            let pair = [vectors?, products?];
            run(&mut *streams[0], pair[0].expand(info, [1; 32], 0))?;
            let slices = || matrix.multiply(info, vec![pair.clone()]);
            let mut line = json!({ "device_name": info.name, "size": size, "vectors": count });
            if placement == Placement::Resident {
                line["resident_ms"] = median(|| run(&mut *streams[0], slices()?))?.into();
            } else {
                for (used, name) in [(1, "one_stream_ms"), (2, "two_streams_ms")] {
                    line[name] = median(|| pass(&mut streams[..used], slices()?))?.into();
                }
            }
            println!("{line}");
        }
    }
    Ok(())
}

/// Both start with the matrix in their own form. Hearth's time includes decomposing the vector and
/// reconstructing the product, and the two products must be equal.
fn against_ntl(program: &str) -> Result<()> {
    const SIZE: usize = 1024;
    let device = CpuDevice::new(1 << 30, Simd::detect());
    let (basis, mut stream) = (basis(&device)?, device.stream(Priority::Normal)?);
    let [entries, vector] = [SIZE * SIZE, SIZE]
        .map(|count| rand::random_iter().take(count * WIDTH).collect::<Vec<u8>>());
    let (matrix, mut product) =
        (Matrix::allocate(&device, &basis, [SIZE; 2], Placement::Resident)?, Vec::new());
    run(&mut *stream, matrix.decompose(&device, 0, &entries, WIDTH)?)?;
    let ours = median(|| {
        let (start, [vectors, products]) =
            (Instant::now(), [(); 2].map(|()| Rows::allocate(device.arena(), &basis, 1, SIZE)));
        let pair = [vectors?, products?];
        let (last, numbers) = pair[1].reconstruct(&device)?;
        let first = pair[0].decompose(&device, 0, &vector, WIDTH)?;
        run(&mut *stream, first.chain(matrix.multiply(device.info(), vec![pair])?).chain(last))?;
        product = device.read(&numbers)?.iter().flat_map(|word| word.to_ne_bytes()).collect();
        Ok(start.elapsed())
    })?;

    let arguments = [SIZE, WIDTH, RUNS].map(|number| number.to_string());
    let mut peer = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    peer.stdin
        .take()
        .ok_or("no input")?
        .write_all(&[basis.basis().product().to_bytes_be(), entries, vector].concat())?;
    let output = peer.wait_with_output()?.stdout;
    let time = output.strip_prefix(&product[..]).ok_or("the two products differ")?;
    let theirs: f64 = std::str::from_utf8(time)?.trim().parse()?;
    println!("{}", json!({ "hearth_ms": ours, "ntl_ms": theirs }));
    Ok(())
}

fn main() -> Result<()> {
    if let Some(program) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
        return against_ntl(&program);
    }
    let cache = std::env::var_os("HEARTHD_KERNEL_CACHE").map(Into::into);
    match CudaDevice::open(&CudaOptions { cache, host_budget: 16 << 30, ..Default::default() }) {
        Ok(gpu) => on_gpu(&gpu)?,
        Err(error) => println!("skipped: {error}"),
    }
    Ok(())
}
