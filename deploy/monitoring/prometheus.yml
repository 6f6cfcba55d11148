# Scrapes the services of docker-compose.yml, whose DNS returns one address for each replica. In another
# deployment, keep the job's name and the `service` label, because the alerts and the dashboard use both.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: stoker
    dns_sd_configs:
      - names: [api, planner, executor, reaper]
        type: A
        port: 9404
        refresh_interval: 10s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
