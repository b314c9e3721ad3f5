# shellcheck shell=bash
# The parts in which two tenants share the card.

# Starts a load test with these options as the rival tenant, and returns once it saturates the card.
start_rival() {
  beside=${1% --seconds*}
  echo "-- beside $beside"
  # shellcheck disable=SC2086
  HEARTH_TOKEN=$rival_token ./hearth load $beside --seconds 600 &
  rival=$!
  until is_busy; do kill -0 $rival && sleep 0.1; done
  sleep 2
}

stop_rival() {
  kill "$rival"
  wait "$rival" || true
  beside=
}

# Starts a server for two tenants. Load tests run as the one that is not the rival.
serve_two_tenants() {
  local file tenant token entry
  file=$(mktemp)
  for tenant in rival own; do
    rival_token=${token:-}
    { read -r token && read -r entry; } < <(./hearthd new-token)
    printf '[tenants.%s]\ntokens = ["%s"]\n' $tenant "$entry" >>"$file"
  done
  export HEARTH_TOKEN=$token
  HEARTHD_TOKENS_FILE=$file serve
}

lone="--workload multiply --clients 1 --batch 1 --in-flight 1"

bootstrap() {
  local options alone="--clients 1 --in-flight 1"
  serve_two_tenants
  # shellcheck disable=SC2086
  for options in "" --real --precise; do
    load_test --workload bootstrap $options --clients 1,8 --in-flight 1
  done
  # shellcheck disable=SC2086
  for options in "--workload training $alone" "$lone"; do load_test $options; done
  start_rival "--workload bootstrap --clients 1 --in-flight 4"
  # shellcheck disable=SC2086
  load_test $lone
  stop_rival
  stop
  unset HEARTH_TOKEN
  device=cpu serve_and_load <<<"--workload bootstrap $alone --seconds 6"
}

# A tenant's share of the card is its rate beside a rival, over its rate alone. It falls short of
# a half when the scheduler's costs no longer fit the kernels.
fairness() {
  local ring="--workload multiply --preset bgv-16384" options least_share=1000
  local -A rate_alone
  serve_two_tenants
  for options in "$ring" "$multiexp_4096" "$multiexp_8192"; do
    # shellcheck disable=SC2086
    load_test $options
    rate_alone[$options]=$(rates)
  done
  start_rival "$multiexp_8192"
  # shellcheck disable=SC2086
  load_test $lone
  measure_shares "$ring" "$multiexp_8192"
  stop_rival
  start_rival "$multiexp_4096"
  measure_shares "$ring" "$multiexp_4096"
  stop_rival
  start_rival "$ring"
  measure_shares "$ring" "$multiexp_4096" "$multiexp_8192"
  stop_rival
  stop
  [ $least_share -ge 460 ] || { echo "a tenant had less than 46% of the card" >&2 && return 1; }
}

# Records the share of each of these load tests in thousandths. It reads its caller's `rate_alone`,
# and lowers its `least_share`.
measure_shares() {
  local options share
  for options in "$@"; do
    # shellcheck disable=SC2086
    load_test $options
    share=$((1000 * $(rates) / ${rate_alone[$options]}))
    echo "{\"share_per_mille\":$share}" | record "$options, beside $beside"
    least_share=$((share < least_share ? share : least_share))
  done
}
