{{/* Short enough for the suffixes that Kubernetes adds to a StatefulSet's name. */}}
{{- define "hearth.name" -}}
{{ contains "hearth" .Release.Name | ternary .Release.Name (print .Release.Name "-hearth") | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* The Secret for TLS between the proxy and the replicas. Empty if that is in clear. */}}
{{- define "hearth.internalSecret" -}}
{{ .Values.tls.internalSecret | default (ternary "" (print (include "hearth.name" .) "-internal") .Values.tls.allowPlaintext) }}
{{- end }}

{{/* Go would print a million as 1e+06, and JSON does not. */}}
{{- define "hearth.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* These take the chart's context and a component: server or proxy. */}}
{{- define "hearth.selector" -}}
app.kubernetes.io/name: hearth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "hearth.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
# A Service named hearthd would add HEARTHD_* variables, which the server refuses.
enableServiceLinks: false
# Five seconds of preStop, the drain, and five to spare.
terminationGracePeriodSeconds: {{ add $values.gracePeriodSeconds 10 }}
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "hearth.selector" . | nindent 8 }}
{{- end }}

{{- define "hearth.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
lifecycle:
  # Calls keep arriving until the pod's address has been withdrawn everywhere.
  preStop:
    exec: {command: [sleep, "5"]}
{{- end }}
