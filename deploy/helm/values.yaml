image:
  # Required: where you pushed the image of docker/Dockerfile.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
imagePullSecrets: []

replicas: 2
# The proxy has a place for this many replicas, and autoscaling stops here.
maxReplicas: 16

gpu:
  # Each replica takes one GPU, and fails without it. With false it computes on its CPUs.
  enabled: true
  resource: nvidia.com/gpu
  runtimeClassName: ""

# The memory covers the defaults of host_memory and request_memory.
resources:
  requests: {cpu: 8, memory: 28Gi}
  limits: {memory: 28Gi}
nodeSelector: {}
tolerations: []
affinity: {}

auth:
  # A Secret with the key tokens.toml. Changes to it need no restart.
  tokensSecret: ""
  # Serve without tokens.
  allowAnonymous: false

tls:
  # A Secret with tls.crt and tls.key, which the proxy presents to clients.
  secret: ""
  # A Secret with tls.crt, tls.key and ca.crt, for mutual TLS between the proxy and the replicas.
  # Each trusts any certificate from that authority, so it should sign nothing else. If this is
  # empty, the chart makes one that lasts ten years. `helm template` makes another each time, so
  # name your own if you deploy what that prints.
  internalSecret: ""
  # Let tokens travel in clear wherever no Secret is named above, as under a service mesh.
  allowPlaintext: false

s3:
  # Required.
  bucket: ""
  prefix: hearth
  region: us-east-1
  # For a server other than AWS, such as http://minio.storage:9000.
  endpoint: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without one, the service account's
  # or the node's role is used.
  credentialsSecret: ""

serviceAccount:
  annotations: {}

# How long a replica has to finish its calls and store its results.
gracePeriodSeconds: 25

# Any other keys of the server's configuration, such as {memory: 60 GiB}.
settings: {}
# Further variables for the server, as a container's env.
env: []

proxy:
  # Version 2.6 turns a refusal that comes during an upload into CANCELLED.
  image: haproxy:3.0
  replicas: 2
  resources:
    requests: {cpu: 1, memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  service:
    type: ClusterIP
    port: 50051
    annotations: {}

clusterDomain: cluster.local
# Listen on IPv6 as well as IPv4. Turn it off if the nodes' kernels have no IPv6.
ipv6: true

autoscaling:
  # From `replicas` to `maxReplicas`. It needs hearth_queued_work_seconds in the custom metrics API.
  enabled: false
  # The mean for a replica, in seconds.
  queuedWork: 250m

monitoring:
  # A ServiceMonitor and a PrometheusRule, for the Prometheus Operator, and the dashboard in a
  # ConfigMap, for Grafana's sidecar.
  enabled: false
  # What your Prometheus selects them by.
  labels: {}
