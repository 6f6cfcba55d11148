heat_template_version: 2021-04-16

resources:
  inner:
    type: OS::Heat::TestResource
