"""The `AWS::EC2` types, which are made of Nova, Neutron and Cinder objects."""
