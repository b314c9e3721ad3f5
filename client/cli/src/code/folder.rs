//! A folder of coded blocks, sifted one generation at a time.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hearth_client::{Client, CodedBlock};

use super::block_file;
use super::manifest::Manifest;
use crate::input::unreadable;

/// Blocks that are in memory at once.
const BATCH: usize = 256;

pub struct Folder<'a> {
    client: &'a Client,
    manifest: &'a Manifest,
    /// Each generation's files.
    files: Vec<Vec<PathBuf>>,
    /// The names of the files that have been found polluted or unreadable.
    pub rejected: Vec<String>,
}

impl<'a> Folder<'a> {
    /// Reads only the files' headers. Folders within it are left alone.
    pub fn scan(path: &Path, client: &'a Client, manifest: &'a Manifest) -> anyhow::Result<Self> {
        let entries =
            path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.with_context(|| unreadable(path))?;
        paths.sort();
        let mut folder = Self {
            client,
            manifest,
            files: vec![Vec::new(); manifest.generations().len()],
            rejected: Vec::new(),
        };
        for path in paths.into_iter().filter(|path| !path.is_dir()) {
            let files = block_file::read_generation(&path).and_then(|generation| {
                let files =
                    usize::try_from(generation).ok().and_then(|index| folder.files.get_mut(index));
                files.with_context(|| format!("the manifest has no generation {generation}"))
            });
            match files {
                Ok(files) => files.push(path),
                Err(cause) => folder.reject(&path, cause),
            }
        }
        Ok(folder)
    }

    fn reject(&mut self, path: &Path, cause: impl Display) {
        // A name stays on one line, and cannot steer the terminal.
        let printable = |letter: char| {
            if letter.is_control() { letter.escape_default().to_string() } else { letter.into() }
        };
        let name: String =
            path.file_name().unwrap_or_default().to_string_lossy().chars().map(printable).collect();
        eprintln!("hearth: {name}: {cause}");
        self.rejected.push(name);
    }

    /// Has the server verify a generation's blocks, and passes on those that are sound.
    pub async fn sift(
        &mut self,
        generation: usize,
        mut keep: impl FnMut(&CodedBlock),
    ) -> anyhow::Result<()> {
        let parameters = self.manifest.parameters;
        let hashes = self.manifest.generations().nth(generation).unwrap_or_default();
        for batch in std::mem::take(&mut self.files[generation]).chunks(BATCH) {
            let read = |path| {
                let block = block_file::read(path, hashes.len(), parameters.words as usize);
                block.map(|block| (path, block)).map_err(|cause| self.reject(path, cause)).ok()
            };
            let (paths, blocks): (Vec<_>, Vec<_>) =
                batch.iter().map(PathBuf::as_path).filter_map(read).unzip();
            let polluted = self.client.verify_blocks(parameters, hashes, &blocks).await;
            let polluted = polluted.with_context(|| format!("generation {generation}"))?;
            for (index, (path, block)) in paths.into_iter().zip(&blocks).enumerate() {
                if polluted.contains(&index) {
                    self.reject(path, "it is polluted")
                } else {
                    keep(block)
                }
            }
        }
        Ok(())
    }
}
