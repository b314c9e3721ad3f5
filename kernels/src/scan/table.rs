//! A table on a device, and the work that prepares it, changes it and answers from it.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::work::{ScanWork, Task};
use super::{
    DEGREE, KEY_ROWS, MASK_BITS, MAX_QUERIES, NTT, Q_BITS, SELECTOR_BITS, STRIP_BYTES, STRIP_ROWS,
    lay_out, switch_modulus,
};
use crate::error::require;
use crate::{Buffer, Device, DeviceInfo, DeviceKind, Result, Slices, bits};

/// What a [`Change`] has room for.
const MAX_HEIGHT: usize = 1 << 20;
const MAX_BLOCKS: usize = 1 << 12;

/// What is fixed about a table. Its blocks come in *groups*, each of which has its own part of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The number of groups.
    pub groups: usize,
    /// The rows of each block, which fill whole strips.
    pub height: usize,
    /// The bits that an answer keeps of each sum.
    pub body_bits: u32,
}

impl Geometry {
    /// The polynomials that one group's rows are encrypted in.
    pub fn runs(self) -> usize {
        self.height.div_ceil(DEGREE)
    }

    /// The table's public polynomials: w, w′, and an a_i for each run of each group.
    pub fn polynomials(self) -> usize {
        2 + self.groups * self.runs()
    }

    /// The bytes of a query: its two keys, and then each group's selector.
    pub fn query_bytes(self) -> usize {
        (2 * DEGREE * Q_BITS as usize + self.groups * self.height * SELECTOR_BITS as usize) / 8
    }

    /// The bytes of an answer's body for one block.
    pub fn body_bytes(self) -> usize {
        DEGREE * self.body_bits as usize / 8
    }

    /// The device memory of one block.
    pub fn block_bytes(self) -> usize {
        8 * self.block_words().iter().sum::<usize>()
    }

    fn block_words(self) -> [usize; 4] {
        [self.height * DEGREE / 8, DEGREE * DEGREE, KEY_ROWS * DEGREE / 8, DEGREE + 1]
    }
}

/// One byte's old and new value. Changes sort by block, column and row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Change(u64);

impl Change {
    /// The change of a byte from `old` to `new`. Columns are counted through all of the blocks.
    pub fn new(row: usize, column: usize, old: u8, new: u8) -> Self {
        let place = ((column / DEGREE) << 32 | (column % DEGREE) << 20 | row) as u64;
        Self(place << 16 | u64::from(old) << 8 | u64::from(new))
    }

    pub(crate) fn block(self) -> usize {
        (self.0 >> 48) as usize
    }

    pub(crate) fn column(self) -> usize {
        (self.0 >> 36 & 0xfff) as usize
    }

    pub(crate) fn row(self) -> usize {
        (self.0 >> 16 & 0xf_ffff) as usize
    }

    pub(crate) fn new_byte(self) -> u8 {
        self.0 as u8
    }

    pub(crate) fn difference(self) -> i64 {
        i64::from(self.0 as i8) - i64::from((self.0 >> 8) as i8)
    }
}

/// One block's part of a strip. Each row has room to spare, since rows that were a large power of two apart
/// would evict each other from the cache.
pub type Strip = [[u8; DEGREE + 64]];

/// [`DEGREE`] columns of one group.
#[derive(Clone)]
pub(crate) struct Block {
    pub group: usize,
    /// Every version of the block shares these.
    pub bytes: Buffer,
    /// Each column's, transformed.
    pub hints: Buffer,
    pub key_rows: Buffer,
    /// A last word follows, which is not zero if the key rows did not fit their planes.
    pub mask: Buffer,
}

/// A table on a device.
#[derive(Clone)]
pub struct Table {
    pub(crate) geometry: Geometry,
    /// The transform's roots and their inverses, and then the public polynomials.
    pub(crate) constants: Buffer,
    /// Group by group.
    pub(crate) blocks: Arc<[Block]>,
}

/// A table's next version. Until its patch has run, the previous one answers as before.
pub struct Revision {
    /// It answers once the other two have run.
    pub table: Table,
    /// Prepares the blocks that change, in memory of their own. The lists may run side by side.
    pub preparation: Vec<Slices>,
    /// Changes the bytes, which both versions share.
    pub patch: Slices,
}

