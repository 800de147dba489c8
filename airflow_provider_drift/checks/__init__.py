"""What each check means, free of I/O: ``drift``, ``validation``, ``references`` and ``consistency``."""
