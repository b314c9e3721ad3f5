//! A table's segments at one moment, and what may be added to them.

use std::borrow::Cow;

use hearth_proto::MAX_BUNDLED;
use hearth_schemes::ensure;
use hearth_sql::{Column, Field, Frame, Statement, Type};

use super::Constants;
use super::masks::MAX_CELLS;
use super::note::damaged;
use super::plan::Plan;
use super::run::Planes;
use super::segment::{Encoding, Segment};
use crate::{Handle, Result, Session};

/// What the name of a segment's bundle starts with.
const SEGMENT: &str = "rows/";

const MAX_SEGMENTS: usize = 1000;

/// What a table holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schema {
    /// Each column's name and type.
    pub fields: Vec<Field>,
    /// The rows of the upload and of all appends.
    pub rows: usize,
    /// The names of the columns that had too many different texts to keep a list of. They can only be counted.
    pub unlisted: Vec<String>,
}

/// A table as it is at one moment.
#[derive(Default)]
pub struct Snapshot {
    pub segments: Vec<Segment>,
    pub planes: Planes,
}

/// The name of the bundle of the segment that has this `number`.
pub fn bundle_name(number: usize) -> String {
    format!("{SEGMENT}{number:04}")
}

impl Snapshot {
    /// The table that is in `session`.
    pub async fn read(session: &Session) -> Result<Self> {
        let key = session.secret_key()?;
        let inventory = session.inventory().await?;
        let mut snapshot = Self::default();
        for (number, (_, bundle)) in inventory.bundles(SEGMENT).into_iter().enumerate() {
            let segment = Segment::unseal(&bundle.note, &key, number)?;
            let planes = segment.planes();
            let handles = inventory.members::<i64>(bundle).await?;
            let is_whole = |handle: &Handle<i64>| handle.description().length == segment.rows;
            if planes.len() != handles.len() || !handles.iter().all(is_whole) {
                return Err(damaged(number).into());
            }
            snapshot.planes.extend(planes.into_iter().map(|plane| (number, plane)).zip(handles));
            snapshot.segments.push(segment);
        }
        Ok(snapshot)
    }

    pub fn schema(&self) -> Schema {
        let mut schema = Schema {
            rows: self.segments.iter().map(|segment| segment.rows).sum(),
            ..Schema::default()
        };
        for (column, first) in
            self.segments.first().into_iter().flat_map(|first| &first.columns).enumerate()
        {
            let encodings = || self.segments.iter().map(|segment| &segment.columns[column]);
            let typed = encodings().find(|encoding| encoding.field.value_type != Type::Null);
            let value_type = typed.map_or(Type::Null, |encoding| encoding.field.value_type);
            schema.fields.push(Field { value_type, ..first.field.clone() });
            if encodings().any(|encoding| encoding.shortest().is_none()) {
                schema.unlisted.push(first.field.name.clone());
            }
        }
        schema
    }

    pub fn plan(&self, statement: &Statement, constants: Constants) -> Result<Plan> {
        Ok(Plan::new(statement, &self.schema().fields, &Vec::from_iter(&self.segments), constants)?)
    }

    /// The rows of a `frame` as the table's next segment.
    pub fn prepare(&self, frame: Frame) -> Result<(Frame, Segment)> {
        let frame = self.align(frame)?;
        let mut segment = Segment::new(&frame);
        segment.fit_note()?;
        self.admit(&segment).map(|()| (frame, segment))
    }

    /// Refuses a segment that is past a limit, or that would take from a column what can be asked of it. An
    /// append cannot be undone.
    pub fn admit(&self, segment: &Segment) -> Result<()> {
        ensure!(
            self.segments.len() < MAX_SEGMENTS,
            LimitExceeded,
            "a table takes {} appends; upload all of its rows as a new one",
            MAX_SEGMENTS - 1
        );
        let planes = segment.planes().len();
        ensure!(
            planes <= MAX_BUNDLED,
            LimitExceeded,
            "the columns take {planes} planes, and the limit is {MAX_BUNDLED}; upload fewer columns, or \
             round them"
        );
        for (column, new) in segment.columns.iter().enumerate() {
            let earlier = self.segments.iter().map(|segment| &segment.columns[column]);
            check_column(
                &Vec::from_iter(earlier.filter(|old| old.field.value_type != Type::Null)),
                new,
            )?;
        }
        Ok(())
    }

    /// The `frame`'s columns in the table's order, with no fewer decimals than the table has so far.
    fn align(&self, frame: Frame) -> Result<Frame> {
        if self.segments.is_empty() {
            return Ok(frame);
        }
        let align = |(index, column): (usize, Cow<Column>)| {
            let decimals =
                self.segments.iter().map(|segment| segment.columns[index].decimals()).max();
            column.with_decimals(decimals.unwrap_or(0)).unwrap_or_else(|| column.into_owned())
        };
        Ok(Frame::new(
            frame.select(&self.schema().fields)?.into_iter().enumerate().map(align).collect(),
        )?)
    }
}

/// Refuses a column's `new` values if they would end its tests or its ranks, given its `earlier` ones.
fn check_column(earlier: &[&Encoding], new: &Encoding) -> Result<()> {
    let Some(first) = earlier.first().filter(|_| new.field.value_type != Type::Null) else {
        return Ok(());
    };
    let name = &new.field.name;
    ensure!(
        new.shortest().is_some() || earlier.iter().any(|old| old.shortest().is_none()),
        LimitExceeded,
        "column {name:?} has too many different texts for one append; append the rows in smaller parts"
    );
    let all = || earlier.iter().copied().chain([new]);
    let is_few =
        |own: &Encoding| own.shortest().is_some_and(|(_, domain)| domain.size() < MAX_CELLS);
    ensure!(
        all().all(|own| own.decimals() == first.decimals()) || all().all(is_few),
        InvalidInput,
        "column {name:?} would have {} decimals in some rows and {} in others, so its extremes and \
         quantiles could not be found; round it, as --round does, or upload all rows as a new table",
        first.decimals(),
        all().map(Encoding::decimals).find(|&own| own != first.decimals()).unwrap_or(0)
    );
    Ok(())
}
