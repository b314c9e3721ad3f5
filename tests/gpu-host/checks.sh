# shellcheck shell=bash
# The parts that check results, and time nothing.

conformance() {
  ./conformance --format terse --skip soak cuda
}

programs() {
  HEARTH_PROGRAMS=${PROGRAMS:-240000} record_check service::random_programs::survey
}

soak() {
  HEARTH_SOAK_SECONDS=${SOAK_SECONDS:-420} record_check service::soak
}

# Runs a conformance check that prints figures, and keeps them.
record_check() {
  local output=$TMPDIR/check
  ./conformance --nocapture "${device:-cuda}::$1" | tee "$output" | grep --line-buffered -o '{.*}' | record ||
    { cat "$output" && return 1; }
}

sanitize() {
  # The tools watch one kernel at a time, so they run side by side. Racecheck is slow, so it
  # takes one check for each use of shared memory. At the highest degrees the CPU's side of a
  # comparison takes minutes, so only memcheck takes those.
  local lower="--skip degree_32768 --skip degree_65536 --skip the_widest --skip of_a_bootstrap"
  local checks=(
    "memcheck cuda::kernels"
    "memcheck cuda_integer::kernels"
    "memcheck cuda::service::operations"
    "memcheck cuda::service::transforms::matrices"
    "memcheck cuda::service::transforms::sums"
    "memcheck cuda::service::numbers"
    "memcheck cuda::service::lwe"
    "memcheck cuda::service::matvec"
    "memcheck cuda::service::paillier"
    "memcheck cuda::service::retrieval"
    "memcheck cuda::service::lookup::a_table_widens"
    "memcheck cuda::service::search::insertions"
    "memcheck cuda::service::sql::ranks"
    "memcheck cuda::service::bootstraps::the_precise_preset"
    "memcheck cuda::service::guards::a_false_assertion"
    "initcheck cuda::kernels $lower"
    "synccheck cuda::kernels $lower"
    "racecheck cuda::kernels::big::buckets"
    "racecheck cuda::kernels::big::moduli_for_bulk"
    "racecheck cuda::kernels::big::tables_with_twins"
    "racecheck cuda::kernels::ring"
    "racecheck cuda::kernels::hoisting"
    "racecheck cuda::kernels::scan::the_smallest"
    "racecheck cuda::kernels::agreement::degree_16384"
    "racecheck cuda::kernels::agreement::one_digit"
    "racecheck cuda_integer::kernels::ring"
  )
  local check chosen jobs=() failed=0 log
  chosen=$(printf '%s\n' "${checks[@]}" | filtered)
  log=$(dirname "$results")/sanitizer.log
  : >"$log"
  mapfile -t checks <<<"$chosen"
  for check in "${checks[@]}"; do
    # shellcheck disable=SC2086
    sanitize_one $check &
    jobs+=($!)
  done
  for check in "${jobs[@]}"; do wait "$check" || failed=1; done
  [ $failed = 0 ] || echo "the sanitizer failed; see $log" >&2
  return $failed
}

# Every check holds device memory of its own, so a run takes only four at a time. Lines are logged
# as they come, so that a run that is cut short leaves its findings.
sanitize_one() {
  local status=0 summary
  timeout 540 compute-sanitizer --tool "$1" --error-exitcode 9 --print-limit 20 \
    ./conformance --test-threads 4 "${@:2}" 2>&1 | sed -u "s/^/$1 $2: /" >>"$log" || status=$?
  summary=$(sed -n "s/^$1 $2: \(.*\(test result\|SUMMARY\)\)/\1/p" "$log" | tr '\n' ' ')
  [ $status != 124 ] || summary="It did not finish in time. $summary"
  [ $status = 0 ] || summary="FAILED with status $status. $summary"
  echo "$1 $2: $summary"
  echo "{\"status\":$status}" | record "$@" >/dev/null
  return $status
}
