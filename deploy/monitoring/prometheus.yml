# For docker-compose.yml, whose DNS gives one address for each replica. Elsewhere, keep the job's name
# and the `service` label: the rules and the dashboard use both.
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
