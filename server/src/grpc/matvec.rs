//! A registered matrix times vectors.

use hearth_kernels::matrix::Rows;
use hearth_proto::v1;
use hearth_schemes::Result;

use super::Call;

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
    let _room =
        compute.reserve(2 * residue_bytes + numbers.count() * width.next_multiple_of(4)).await?;

    let pair = compute.run(call.caller, move |device| {
        let [vectors, products] =
            sides.map(|side| Rows::allocate(device.arena(), &basis, count, side));
        let pair = [vectors?, products?];
        Ok((pair[0].decompose(device, 0, &numbers.data, width)?, pair))
    });
    let pair = pair.await?;
    matrix.multiply(compute, call.caller, pair.clone()).await?;
    let numbers = compute.run(call.caller, move |device| Ok(pair[1].reconstruct(device)?)).await?;
    let (width, length) = (shape.product_width(), count * shape.rows);
    let data = compute.with_device(move |device| {
        Ok(bytemuck::cast_slice(&device.read(&numbers)?)[..length * width].to_vec())
    });
    let products = Some(v1::Integers { width: width as u32, data: data.await?.into() });
    compute.metrics.mat_vecs.increment(count as u64);
    Ok(v1::MatVecResponse { products })
}
