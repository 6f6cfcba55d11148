"""OpenStack's resource types, and Keystone for the API. openstacksdk is imported only to act."""
