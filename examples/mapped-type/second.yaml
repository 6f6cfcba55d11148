heat_template_version: 2021-04-16
description: Adds a resource whose type only mapping.yaml knows, in an update that can be made to fail.

parameters:
  fail:
    type: boolean
    default: false

resources:
  plain:
    type: OS::Heat::TestResource
    properties:
      fail: {get_param: fail}

  mapped:
    type: MyResource
