# Hearth on the CPU, Prometheus and Grafana, reachable from this machine only.
# compose.gpu.yaml and compose.tls.yaml add to it.
name: hearth

services:
  hearth:
    build: {context: .., dockerfile: docker/Dockerfile}
    image: hearth
    pull_policy: build
    environment:
      HEARTHD_ALLOW_ANONYMOUS: "true"
      # The port is published on loopback alone, so credentials need no TLS.
      HEARTHD_ALLOW_PLAINTEXT: "true"
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["store:/var/lib/hearth"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The server takes up to 25 seconds to drain.
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.42.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../deploy/helm/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      # Anyone who can reach it may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hearth.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/source.yaml:/etc/grafana/provisioning/datasources/hearth.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/hearth.yaml:ro
      - ../deploy/helm/monitoring/dashboard.json:/etc/grafana/dashboards/hearth.json:ro
    restart: unless-stopped

volumes:
  store:
  metrics:
