# Deploys Stoker's services. You must provide PostgreSQL, Kafka and the Secret `stoker`.
# See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, api.yaml, planner.yaml, executor.yaml, reaper.yaml]
images:
  - {name: stoker, newName: stoker, newTag: 0.1.0}  # Set to the image that you built from deploy/Dockerfile.
configMapGenerator:
  - name: stoker
    literals:
      - STOKER_KAFKA=kafka:9092
      - STOKER_PUBLIC_URL=https://stoker.example.org
