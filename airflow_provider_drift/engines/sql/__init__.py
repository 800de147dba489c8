"""Checks that run where the rows are: ``scan`` and ``engine`` for any SQL, ``database`` for connections."""
