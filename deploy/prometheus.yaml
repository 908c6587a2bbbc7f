# For docker-compose.yml.
global: {scrape_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: gpusweep
    authorization: {credentials_file: /shared/prometheus.token}
    static_configs: [{targets: ["orchestrator:8080"]}]
