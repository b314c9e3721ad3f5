{{- $name := include "hearth.name" . }}
{{- $self := list . "server" }}
{{- if gt (int .Values.replicas) (int .Values.maxReplicas) }}
  {{- fail "replicas is above maxReplicas, so the proxy would not reach them all" }}
{{- end }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- $tolerations := .Values.tolerations | default list }}
{{- if .Values.gpu.enabled }}
  {{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource 1)) }}
  {{- /* A node that offers MIG slices has the same taint as one that offers whole cards. */}}
  {{- range uniq (list "nvidia.com/gpu" .Values.gpu.resource) }}
    {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
  {{- end }}
{{- end }}
{{- $secrets := dict "tokens" .Values.auth.tokensSecret "internal" (include "hearth.internalSecret" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "hearth.selector" $self | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
# Gives each ready replica a name, which the proxy looks up.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-replicas
  labels: {{- include "hearth.selector" $self | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "hearth.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: 50051}
    - {name: metrics, port: 9464}
---
# A replacement keeps its predecessor's name, and so its sessions, and needs no spare GPU.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "hearth.selector" $self | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  serviceName: {{ $name }}-replicas
  podManagementPolicy: Parallel
  # The proxies must have found one replica, past any cached DNS answer, before the next stops.
  minReadySeconds: 35
  selector:
    matchLabels: {{- include "hearth.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hearth.selector" $self | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum | quote }}
    spec:
      {{- include "hearth.pod" $self | nindent 6 }}
      serviceAccountName: {{ $name }}
      {{- with .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson $tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: hearthd
          image: {{ printf "%s:%v" (required "set image.repository to where you pushed the image" .Values.image.repository) (include "hearth.text" (.Values.image.tag | default .Chart.AppVersion)) | quote }}
          {{- include "hearth.container" . | nindent 10 }}
          resources: {{ toJson $resources }}
          env: {{ toJson .Values.env }}
          envFrom:
            - configMapRef: {name: {{ $name }}}
            {{- with .Values.s3.credentialsSecret }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The kubelet's gRPC probe has no TLS, so these use the plain port.
          startupProbe:
            httpGet: {path: /live, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 4
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            {{- range $folder, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $folder }}, mountPath: /etc/hearth/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $folder }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- end }}
