resource_registry:
  MyResource: my-resource.yaml
