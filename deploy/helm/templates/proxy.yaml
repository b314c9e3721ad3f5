{{- $name := include "hearth.name" . }}
{{- $self := list . "proxy" }}
{{- $proxy := .Values.proxy }}
{{- $secrets := dict "tls" .Values.tls.secret "internal" (include "hearth.internalSecret" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "hearth.selector" $self | nindent 4 }}
  annotations: {{ toJson $proxy.service.annotations }}
spec:
  type: {{ $proxy.service.type }}
  ipFamilyPolicy: {{ ternary "PreferDualStack" "SingleStack" .Values.ipv6 }}
  selector: {{- include "hearth.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $proxy.service.port }}, targetPort: grpc}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-proxy
  labels: {{- include "hearth.selector" $self | nindent 4 }}
spec:
  replicas: {{ $proxy.replicas }}
  selector:
    matchLabels: {{- include "hearth.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hearth.selector" $self | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/proxy-settings.yaml") . | sha256sum | quote }}
    spec:
      {{- include "hearth.pod" $self | nindent 6 }}
      nodeSelector: {{ toJson $proxy.nodeSelector }}
      tolerations: {{ toJson $proxy.tolerations }}
      containers:
        - name: haproxy
          image: {{ quote $proxy.image }}
          command: [haproxy, -W, -db, -f, /etc/hearth/proxy/haproxy.cfg]
          {{- include "hearth.container" . | nindent 10 }}
          resources: {{ toJson $proxy.resources }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: probes, containerPort: 8404}
          readinessProbe:
            httpGet: {path: /health, port: probes}
            # Time to look the replicas up.
            initialDelaySeconds: 3
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: probes}
            timeoutSeconds: 5
          volumeMounts:
            - {name: settings, mountPath: /etc/hearth/proxy, readOnly: true}
            {{- range $folder, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $folder }}, mountPath: /etc/hearth/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}-proxy}
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $folder }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 0440
            items:
              - {key: tls.crt, path: tls.crt}
              # Where HAProxy looks for a certificate's key.
              - {key: tls.key, path: tls.crt.key}
              {{- if eq $folder "internal" }}
              - {key: ca.crt, path: ca.crt}
              {{- end }}
        {{- end }}
        {{- end }}
