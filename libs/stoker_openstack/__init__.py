"""The OpenStack plug-in: resource types, parameter constraints, and Keystone authentication for the API.

openstacksdk is imported only when a request is made, so templates validate without it.
"""
