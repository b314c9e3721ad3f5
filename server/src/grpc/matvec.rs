//! A registered matrix times vectors.

use bytes::Bytes;
use hearth_kernels::matrix::Rows;
use hearth_proto::v1;
use hearth_schemes::Result;

use super::Call;

/// Lets a reply send words without copying them.
struct Words(Vec<u64>);

impl AsRef<[u8]> for Words {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

pub(super) async fn mat_vec(call: Call, request: v1::MatVecRequest) -> Result<v1::MatVecResponse> {
    let (compute, object) = (&call.state.compute, call.pin(&request.handle).await?);
    let (matrix, numbers) = (object.matrix()?, request.vectors.unwrap_or_default());
    numbers.check()?;
    let (shape, basis, width) =
        (&matrix.shape, matrix.residues.basis().clone(), numbers.width as usize);
    let (count, sides) =
        (shape.check_vectors(numbers.count(), width)?, [shape.columns, shape.rows]);
    let residue_bytes: usize =
        sides.iter().map(|&side| count * Rows::row_bytes(basis.basis(), side)).sum();
    let _room = compute
        .reserve(call.caller, 2 * residue_bytes + numbers.count() * width.next_multiple_of(4))
        .await?;

    let prepared = compute.run(call.caller, move |device| {
        let [vectors, products] =
            sides.map(|side| Rows::allocate(device.arena(), &basis, count, side));
        let pair = [vectors?, products?];
        let first = pair[0].decompose(device, 0, &numbers.data, width)?;
        Ok((first, (pair[1].reconstruct(device)?, pair)))
    });
    let ((last, numbers), pair) = prepared.await?;
    matrix.multiply(compute, call.caller, pair).await?;
    compute.scheduler.run_in_order(call.caller, last).await?;
    let words = compute.with_device(move |device| Ok(device.read(&numbers)?)).await?;
    let width = shape.product_width();
    let data = Bytes::from_owner(Words(words)).slice(..count * shape.rows * width);
    let products = Some(v1::Integers { width: width as u32, data });
    compute.metrics.mat_vecs.increment(count as u64);
    Ok(v1::MatVecResponse { products })
}
