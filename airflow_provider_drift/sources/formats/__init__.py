"""One module for each file format, named as in ``Files(format=...)``.

It has ``jobs(reading)``, and, if the format states a schema, ``stated_fields(reading, part)``.
"""
