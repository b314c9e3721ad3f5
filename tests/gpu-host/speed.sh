# shellcheck shell=bash
# The parts that time one tenant's work.

kernels() {
  ./kernels | record
}

matrix() {
  ./matrix | record
}

multiexp() {
  ./multiexp | record
}

lattice_tests() {
  for scheme in bgv bfv ckks; do
    for degree in 4096 8192 16384 32768; do
      for workload in add multiply rotate; do echo "--workload $workload --preset $scheme-$degree"; done
    done
  done
  cat <<'LIST'
--workload add --preset bgv-4096 --batch 256
--workload add --preset bgv-4096 --batch 1024
--workload add --preset bgv-8192 --batch 256
--workload multiply --preset bgv-4096 --batch 256
--workload add --preset yashe-4096
--workload multiply --preset yashe-4096
--workload multiply --preset hearth-bgv-32768
--workload multiply --preset hearth-bgv-32768 --batch 64
--workload multiply --preset hearth-ckks-65536 --clients 8
--workload rotate --preset hearth-ckks-65536 --clients 8
--workload multiply --preset hearth-ckks-65536 --clients 1 --batch 1 --in-flight 1
--workload multiply --clients 1 --batch 1 --in-flight 1
--workload transform --preset hearth-ckks-8192 --clients 1 --in-flight 1
--workload transform --preset hearth-ckks-8192
--workload rotate --preset hearth-ckks-65536 --clients 1 --batch 32 --in-flight 1
--workload rotations --preset hearth-ckks-65536 --clients 1 --in-flight 1
--workload model --clients 1,8
--workload mixed
LIST
}

# These requests take seconds, so their rates need longer tests. The part `fairness` runs them too.
multiexp_4096="--workload multiexp --bits 4096 --seconds 6"
multiexp_8192="--workload multiexp --bits 8192 --seconds 12"

big_number_tests() {
  cat <<LIST
--workload matvec --clients 1 --in-flight 1
--workload matvec
--workload matvec --size 19434 --clients 1 --in-flight 1
--workload hash --bits 1024
--workload hash --bits 2048
--workload hash --bits 3072
$multiexp_4096
$multiexp_8192
--workload multiexp --bits 4096 --clients 1 --batch 1 --in-flight 1
--workload multiexp --bits 8192 --clients 1 --batch 1 --in-flight 1
--workload multiexp --bits 2048 --bases 65536 --in-flight 1 --seconds 10
--workload multiexp --bits 2048 --bases 65536 --in-flight 1 --registered
--workload paillier
--workload pir
--workload pir --clients 1
LIST
}

load() {
  serve_and_load < <(lattice_tests | filtered)
}

numbers() {
  serve_and_load < <(big_number_tests | filtered)
}

# The paced rates are shares of the best unpaced one, so that they end at this card's limit.
sweep() {
  local peak percent paces=
  serve
  load_test --workload multiply --clients 1,2,4,8,16,32,64,128
  peak=$(rates | sort -n | tail -1)
  for percent in 5 25 50 70 90 95 98 100; do paces+=,$((peak * percent / 100)); done
  load_test --workload multiply --rate "${paces#,}"
  stop
}

streamed() {
  HEARTHD_MATRIX_MEMORY=0 serve_and_load <<'LIST'
--workload matvec --clients 1 --in-flight 1
--workload matvec
LIST
}

check_resnet() {
  local file
  [ -n "${RESNET:-}" ] || refuse "set RESNET to the folder with ResNet-20's files"
  for file in resnet20.onnx calibration.npy test_images.npy; do
    [ -f "$RESNET/$file" ] || refuse "RESNET must be a folder with $file, and $RESNET is not"
  done
  python3 -c 'import numpy, onnxruntime' 2>/dev/null || refuse "resnet needs python3 with numpy and onnxruntime"
  RESNET=$(realpath "$RESNET")
}

# A user's predictions come first, while the server has no weights encoded.
resnet() {
  local model=$RESNET/resnet20.onnx calibration=$RESNET/calibration.npy
  serve
  python3 resnet.py ./hearth "$model" "$calibration" "$RESNET/test_images.npy" | record
  stop
  serve
  load_test --workload model --model "$model" --calibrate "$calibration" \
    --clients 1 --in-flight 1 --batch 1 --seconds 5
  stop
}

# Each size is timed from one client and from many. The large tables are not stored, since that would take
# most of the time.
lookup() {
  local size crowd="--workload lookup --clients 1,192 --in-flight 1"
  ./scan | record
  kept=memory serve_and_load < <({
    for size in 1 4 16 32; do echo "$crowd --table-size ${size}GiB --value-bytes 256 --public"; done
    for size in 4 32; do echo "$crowd --table-size ${size}GiB --value-bytes 2000"; done
    echo "--workload lookup --table-size 32GiB --value-bytes 256 --public --changes 10000"
  } | filtered)
  serve_and_load <<<"--workload lookup --size 100000000 --value-bytes 8 --public --changes 10000"
}

search() {
  local crowd="--workload search --clients 1,192 --in-flight 1"
  kept=memory serve_and_load < <(printf '%s\n' "$crowd" "$crowd --value-bytes 1000" "$crowd --whole")
}

sql() {
  local query
  serve_and_load < <(for query in q6 q1 median; do
    printf -- '--workload sql --query %s\n' "$query" "$query --public-constants"
  done)
}
