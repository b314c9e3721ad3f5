{{- range list "server" "proxy" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hearth.name" $ }}-{{ . }}
  labels: {{- include "hearth.selector" (list $ .) | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "hearth.selector" (list $ .) | nindent 6 }}
{{- end }}
