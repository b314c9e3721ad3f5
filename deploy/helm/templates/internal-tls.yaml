{{- if not (or .Values.tls.internalSecret .Values.tls.allowPlaintext) }}
{{- $name := include "hearth.internalSecret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "hearth.selector" (list . "server") | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- /* Running pods hold the certificate, so an upgrade must keep it. */}}
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $authority := genCA (print $name "-ca") 3650 }}
  {{- $certificate := genSignedCert $name nil (list $name) 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
