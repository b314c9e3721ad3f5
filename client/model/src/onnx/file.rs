//! A model's file, and the tensors that are stored in it or beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use bytes::Bytes;
use hearth_schemes::units::size;
use hearth_schemes::{Refusal, Result, ensure, refusal};

use super::messages::{self, data_type};
use super::quoted;
use super::value::{Constant, Value};
use crate::tensor::{Tensor, count};

/// The largest model file, and the most bytes of one tensor beside it.
const MAX_BYTES: usize = 256 << 20;

pub(super) fn check_size(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, LimitExceeded, "a model's file may have {}", size(MAX_BYTES));
    Ok(())
}

fn unreadable(path: &Path, error: std::io::Error) -> Refusal {
    refusal!(InvalidInput, "cannot read {}: {error}", path.display())
}

/// Up to `length` bytes of a file, from `offset`. More than the limit are refused.
pub(super) fn read(path: &Path, offset: u64, length: Option<u64>) -> Result<Bytes> {
    let mut file = File::open(path).map_err(|error| unreadable(path, error))?;
    let whole = file.metadata().map_or(0, |metadata| metadata.len());
    check_size(length.unwrap_or(whole.saturating_sub(offset)) as usize)?;
    if offset > 0 {
        file.seek(SeekFrom::Start(offset)).map_err(|error| unreadable(path, error))?;
    }
    let mut bytes = Vec::new();
    let most = length.unwrap_or(MAX_BYTES as u64 + 1);
    file.take(most).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
    check_size(bytes.len()).map(|()| bytes.into())
}

/// The bytes of a tensor that is stored in another file of the model's `folder`. It may name no other
/// folder and no link, or a stranger's model could have any file published as its weights.
fn external_bytes(tensor: &messages::Tensor, folder: Option<&Path>) -> Result<Bytes> {
    let entry =
        |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|x| &x.value);
    let number = |key: &str| entry(key).and_then(|text| text.parse().ok());
    let name = entry("location").map_or("", String::as_str);
    let folder = folder.ok_or_else(|| {
        refusal!(
            InvalidInput,
            "it is stored in {}; give the model's path, and not its bytes",
            quoted(name)
        )
    })?;
    let path = folder.join(name);
    ensure!(
        Path::new(name).file_name() == Some(name.as_ref())
            && path.symlink_metadata().map_err(|error| unreadable(&path, error))?.is_file(),
        InvalidInput,
        "it is stored in {}, which is not a plain file beside the model",
        quoted(name)
    );
    let bytes = read(&path, number("offset").unwrap_or(0), number("length"))?;
    let is_whole = number("length").is_none_or(|length| length == bytes.len() as u64);
    ensure!(is_whole, InvalidInput, "it is stored in {}, which is cut short", quoted(name));
    Ok(bytes)
}

fn little_endian<const WIDTH: usize>(bytes: &[u8], number: fn([u8; WIDTH]) -> f64) -> Vec<f64> {
    bytes.as_chunks().0.iter().copied().map(number).collect()
}

/// The value of a stored `tensor`.
pub(super) fn decode_tensor(tensor: &messages::Tensor, folder: Option<&Path>) -> Result<Value> {
    let shape: Vec<_> = tensor.dims.iter().map(|&length| length as usize).collect();
    count(&shape)?;
    let raw = match tensor.external_data.is_empty() {
        true => tensor.raw_data.clone(),
        false => external_bytes(tensor, folder)?,
    };
    let mut values = match tensor.data_type {
        data_type::STRING => return Ok(Value::Text(tensor.string_data.as_slice().into())),
        data_type::FLOAT => little_endian(&raw, |bytes| f32::from_le_bytes(bytes).into()),
        data_type::DOUBLE => little_endian(&raw, f64::from_le_bytes),
        data_type::INT64 => little_endian(&raw, |bytes| i64::from_le_bytes(bytes) as f64),
        data_type::INT32 => little_endian(&raw, |bytes| i32::from_le_bytes(bytes).into()),
        data_type::INT8 => little_endian(&raw, |bytes| i8::from_le_bytes(bytes).into()),
        data_type::UINT8 | data_type::BOOL => little_endian(&raw, |[byte]| byte.into()),
        other => {
            return Err(refusal!(
                Unsupported,
                "its element type is number {other}; export 32-bit floats"
            ));
        }
    };
    values.extend(tensor.float_data.iter().map(|&value| f64::from(value)));
    values.extend(&tensor.double_data);
    values.extend(tensor.int32_data.iter().map(|&value| f64::from(value)));
    values.extend(tensor.int64_data.iter().map(|&value| value as f64));
    let is_integer = ![data_type::FLOAT, data_type::DOUBLE].contains(&tensor.data_type);
    Ok(Constant { tensor: Tensor::new(shape, values)?, is_integer }.into())
}
