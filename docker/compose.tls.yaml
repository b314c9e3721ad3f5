# Opens the server to other machines, with TLS and tokens.
services:
  hearth:
    environment:
      HEARTHD_ALLOW_ANONYMOUS: "false"
      HEARTHD_ALLOW_PLAINTEXT: "false"
      HEARTHD_TOKENS_FILE: /etc/hearth/tokens.toml
      HEARTHD_TLS_CERT: /etc/hearth/tls.crt
      HEARTHD_TLS_KEY: /etc/hearth/tls.key
    ports: !override ["50051:50051"]
    volumes:
      - ${HEARTH_SECRETS:?name the folder that has tokens.toml, tls.crt and tls.key}:/etc/hearth:ro
