# PostgreSQL, Kafka and the Secret `stoker` are yours to provide. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, api.yaml, planner.yaml, executor.yaml, reaper.yaml]
images:
  - {name: stoker, newName: stoker, newTag: 0.1.0}  # Where you pushed the image of deploy/Dockerfile.
configMapGenerator:
  - name: stoker
    literals:
      - STOKER_KAFKA=kafka:9092
      - STOKER_PUBLIC_URL=https://stoker.example.org
