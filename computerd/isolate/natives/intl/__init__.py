"""Locale data and formatting for the guest's Intl, from ICU and the tzdata package.

The guest's JavaScript validates options as ECMA-402 asks and boils them down to a `spec`, a JSON array.
It sends that with every value, so the ICU objects kept here are only a bounded cache.
"""
