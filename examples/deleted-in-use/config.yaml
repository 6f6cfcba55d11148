heat_template_version: 2021-04-16
description: Holds a config. A new release replaces it.

parameters:
  release: {type: string}

resources:
  config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs:
        - {name: greeting}
        - {name: disk, replace_on_change: true}
      config:
        str_replace:
          template: |
            #!/bin/sh
            echo "$greeting from release RELEASE on $disk"
          params:
            RELEASE: {get_param: release}

outputs:
  config_id:
    value: {get_resource: config}
