apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hearth.name" . }}-proxy
  labels: {{- include "hearth.selector" (list . "proxy") | nindent 4 }}
data:
  haproxy.cfg: |
    {{- tpl (.Files.Get "haproxy.cfg") . | trim | nindent 4 }}
