# shellcheck shell=bash
# What the deployment scripts share. They source it from the repository's root.

scratch=$(mktemp -d)
# An address of this run's own, so that the usual ports are free.
# shellcheck disable=SC2034
loopback=127.$((RANDOM % 250 + 1)).$((RANDOM % 250 + 1)).1
# Processes to end on exit.
started=()

clean_up() {
  for process in "${started[@]}"; do kill -KILL "$process" || true; done
  wait
  rm -rf "$scratch"
} 2>/dev/null
trap clean_up EXIT

fail() {
  echo "failed: $*" >&2
  exit 1
}

# Repeats a command until it succeeds. The limit only keeps a failure from hanging.
eventually() {
  local deadline=$((SECONDS + 120))
  until ("$@") >"$scratch/attempt" 2>&1; do
    [ $SECONDS -lt $deadline ] || fail "$*: $(tail -n 20 "$scratch/attempt" "$scratch/log" 2>&1)"
    sleep 0.5
  done
}

# Succeeds if the program is there, or could be installed from Debian's package of that name.
from_debian() {
  command -v "$1" >/dev/null && return
  [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1" >/dev/null
}

# Runs a command in the background until the script ends.
start() {
  "$@" >>"$scratch/log" 2>&1 &
  started+=($!)
}

# The command must fail, and say the phrase.
refuses() {
  local output
  output=$("${@:2}" 2>&1) && fail "${*:2} succeeded"
  [[ $output == *"$1"* ]] || fail "${*:2} did not mention $1: $output"
}

# The server must take the HEARTHD_* variables in the YAML on standard input. With the metrics off,
# `health` reads the settings and goes no further.
check_settings() {
  local variables
  mapfile -t variables < <(sed -nE 's/^ *(HEARTHD_\w+): "?([^"]*)"?$/\1=\2/p')
  [ ${#variables[@]} != 0 ] || fail "there are no settings"
  refuses "which is off" env -i "${variables[@]}" target/debug/hearthd --metrics-listen off health
}
