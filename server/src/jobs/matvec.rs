//! A registered matrix times vectors.

use bytes::Bytes;
use hearth_kernels::matrix::Rows;
use hearth_proto::v1;
use hearth_schemes::Result;

use super::{Job, Words};
use crate::objects::Matrix;

/// The products of `matrix` with the vectors in `numbers`.
pub(crate) async fn mat_vec(
    job: &Job,
    matrix: &Matrix,
    numbers: v1::Integers,
) -> Result<v1::Integers> {
    let compute = &job.compute;
    numbers.check()?;
    let shape = &matrix.shape;
    let basis = matrix.residues.basis().clone();
    let width = numbers.width as usize;
    let count = shape.check_vectors(numbers.count(), width)?;
    let sides = [shape.columns, shape.rows];
    let residue_bytes: usize =
        sides.iter().map(|&side| count * Rows::row_bytes(basis.basis(), side)).sum();
    let _memory = compute
        .main
        .memory
        .reserve(job.caller, 2 * residue_bytes + numbers.count() * width.next_multiple_of(4))
        .await?;

    let prepared = compute.main.run(job.caller, move |device| {
        let [vectors, products] =
            sides.map(|side| Rows::allocate(device.arena(), &basis, count, side));
        let pair = [vectors?, products?];
        let first = pair[0].decompose(device, 0, &numbers.data, width)?;
        Ok((first, (pair[1].reconstruct(device)?, pair)))
    });
    let ((last, numbers), pair) = prepared.await?;
    matrix.multiply(&compute.main, job.caller, pair).await?;
    compute.main.scheduler.run_in_order(job.caller, last).await?;
    let words = compute.main.with_device(move |device| Ok(device.read(&numbers)?)).await?;
    let width = shape.product_width();
    let data = Bytes::from_owner(Words(words)).slice(..count * shape.rows * width);
    compute.metrics.mat_vecs.increment(count as u64);
    Ok(v1::Integers { width: width as u32, data })
}
