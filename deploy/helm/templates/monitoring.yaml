{{- if .Values.monitoring.enabled }}
{{- $name := include "hearth.name" . }}
{{- $selector := include "hearth.selector" (list . "server") | fromYaml }}
{{- $labels := merge dict $selector .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  endpoints:
    - port: metrics
      interval: 15s
      # The rules and the dashboard expect this job, and an instance that outlives its pod's address.
      relabelings:
        - {action: replace, targetLabel: job, replacement: hearth}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name], separator: /}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}

    - name: hearth-replicas
      rules:
        - record: hearth:replicas:wanted
          expr: vector({{ int .Values.replicas }})
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  hearth.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
