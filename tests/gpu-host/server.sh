# shellcheck shell=bash
# Starts a server, and runs load tests against it.

# Starts a server, which the functions below use until `stop`.
serve() {
  log=$(mktemp)
  # The default is a folder too, so the figures include what storing costs.
  store=$(mktemp -d)
  ./hearthd --store "${kept:-$store}" --device "${device:-cuda}" --allow-insecure --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 2>"$log" &
  server=$!
  until grep -q listening "$log"; do
    kill -0 $server 2>/dev/null || { cat "$log"; return 1; }
    sleep 0.1
  done
  HEARTH_SERVER=$(sed -n 's/.* address=\([^ ]*\).*/\1/p' "$log")
  export HEARTH_SERVER
}

# The series that match a pattern.
scrape() {
  exec 3<>"/dev/tcp/127.0.0.1/$(sed -n 's/.* metrics=[^:]*:\([0-9]*\).*/\1/p' "$log")"
  printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
  grep -E "^hearth_($1)" <&3
}

is_busy() {
  scrape queued_work | awk '{ exit $2 == 0 }'
}

# Runs `hearth load` with these options. Its records also name the rival's, if `start_rival` has set `beside`.
load_test() {
  [[ $* = *--seconds* ]] || set -- "$@" --seconds "${LOAD_SECONDS:-2}"
  echo "$*"
  ./hearth --allow-insecure load "$@" --json | tee "$log.report" | record "$*${beside:+, beside $beside}"
  ! grep -qv '"errors":0,' "$log.report"
}

# The operations a second in each run of the last load test.
rates() {
  sed 's/.*"ops_per_second":\([0-9]*\).*/\1/' "$log.report"
}

stop() {
  kill "$server"
  wait "$server"
  rm -rf "$store"
}

# Runs the load tests that are listed on standard input, against one server.
serve_and_load() {
  local tests options
  mapfile -t tests
  # `filtered` has said why, if there are none.
  [ ${#tests[@]} -gt 0 ]
  serve
  # shellcheck disable=SC2086
  for options in "${tests[@]}"; do load_test $options; done
  scrape batch_clients | awk '
    /_count/ { all = $2 }
    /le="1"/ { alone = $2 }
    END { printf "{\"batches\":%d,\"batches_of_several_clients\":%d}\n", all, all - alone }' | record
  stop
}
