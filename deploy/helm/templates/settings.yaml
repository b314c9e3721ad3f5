{{- $auth := .Values.auth }}
{{- $s3 := .Values.s3 }}
{{- if not (or $auth.tokensSecret $auth.allowAnonymous) }}
  {{- fail "set auth.tokensSecret, or auth.allowAnonymous=true to serve without tokens" }}
{{- end }}
{{- if and $auth.tokensSecret (not .Values.tls.secret) (not .Values.tls.allowPlaintext) }}
  {{- fail "tokens would reach the proxy in clear; set tls.secret, or tls.allowPlaintext=true to accept that" }}
{{- end }}
{{- $bucket := required "set s3.bucket: the replicas share their sessions through it" $s3.bucket }}
{{- $settings := dict
  "device" (ternary "cuda" "cpu" .Values.gpu.enabled)
  "store" (printf "s3://%s/%s" $bucket $s3.prefix)
  "grace_period_seconds" .Values.gracePeriodSeconds }}
{{- if $auth.tokensSecret }}
  {{- $_ := set $settings "tokens_file" "/etc/hearth/tokens/tokens.toml" }}
{{- else }}
  {{- $_ := set $settings "allow_anonymous" true }}
{{- end }}
{{- if .Values.ipv6 }}
  {{- $settings = merge $settings (dict "listen" "[::]:50051" "metrics_listen" "[::]:9464") }}
{{- end }}
{{- if include "hearth.internalSecret" . }}
  {{- range $key, $file := dict "tls_cert" "tls.crt" "tls_key" "tls.key" "tls_client_ca" "ca.crt" }}
    {{- $_ := set $settings $key (print "/etc/hearth/internal/" $file) }}
  {{- end }}
{{- else }}
  {{- $_ := set $settings "allow_plaintext" true }}
{{- end }}
{{- range $key, $value := .Values.settings }}
  {{- if or (hasKey $settings $key) (has $key (list "listen" "metrics_listen")) }}
    {{- fail (printf "settings.%s is set by the chart; see its other values" $key) }}
  {{- end }}
  {{- $_ := set $settings $key $value }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hearth.name" . }}
  labels: {{- include "hearth.selector" (list . "server") | nindent 4 }}
data:
  {{- range $key, $value := $settings }}
  HEARTHD_{{ upper $key }}: {{ include "hearth.text" $value | quote }}
  {{- end }}
  AWS_REGION: {{ quote $s3.region }}
  {{- with $s3.endpoint }}
  AWS_ENDPOINT: {{ quote . }}
  AWS_ALLOW_HTTP: {{ hasPrefix "http://" . | quote }}
  {{- end }}
