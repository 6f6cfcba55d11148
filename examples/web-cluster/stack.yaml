heat_template_version: 2021-04-16
description: An autoscaling group of web servers behind HAProxy, all on this host.

parameters:
  release:
    type: string
    description: What the servers say. A change replaces them one at a time.
    default: "1"
  quota:
    type: number
    description: How many servers can run at once. Any more fail to start.
    default: 5
  port:
    type: number
    description: The load balancer's port; 0 picks a free one.
    default: 0
  cooldown:
    type: number
    description: For how many seconds after scaling out further signals are dropped.
    default: 10

resources:
  site:
    type: Stoker::Local::Directory
    properties: {path: site, purge: true}

  quota_file:
    type: Stoker::Local::File
    properties:
      path: {list_join: [/, [{get_attr: [site, path]}, quota]]}
      content: {get_param: quota}

  web:
    type: OS::Heat::AutoScalingGroup
    depends_on: quota_file
    properties:
      min_size: 2
      max_size: 8
      rolling_updates: {min_in_service: 1, max_batch_size: 1}
      resource:
        type: Stoker::Local::Process
        properties:
          command: [python3, -c, {get_file: server.py}]
          directory: {get_attr: [site, path]}
          environment: {RELEASE: {get_param: release}}
          port: 0
          ready: {path: /}

  members:
    type: OS::Heat::Value
    properties:
      value: {list_join: [" ", {get_attr: [web, outputs_list, address]}]}

  balancer_config:
    type: Stoker::Local::File
    properties:
      path: {list_join: [/, [{get_attr: [site, path]}, haproxy.cfg]]}
      content:
        str_replace:
          template: {get_file: haproxy.cfg}
          params:
            "%members%": {get_attr: [members, value]}
            "%servers%":
              list_join:
                - "\n"
                - repeat:
                    for_each: {<address>: {get_attr: [web, outputs_list, address]}}
                    template: "  server <address> <address>"

  balancer:
    type: Stoker::Local::Process
    properties:
      command: [haproxy, -W, -f, {get_attr: [balancer_config, path]}]
      environment:
        PATH: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/opt/homebrew/bin
      port: {get_param: port}
      reload_on: {get_attr: [balancer_config, sha256]}
      reload_signal: USR2
      # A reload is over only when HAProxy names the new members, so none is stopped while still in use.
      ready:
        path: /members
        contains: {list_join: ["", ["[", {get_attr: [members, value]}, "]"]]}
        settle: 0.25

  scale_out:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: web}
      adjustment_type: change_in_capacity
      scaling_adjustment: 2
      cooldown: {get_param: cooldown}

  scale_in:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: web}
      adjustment_type: change_in_capacity
      scaling_adjustment: -1

outputs:
  url:
    description: The load balancer. Its page /members lists the servers that it uses.
    value: {get_attr: [balancer, url]}
  scale_out_url:
    description: A POST to this adds two servers.
    value: {get_attr: [scale_out, signal_url]}
  scale_in_url:
    description: A POST to this removes one.
    value: {get_attr: [scale_in, signal_url]}