impl Block {
    /// A block with memory of its own, but for the `bytes` if they are given.
    fn allocate(
        device: &dyn Device,
        geometry: Geometry,
        group: usize,
        bytes: Option<Buffer>,
    ) -> Result<Self> {
        let allocate = |words| device.arena().allocate(words);
        let [byte_words, hints, key_rows, mask] = geometry.block_words();
        Ok(Self {
            group,
            bytes: bytes.map_or_else(|| allocate(byte_words), Ok)?,
            hints: allocate(hints)?,
            key_rows: allocate(key_rows)?,
            mask: allocate(mask)?,
        })
    }
}

/// The group of each block, and its place in that group, if the groups have these `widths` in blocks.
fn places(geometry: Geometry, widths: &[usize]) -> Result<Vec<(usize, usize)>> {
    require(widths.len() == geometry.groups && !widths.contains(&0), "a group with no block")?;
    require(widths.iter().sum::<usize>() <= MAX_BLOCKS, "too many blocks")?;
    let of_group = |(group, &width)| (0..width).map(move |place| (group, place));
    Ok(widths.iter().enumerate().flat_map(of_group).collect())
}

impl Table {
    /// Room for a table whose groups have these `widths` in blocks. The `polynomials` are transforms.
    pub fn allocate(
        device: &dyn Device,
        geometry: Geometry,
        polynomials: &[u64],
        widths: &[usize],
    ) -> Result<Self> {
        let Geometry { height, body_bits, .. } = geometry;
        require((1..=MAX_HEIGHT).contains(&height) && height % STRIP_ROWS == 0, "a height")?;
        require((1..32).contains(&body_bits), "the bits of a body")?;
        require(polynomials.len() == geometry.polynomials() * DEGREE, "a table's polynomials")?;
        let places = places(geometry, widths)?;
        device.arena().check_room(places.len(), geometry.block_bytes() / 8)?;
        let roots = NTT.roots.iter().chain(&NTT.inverse_roots).map(|root| root.value);
        let constants = device.upload(&Vec::from_iter(roots.chain(polynomials.iter().copied())))?;
        let blocks =
            places.iter().map(|&(group, _)| Block::allocate(device, geometry, group, None));
        Ok(Self { geometry, constants, blocks: blocks.collect::<Result<_>>()? })
    }

    /// What is fixed about the table.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The columns of all groups together.
    pub fn width(&self) -> usize {
        self.blocks.len() * DEGREE
    }

    /// The table's device memory.
    pub fn device_bytes(&self) -> usize {
        self.blocks.len() * self.geometry.block_bytes()
    }

    /// Writes a `strip` of a table that is not yet prepared. `fill` is given each block's group, its place in
    /// that group, and zeros.
    pub fn write_strip(
        &self,
        device: &dyn Device,
        strip: usize,
        fill: impl Fn(usize, usize, &mut Strip) + Sync,
    ) -> Result<()> {
        self.blocks.par_iter().enumerate().try_for_each(|(index, block)| {
            let place = index - self.blocks.partition_point(|other| other.group < block.group);
            let mut rows = vec![[0; _]; STRIP_ROWS];
            fill(block.group, place, &mut rows);
            let mut bytes = vec![0; STRIP_BYTES];
            lay_out(&mut bytes, |row, column| rows[row][column]);
            device.write(&block.bytes, strip * STRIP_BYTES, &bytes)
        })
    }

    /// The same table, with only these blocks.
    fn part(&self, blocks: &[Block]) -> Self {
        Self { blocks: blocks.into(), ..self.clone() }
    }

    fn work(&self, task: Task, range: Range<usize>) -> ScanWork {
        ScanWork { task, table: self.clone(), range }
    }

    /// Independent lists of work, each of which makes some blocks' `hints` and then packs those blocks. On a
    /// GPU most of packing is a chain of small steps, so several blocks share it.
    fn with_packing(&self, hints: Vec<Slices>, device: &DeviceInfo) -> Vec<Slices> {
        let together = if device.kind == DeviceKind::Cuda { 8 } else { 1 };
        let mut hints = hints.into_iter();
        let prepare = |blocks: &[Block]| {
            let pack =
                self.part(blocks).work(Task::Pack, 0..blocks.len()).slices_of(together, device);
            hints.by_ref().take(blocks.len()).chain([pack]).collect()
        };
        self.blocks.chunks(together).map(prepare).collect()
    }

    /// Prepares a table once all of its strips are written. The lists may run side by side.
    pub fn prepare(&self, device: &DeviceInfo) -> Vec<Slices> {
        let hints = |block| self.part(block).work(Task::Hints, 0..DEGREE).slices(device);
        self.with_packing(self.blocks.chunks(1).map(hints).collect(), device)
    }

