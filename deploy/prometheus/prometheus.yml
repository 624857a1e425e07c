# Scrapes the hosts of docs/install.md. Give each deployment one job, whose name starts
# with "holdfast", for its nodes, sentinels and proxies alike.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: holdfast
    # For metrics-password and metrics-tls. The certificate must name the targets, or server_name.
    # authorization: {credentials_file: /etc/prometheus/holdfast-password}
    # scheme: https
    # tls_config: {ca_file: /etc/prometheus/holdfast-ca.crt}
    static_configs:
      - targets:
          - 10.0.0.1:9379
          - 10.0.0.2:9379
          - 10.0.0.3:9379
          - 10.0.0.1:9700
          - 10.0.0.2:9700
          - 10.0.0.3:9700
          - 10.0.0.1:9701
          - 10.0.0.2:9701
          - 10.0.0.3:9701
          - 10.0.0.1:9702
          - 10.0.0.2:9702
          - 10.0.0.3:9702
