"""One folder for each file format, named as in ``Files(format=...)``.

Its ``reader`` has ``jobs(reading)``, and, if the format states a schema, ``stated_fields(reading, part)``.
"""
