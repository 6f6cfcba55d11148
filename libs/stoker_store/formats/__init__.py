"""The formats of the encrypted values, and the conversions between one format and the next.

To change what is stored: raise `versions.CURRENT_FORMAT`, and add conversions for the format before it.
"""
