"""Converts between storage format 1 (release a14ca22) and format 2.

The functions take and return plain maps. A format 1 reader refuses any key that it does not know, so a
downgrade must give exactly that format's keys.
"""
