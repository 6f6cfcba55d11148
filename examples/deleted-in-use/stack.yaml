heat_template_version: 2021-04-16
description: Deployments that use a config from a nested stack. The old config outlives their use of it.

parameters:
  release: {type: string, default: "1"}
  greeting: {type: string, default: hello}
  disk: {type: string, default: /dev/vdb}
  signal_transport:
    type: string
    description: With CFN_SIGNAL, each deployment waits for its server's agent.
    default: NO_SIGNAL

resources:
  software:
    type: config.yaml
    properties:
      release: {get_param: release}

  single:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: solo
      config: {get_attr: [software, config_id]}
      signal_transport: {get_param: signal_transport}
      input_values: &inputs
        greeting: {get_param: greeting}
        disk: {get_param: disk}

  fleet:
    type: OS::Heat::SoftwareDeploymentGroup
    properties:
      servers: {a: fleet-a, b: fleet-b}
      config: {get_attr: [software, config_id]}
      signal_transport: {get_param: signal_transport}
      input_values: *inputs

outputs:
  config_id:
    value: {get_attr: [software, config_id]}
