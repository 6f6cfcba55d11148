"""Horizon's `local_settings` for the test."""

import os

DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1"]
SECRET_KEY = "for-a-test-on-loopback"
STATIC_ROOT = os.environ["HORIZON_STATIC"]
COMPRESS_OFFLINE = True
AVAILABLE_THEMES = [("default", "Default", "themes/default")]
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
OPENSTACK_KEYSTONE_URL = os.environ["HORIZON_KEYSTONE"]
