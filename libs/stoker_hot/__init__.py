"""The template language: HOT, and the CloudFormation syntax that Heat accepts. It does no I/O."""
