//! Files of data, written and read as streams.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_proto::stored::{Blob, CHECKSUM_BYTES, FILE_HEADER};
use hearth_schemes::{Refusal, Result, refusal};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;

use super::pending::NAME_BYTES;
use super::scope::DATA;
use super::{ScopedStore, failed};

/// S3 takes parts of 5 MiB or more.
const PART_BYTES: usize = 8 << 20;

/// The checksum that a file with this data would have, and the data's length.
#[derive(Clone)]
pub(crate) struct Fingerprinter {
    hasher: Sha256,
    pub length: u64,
}

impl Default for Fingerprinter {
    fn default() -> Self {
        Self { hasher: Sha256::new_with_prefix(FILE_HEADER), length: 0 }
    }
}

impl Fingerprinter {
    pub fn update(&mut self, data: &[u8]) {
        self.hasher.update(data);
        self.length += data.len() as u64;
    }

    pub fn checksum(&self) -> [u8; CHECKSUM_BYTES] {
        self.hasher.clone().finalize().into()
    }
}

/// A file that appears only when it is finished.
pub(crate) struct DataWriter {
    scope: ScopedStore,
    name: Bytes,
    /// `None` once it is being finished.
    file: Option<BufWriter>,
    has_header: bool,
}

impl DataWriter {
    pub async fn write(&mut self, data: Bytes) -> Result<()> {
        let file = self.file.as_mut().ok_or_else(finished)?;
        if !std::mem::replace(&mut self.has_header, true) {
            self.scope.mark_pending(&self.name).await?;
            self.scope
                .store
                .attempt(file.put(Bytes::from_static(FILE_HEADER)))
                .await?
                .map_err(failed)?;
        }
        self.scope.store.attempt(file.put(data)).await?.map_err(failed)
    }

    /// `written` must have seen all of the data.
    pub async fn finish(mut self, written: &Fingerprinter) -> Result<Blob> {
        let checksum = written.checksum();
        self.write(Bytes::copy_from_slice(&checksum)).await?;
        let mut file = self.file.take().ok_or_else(finished)?;
        self.scope.store.attempt(file.shutdown()).await?.map_err(failed)?;
        let digest = written.hasher.clone().chain_update(checksum).finalize();
        Ok(Blob {
            name: self.name.clone(),
            length: written.length,
            digest: Bytes::copy_from_slice(&digest),
        })
    }
}

/// S3 would keep the parts of an abandoned upload, unlisted and outside every quota.
impl Drop for DataWriter {
    fn drop(&mut self) {
        if let Some((mut file, runtime)) = self.file.take().zip(Handle::try_current().ok()) {
            let scope = self.scope.clone();
            let name = self.name.clone();
            runtime.spawn(async move {
                let _ = file.abort().await.map_err(failed);
                scope.unmark_pending(&name).await;
            });
        }
    }
}

fn finished() -> Refusal {
    refusal!(Internal, "a finished file was written to")
}

fn damaged() -> Refusal {
    refusal!(DataLoss, "its stored copy is missing or damaged")
}

impl ScopedStore {
    pub(super) fn data_path(&self, name: &[u8]) -> Path {
        self.path(&[DATA, &hex::encode(name)])
    }

    /// Logs and counts data that is missing or damaged, and names its file in the refusal.
    pub fn report_damaged_data(&self, blob: &Blob, refusal: Refusal) -> Refusal {
        self.report_damage(&self.data_path(&blob.name), refusal)
    }

    pub fn writer(&self) -> DataWriter {
        let name = Bytes::copy_from_slice(&rand::random::<[u8; NAME_BYTES]>());
        let file =
            BufWriter::with_capacity(self.store.files.clone(), self.data_path(&name), PART_BYTES);
        let file = Some(file.with_max_concurrency(2));
        DataWriter { scope: self.clone(), name, file, has_header: false }
    }

    pub async fn write(&self, mut pieces: BoxStream<'_, Result<Bytes>>) -> Result<Blob> {
        let mut writer = self.writer();
        let mut written = Fingerprinter::default();
        while let Some(piece) = pieces.try_next().await? {
            written.update(&piece);
            writer.write(piece).await?;
        }
        writer.finish(&written).await
    }

    /// Reads all of the data, and logs, counts and names it if it is missing or damaged.
    pub async fn check_data(&self, blob: &Blob) -> Result<()> {
        self.read_through(blob).await.map_err(|refusal| self.report_damaged_data(blob, refusal))
    }

    pub(super) async fn read_through(&self, blob: &Blob) -> Result<()> {
        self.read_data(blob).await?.try_for_each(async |_| Ok(())).await
    }

    /// The data. If the file is damaged, the stream ends in an error before its last piece.
    pub async fn read_data(&self, blob: &Blob) -> Result<BoxStream<'static, Result<Bytes>>> {
        let scope = self.clone();
        let path = self.data_path(&blob.name);
        let digest = blob.digest.clone();
        let body = FILE_HEADER.len() as u64..blob.length.saturating_add(FILE_HEADER.len() as u64);
        let size = self.found(self.store.files.head(&path)).await?.map(|file| file.size);
        let size = size
            .filter(|size| size.checked_sub(CHECKSUM_BYTES as u64) == Some(body.end))
            .ok_or_else(damaged)?;

        let parts = stream::iter((0..size).step_by(PART_BYTES)).map(move |start| {
            let scope = scope.clone();
            let path = path.clone();
            let range = start..size.min(start + PART_BYTES as u64);
            async move {
                let part = scope.found(scope.store.files.get_range(&path, range.clone())).await?;
                part.map(|part| (range, part)).ok_or_else(damaged)
            }
        });
        let mut hasher = Sha256::new();
        let checked = parts.buffered(2).map(move |part| {
            let (range, part) = part?;
            hasher.update(&part);
            let is_whole = part.len() as u64 == range.end - range.start
                && (range.end < size || hasher.clone().finalize()[..] == digest);
            let [start, end] = [body.start, body.end]
                .map(|edge| (edge.clamp(range.start, range.end) - range.start) as usize);
            is_whole.then(|| part.slice(start..end)).ok_or_else(damaged)
        });
        Ok(checked.boxed())
    }
}
