# docker compose up -d, and with --profile simulated for a stand-in fleet.
# docs/install.md says how to sign in, and how to let real agents connect.
#
# Every port is published on loopback only, and there is no password to change.
name: gpusweep

x-gpusweep: &gpusweep
  image: gpusweep
  pull_policy: never

x-health: &health {interval: 5s, timeout: 3s, retries: 20}

x-simulated: &simulated
  <<: *gpusweep
  profiles: [simulated]
  init: true
  restart: unless-stopped
  entrypoint: [simfleet, agent, /data, --, --nats-url, "nats://nats:4222", --label, "cluster:b300-nv"]
  depends_on: {orchestrator: {condition: service_healthy}}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    # It has no network. Only what shares its socket can reach it.
    network_mode: none
    environment: {POSTGRES_DB: gpusweep, POSTGRES_HOST_AUTH_METHOD: trust}
    volumes: [postgres:/var/lib/postgresql/data, socket:/var/run/postgresql]
    # Over TCP, since the server that sets the database up has only the socket.
    healthcheck: {<<: *health, test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]}

  nats:
    image: nats:2-alpine
    restart: unless-stopped
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    ports: ["127.0.0.1:4222:4222"]
    volumes: [nats:/data]
    healthcheck: {<<: *health, test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8222/healthz"]}

  orchestrator:
    <<: *gpusweep
    # Only this service builds the image. Compose builds services at once, and two exports of one tag collide.
    build: {context: ., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    environment:
      GPUSWEEP_LISTEN: 0.0.0.0:8080
      GPUSWEEP_AUTH: "true"
      GPUSWEEP_DATABASE_URL: postgres://postgres@/gpusweep?host=/socket
      GPUSWEEP_NATS_URL: nats://nats:4222
      GPUSWEEP_TOKEN_FILE: /data/operator.token # for docker compose exec
    ports: ["127.0.0.1:8080:8080"]
    volumes: [orchestrator:/data, socket:/socket]
    depends_on: {postgres: {condition: service_healthy}, nats: {condition: service_healthy}}
    healthcheck: {<<: *health, test: [CMD, orchestrator, ready]}

  prometheus-token:
    <<: *gpusweep
    command: [tokens, create, prometheus, --role, viewer, --out, /shared/prometheus.token]
    environment: {GPUSWEEP_SERVER: "http://orchestrator:8080", GPUSWEEP_TOKEN_FILE: /data/operator.token}
    volumes: ["orchestrator:/data:ro", prometheus-token:/shared]
    depends_on: {orchestrator: {condition: service_healthy}}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - prometheus-token:/shared:ro
      - ./deploy/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    depends_on: {prometheus-token: {condition: service_completed_successfully}}
    healthcheck: {<<: *health, test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]}

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/dashboard.json:/dashboards/dashboard.json:ro
      - ./deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gpusweep.yaml:ro
      - ./deploy/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/gpusweep.yaml:ro
    depends_on: {prometheus: {condition: service_healthy}}
    healthcheck: {<<: *health, test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]}

  simulated-1: {<<: *simulated, hostname: b300-001, volumes: ["simulated-1:/data"]}
  simulated-2: {<<: *simulated, hostname: b300-002, volumes: ["simulated-2:/data"]}
  simulated-3: {<<: *simulated, hostname: b300-003, volumes: ["simulated-3:/data"], environment: {SIMFLEET_FAULT: "crash:offload"}}

volumes:
  postgres:
  socket:
  nats:
  orchestrator:
  prometheus:
  prometheus-token:
  grafana:
  simulated-1:
  simulated-2:
  simulated-3:
