//! Public data that is on the server.

use std::fmt;
use std::sync::Arc;

use hearth_proto::v1::registration::Kind;
use hearth_schemes::matvec::MatrixShape;
use hearth_schemes::multiexp::BasesShape;
use hearth_schemes::retrieval::TableShape;

use crate::HandleId;
use crate::handle::Remote;

/// An object that was uploaded once, for many calls to use. The server can read it.
///
/// Once its last clone is dropped, the session's next evaluation or upload releases the object,
/// unless [`Registered::keep`] was called.
#[derive(Clone)]
pub struct Registered<T> {
    pub(crate) remote: Arc<Remote>,
    pub(crate) kind: T,
}

/// Bases for [`Session::multi_exp`](crate::Session::multi_exp).
#[derive(Clone, Debug)]
pub struct Bases(pub(crate) BasesShape);

/// Records for [`Session::retrieve`](crate::Session::retrieve).
#[derive(Clone, Debug)]
pub struct Table(pub(crate) TableShape);

/// A matrix for [`Session::mat_vec`](crate::Session::mat_vec).
#[derive(Clone, Debug)]
pub struct Matrix(pub(crate) MatrixShape);

/// What can be [`Registered`].
pub trait Registrable: sealed::Described {}

pub(crate) mod sealed {
    pub trait Described: Sized {
        const NAME: &'static str;
        fn from_message(kind: super::Kind) -> Option<Self>;
    }
}

macro_rules! registrable {
    ($kind:ident, $name:literal) => {
        impl Registrable for $kind {}

        impl sealed::Described for $kind {
            const NAME: &'static str = $name;

            fn from_message(kind: Kind) -> Option<Self> {
                let Kind::$kind(shape) = kind else { return None };
                shape.try_into().ok().map(Self).filter(|kind| kind.0.check().is_ok())
            }
        }
    };
}

registrable!(Bases, "a list of bases");
registrable!(Matrix, "a matrix");
registrable!(Table, "a table");

impl<T> Registered<T> {
    /// The object's name.
    pub fn id(&self) -> HandleId {
        self.remote.id()
    }

    /// Leaves the object on the server after this handle is gone, for others to open by its id.
    pub fn keep(&self) -> HandleId {
        self.remote.keep()
    }
}

impl Registered<Table> {
    /// The number of records.
    pub fn records(&self) -> usize {
        self.kind.0.records
    }
}

impl<T: fmt::Debug> fmt::Debug for Registered<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Registered({:032x}, {:?})", self.id().0, self.kind)
    }
}
