//! The native half of the Python package. `hearth/_native.pyi` lists what it exports, and the
//! Python half turns arrays and integers into the bytes that cross here.

mod advice;
mod array;
mod client;
mod columns;
mod embedded;
mod functions;
mod interop;
mod joint;
mod keys;
mod lookup;
mod model;
mod runtime;
mod session;
mod sql;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::array::Array;
    #[pymodule_export]
    use crate::client::{Client, Matrix};
    #[pymodule_export]
    use crate::columns::Columns;
    #[pymodule_export]
    use crate::embedded::own_server;
    #[pymodule_export]
    use crate::functions::Functions;
    #[pymodule_export]
    use crate::interop::{PheKey, SealSession, read_phe_number};
    #[pymodule_export]
    use crate::joint::{Party, Question, Study};
    #[pymodule_export]
    use crate::keys::{PublicKey, SecretKey};
    #[pymodule_export]
    use crate::lookup::{LookupTable, SearchIndex};
    #[pymodule_export]
    use crate::model::{Model, Network, find_features};
    #[pymodule_export]
    use crate::session::{Session, Table, ciphertext_note, coarse_decimals};
    #[pymodule_export]
    use crate::sql::{EncryptedTable, Frame};
}
