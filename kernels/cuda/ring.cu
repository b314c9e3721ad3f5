// Every ring pass, for one degree and one arithmetic.
//
//   LOG_N           log2 of the ring degree
//   LOG_TILE        log2 of the positions that a block transforms
//   LOG_KEY_TILE    the same in the key switch, which also holds two sums
//   LOG_FUSED_TILE  the same in fused conversions, or 0 if they run like any other
//   CLUSTERED       1 if the blocks that share a limb form a cluster
//   USE_FLOAT       1 for FP64 butterflies, 0 for integer ones
#include "ring/combination.cuh"
#include "ring/conversion.cuh"
#include "ring/elementwise.cuh"
#include "ring/fused_conversion.cuh"
#include "ring/hoisting.cuh"
#include "ring/key_switch.cuh"
#include "ring/mersenne.cuh"
#include "ring/tensor_conversion.cuh"
#include "ring/transform.cuh"
