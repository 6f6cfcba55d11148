heat_template_version: wallaby
description: One web server, and its place in the load balancer's pool.

parameters:
  image: {type: string}
  flavor: {type: string}
  subnet: {type: string}
  firewall: {type: string}
  pool: {type: string}
  server_group: {type: string}

resources:
  server:
    type: OS::Nova::Server
    properties:
      image: {get_param: image}
      flavor: {get_param: flavor}
      networks: [subnet: {get_param: subnet}]
      security_groups: [get_param: firewall]
      # Ceilometer copies this value to the server's `server_group` in Gnocchi.
      metadata: {metering.server_group: {get_param: server_group}}
      user_data_format: RAW
      user_data: |
        #!/bin/sh
        mkdir -p /srv/www && hostname > /srv/www/index.html
        systemd-run python3 -m http.server --directory /srv/www 80
  member:
    type: OS::Octavia::PoolMember
    properties:
      pool: {get_param: pool}
      address: {get_attr: [server, first_address]}
      protocol_port: 80