    /// Every block's mask, as an answer has them. `None` if packing failed, which is most unlikely.
    pub fn masks(&self, device: &dyn Device) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        for block in self.blocks.iter() {
            let mut mask = device.read(&block.mask)?;
            if mask.pop() != Some(0) {
                return Ok(None);
            }
            let rounded = mask.into_iter().map(|residue| switch_modulus(residue, MASK_BITS));
            bits::pack(rounded, MASK_BITS, &mut bytes);
        }
        Ok(Some(bytes))
    }

    /// One pass for these `queries`, and the buffer that then has their bodies, one after another.
    pub fn answer(&self, device: &dyn Device, queries: Vec<Buffer>) -> Result<(Slices, Buffer)> {
        let geometry = self.geometry;
        let count = queries.len();
        require((1..=MAX_QUERIES).contains(&count), "the number of queries in a pass")?;
        let has_size = |query: &Buffer| query.bytes() == geometry.query_bytes();
        require(queries.iter().all(has_size), "the size of a query")?;
        // Few sizes are asked for, so that the arena recycles them.
        let room = count.next_power_of_two().max(2);
        let words =
            device.arena().allocate(room * (KEY_ROWS + geometry.groups * geometry.height) / 2)?;
        let bodies =
            device.arena().allocate(room * self.blocks.len() * geometry.body_bytes() / 8)?;
        let task = Task::Answer { queries: queries.into(), words, bodies: bodies.clone() };
        Ok((self.work(task, 0..self.blocks.len()).slices(device.info()), bodies))
    }

    /// Reads these `rows`, one after another, into the buffer.
    pub fn read_rows(&self, device: &dyn Device, rows: &[usize]) -> Result<(Slices, Buffer)> {
        require(rows.iter().all(|&row| row < self.geometry.height), "a row past the table")?;
        require(rows.len() <= u16::MAX.into(), "too many rows at once")?;
        let output = device.arena().allocate(rows.len() * self.width() / 8)?;
        let task = Task::Read { rows: rows.into(), output: output.clone() };
        Ok((self.work(task, 0..rows.len()).slices_of(rows.len(), device.info()), output))
    }

    /// The version that has these `widths`, none of them smaller than now, and these sorted `changes`. New blocks
    /// start as zeros, and a change counts columns as the new version does.
    pub fn revise(
        &self,
        device: &dyn Device,
        widths: &[usize],
        changes: &[Change],
    ) -> Result<Revision> {
        let geometry = self.geometry;
        let places = places(geometry, widths)?;
        let is_within = |x: &Change| x.block() < places.len() && x.row() < geometry.height;
        require(changes.iter().all(is_within), "a change past the table")?;
        require(changes.is_sorted_by(|a, b| a.0 >> 16 < b.0 >> 16), "changes out of order")?;
        require(changes.len() <= i32::MAX as usize, "too many changes")?;
        let uploaded = device.upload(bytemuck::cast_slice(changes))?;

        let mut blocks = Vec::new();
        let mut changed = Vec::new();
        let mut hints = Vec::new();
        for (index, (group, place)) in places.into_iter().enumerate() {
            let old = self.blocks.iter().filter(|block| block.group == group).nth(place);
            let before = |block| changes.partition_point(|change| change.block() < block);
            let own = before(index)..before(index + 1);
            if let Some(old) = old.filter(|_| own.is_empty()) {
                blocks.push(old.clone());
                continue;
            }
            let block = Block::allocate(device, geometry, group, old.map(|old| old.bytes.clone()))?;
            if old.is_none() {
                let zeros = vec![0; STRIP_BYTES];
                let mut starts = (0..block.bytes.bytes()).step_by(STRIP_BYTES);
                starts.try_for_each(|start| device.write(&block.bytes, start, &zeros))?;
            }
            let previous = old.map(|old| old.hints.clone());
            let task = Task::ReviseHints { previous, changes: uploaded.clone(), own };
            let part = self.part(std::slice::from_ref(&block));
            hints.push(part.work(task, 0..DEGREE).slices(device.info()));
            changed.push(block.clone());
            blocks.push(block);
        }
        let preparation = self.part(&changed).with_packing(hints, device.info());
        let table = self.part(&blocks);
        let patch = table.work(Task::Patch(uploaded), 0..changes.len()).slices(device.info());
        Ok(Revision { table, preparation, patch })
    }
}
