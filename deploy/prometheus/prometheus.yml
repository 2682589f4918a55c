global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: foreact
    authorization:
      credentials_file: /run/secrets/foreact_api_key
    dns_sd_configs:
      - {names: [replica], type: A, port: 8000, refresh_interval: 10s}
