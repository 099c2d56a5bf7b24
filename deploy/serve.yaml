# For `serve deploy deploy/serve.yaml` or `serve run deploy/serve.yaml`. See docs/serving.md.
proxy_location: HeadOnly
http_options:
  # Ray's own default is to listen on every interface.
  host: 127.0.0.1
  port: 8000

applications:
  - name: mucosa
    import_path: mucosa.serve.app:build
    # These are the keys of `mucosa serve --help`, except host, port and compute.
    args:
      out: /mnt/pathology/server
      roots: [/mnt/pathology/scans]
      # Put no password here, because Ray's dashboard shows these keys.
      # Each node reads it from PGPASSWORD or ~/.pgpass.
      database: postgresql://mucosa@YOUR-DATABASE-HOST/mucosa
      hca: {model: starter, cpus: 1, most: 64}
      eos: {model: starter, cpus: 1, most: 16}
      eoe: {model: /mnt/pathology/models/eoe, cpus: 1, gpus: 0.25, most: 4}
      mrna: {model: /mnt/pathology/models/mrna, cpus: 1, most: 2}
