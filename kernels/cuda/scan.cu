// The tasks on byte tables. `src/scan/mod.rs` describes the scheme.
#include "scan/messages.cuh"
#include "scan/packing.cuh"
#include "scan/product.cuh"
#include "scan/rows.cuh"
