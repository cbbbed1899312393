global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each store, with a name that starts with "ratchetd".
  - job_name: ratchetd
    authorization:
      # Holds the secret admin_token, or is a copy of data_dir/admin.token.
      credentials_file: ratchetd.token
    static_configs:
      # The admin_listen of every daemon.
      - targets: ["127.0.0.1:8081"]
