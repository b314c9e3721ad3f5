# shellcheck shell=bash
# The part that checks that memory does not grow with the input or with time.

# The peak resident kilobytes of `hearth hash`, with its own server, on this many megabytes. A file
# keeps the stream's buffers full, where a slow pipe would fill them only by chance.
hashing_peak() {
  local client peak now
  head -c 100MB /dev/urandom >"$TMPDIR/piece"
  for _ in $(seq $(($1 / 100))); do cat "$TMPDIR/piece"; done >"$TMPDIR/data"
  HEARTHD_DEVICE=${device:-cuda} ./hearth hash "$TMPDIR/data" >"$TMPDIR/manifest" &
  client=$!
  while now=$(awk '/^VmHWM/ { print $2 }' /proc/$client/status 2>/dev/null) && [ -n "$now" ]; do
    peak=$now
    sleep 0.01
  done
  wait $client && grep -q "\"length\":${1}000000}" "$TMPDIR/manifest" && rm "$TMPDIR/data" && echo "$peak"
}

hashing_memory() {
  local small large
  small=$(hashing_peak 400)
  large=$(hashing_peak 4000)
  echo "{\"peak_kb_at_400_mb\":$small,\"peak_kb_at_4_gb\":$large}" | record
  [ "$large" -le $((small * 11 / 10)) ]
}

# Memory is sampled each second under load. The last minute's mean must be within a tenth of the first's.
steady_memory() {
  local client resident failed=0
  serve
  load_test --workload mixed --clients 256 --seconds 180 &
  client=$!
  while kill -0 $client 2>/dev/null; do
    resident=$(awk '/^VmRSS/ { print $2 }' /proc/$server/status)
    ! is_busy || echo $SECONDS $((1024 * resident)) "$(scrape memory_used | awk '{ print $2 }')"
    sleep 1
  done >"$log.memory"
  wait $client || failed=1
  stop
  awk '
    { time[NR] = $1; host[NR] = $2; device[NR] = $3 }
    END {
      for (i = 1; i <= NR; i++) {
        minute = 3 - int((time[NR] - time[i]) / 60)
        samples[minute]++; hosts[minute] += host[i]; devices[minute] += device[i]
      }
      for (minute = 1; minute <= 3; minute++)
        printf "{\"minute\":%d,\"host_bytes\":%.0f,\"device_bytes\":%.0f}\n", minute,
          hosts[minute] /= samples[minute], devices[minute] /= samples[minute]
      exit hosts[3] > 1.1 * hosts[1] || devices[3] > 1.1 * devices[1]
    }' "$log.memory" | record
  return $failed
}

memory() {
  hashing_memory
  steady_memory
}
