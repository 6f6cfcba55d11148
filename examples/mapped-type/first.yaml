heat_template_version: 2021-04-16
description: One plain resource, before any type is mapped.

resources:
  plain:
    type: OS::Heat::TestResource
