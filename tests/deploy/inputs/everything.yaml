# Turns on every part of the chart.
image: {repository: hearth, tag: 20261229}
imagePullSecrets: [{name: pull}]
gpu: {runtimeClassName: nvidia}
nodeSelector: {pool: gpu}
tolerations: [{key: spot, operator: Exists}]
auth: {tokensSecret: tokens}
tls: {secret: public, internalSecret: internal}
s3: {bucket: bucket, endpoint: "http://minio:9000", credentialsSecret: s3}
serviceAccount: {annotations: {role: hearth}}
settings: {memory: 60 GiB, max_sessions: 2000000, tenant_queued_seconds: 2.5, log: "info,h2=warn"}
env: [{name: OTEL_TRACES_SAMPLER, value: always_off}]
proxy: {service: {type: LoadBalancer, port: 443, annotations: {scheme: internal}}}
autoscaling: {enabled: true}
monitoring: {enabled: true, labels: {release: prometheus}}
